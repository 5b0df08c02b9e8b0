"""Lets the user's code find its own modules as it would in a script, although it shares our process."""

import builtins
import hashlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from nofluke.files.sources import is_own
from nofluke.processes.platform import suite_folders

_folders: list[Path] = []  # Those that we put first on sys.path.
_hashes: dict[Path, str] = {}  # Of each of the user's modules, as it was when last loaded.
# The user's modules that have a library's name. They are imported under another, so that both can be had.
_shadows: dict[str, dict[Path, Path]] = {}  # By that name, and then by folder.
_python_import = builtins.__import__


def search_first(*folders: Path) -> None:
    """Put `folders` first on `sys.path`, so that a suite's code imports the modules beside it."""
    for folder in folders:
        if folder not in _folders:
            _folders.append(folder)
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        else:
            suite_folders.append(str(folder))
        sys.path.insert(0, str(folder))
        _note_shadows(folder)
    for own in folders[1:]:
        _forget_clashes(own)


def forget_if_edited(hashes: Mapping[Path, str]) -> None:
    """Note these files' hashes. If one has changed, as in a notebook, have every noted file imported anew."""
    edited = [path for path, now in hashes.items() if _hashes.get(path, now) != now]
    _hashes.update(hashes)
    if not edited:
        return
    for path in edited:
        with suppress(OSError):  # Cached bytecode misses an edit of the same size within the same second.
            Path(cache_from_source(str(path))).unlink()
    files = {path.resolve() for path in _hashes}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and file_of(module) in files:
            del sys.modules[name]
            package, _, attribute = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(attribute, None)


def own_name(name: str, folder: Path) -> str:
    """Return the name under which to import what code in `folder` means by `name`."""
    top, dot, rest = name.partition(".")
    for home, file in _shadows.get(top, {}).items():
        if folder.is_relative_to(home):
            return f"{alias_of(top, file)}{dot}{rest}"
    return name


def alias_of(name: str, file: Path) -> str:
    """Return the unique name under which a module that shadows a library is imported."""
    return f"{name}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"


def file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file).resolve() if isinstance(file, str) else None


def _forget_clashes(own: Path) -> None:
    """Unload another suite's modules that have the same name as a module in the folder `own`."""
    clashes = {entry.name.removesuffix(".py") for entry in own.iterdir()} & sys.modules.keys()
    for name in clashes - {"__main__"}:
        file = file_of(sys.modules[name])
        home = file and (file.parent.parent if file.stem == "__init__" else file.parent)
        if home != own and home in _folders:
            for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                del sys.modules[loaded]


def _note_shadows(folder: Path) -> None:
    """Record the modules in `folder` that have a library's name, and install the import hooks for them."""
    for entry in folder.iterdir():
        name = entry.name.removesuffix(".py")
        if entry.suffix == ".py":
            file, loaded = entry, file_of(sys.modules.get(name))
            is_taken = name in sys.stdlib_module_names or (loaded is not None and not is_own(loaded))
        else:  # A package of the user's may well be installed too, so only Python's own count.
            file, is_taken = entry / "__init__.py", name in sys.stdlib_module_names
        if not is_taken or not file.is_file() or not is_own(file) or _is_part_of_python(name):
            continue
        if not _shadows:
            sys.meta_path.insert(0, _ShadowFinder())
            builtins.__import__ = _import  # type: ignore[assignment]
        homes = _shadows.setdefault(name, {})
        if not (folder / "__init__.py").exists():  # Inside a package, `import types` means Python's.
            homes[folder] = file


def _is_part_of_python(name: str) -> bool:
    """Return whether a script could not shadow the module either."""
    return name in ("nofluke", "__main__") or any(
        finder.find_spec(name) for finder in (BuiltinImporter, FrozenImporter)
    )


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> ModuleType:
    """Replace `__import__`, so that the user's code gets its own module where a library has the same name."""
    if not level and (homes := _shadows.get(name.partition(".")[0])):
        importer = Path((globals or {}).get("__file__") or __file__)
        # A json.py that imports json wants the library.
        if is_own(importer) and (importer.name == "__init__.py" or importer not in homes.values()):
            name = own_name(name, importer.parent)
    return _python_import(name, globals, locals, fromlist, level)


class _ShadowFinder:
    """Finds the user's module under its alias, and the library under its own name."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in _shadows:
            return PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry) not in _folders])
        shadowed = name.rpartition("_")[0]
        for file in _shadows.get(shadowed, {}).values():
            if name == alias_of(shadowed, file):
                return spec_from_file_location(name, file)
        return None
