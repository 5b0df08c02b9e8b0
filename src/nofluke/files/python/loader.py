"""Loads the user's functions and modules from names such as `file.py:name` and `package.module:name`."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, describe, suggest
from nofluke.core.parts import Workspace
from nofluke.files.python.imports import alias_of, file_of, forget_if_edited, own_name, search_first
from nofluke.files.sources import files_used_by
from nofluke.files.text import require_file, shown


def load_function(target: Any, workspace: Workspace) -> Callable[..., Any]:
    """Return the function that `target` names, or `target` itself if it is callable."""
    function: Callable[..., Any] = target if callable(target) else _named_function(target, workspace)
    with suppress(TypeError, OSError):  # It has no source.
        code_files(workspace).add(Path(inspect.getfile(_definition_of(function))))
    return function


def code_files(workspace: Workspace) -> set[Path]:
    """Return the files that define the functions loaded so far."""
    return workspace.once("code files", set)


def _named_function(target: Any, workspace: Workspace) -> Callable[..., Any]:
    if not isinstance(target, str) or not all(target.rpartition(":")):
        raise NoflukeError(
            f"{quoted(target)} does not name a function", 'write "file.py:name" or "pkg.module:name"'
        )
    where, _, name = target.strip().rpartition(":")
    if where.endswith(".py"):
        workspace.note_file(workspace.folder / where)
    found: Any = workspace.once(("module", where), lambda: load_module(where, workspace.folder))
    if file := workspace.once(("module file", where), lambda: file_of(found)):
        code_files(workspace).add(file)  # The function itself may be a framework's.
    for step in name.strip().split("."):
        if not hasattr(found, step):
            public = [
                key for key in dir(found) if not key.startswith("_") and callable(getattr(found, key, None))
            ]
            raise NoflukeError(f"{where} has no {name!r}", suggest(step, public))
        found = getattr(found, step)
    if not callable(found):
        raise NoflukeError(f"{target} is a {type(found).__name__}, which cannot be called", "name a function")
    return found  # type: ignore[no-any-return]


def load_module(where: str, folder: Path) -> ModuleType:
    """Import a `.py` file or a dotted module name, relative to `folder`."""
    path = require_file(folder / where).resolve() if where.endswith(".py") else None
    try:
        importlib.invalidate_caches()
        if path is None:
            search_first(Path.cwd(), folder := folder.resolve())
            _notice_edits([], folder, f"import {where}")
            return importlib.import_module(own_name(where, folder))
        return _run_file(path)
    except NoflukeError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == path]
        at = f" at line {frames[-1].lineno}" if frames else ""
        fix = "correct the file, or provide what it needs as it loads, such as an environment variable"
        if isinstance(error, ImportError):
            fix = "correct the file, or install what it imports in the environment that runs nofluke"
        elif isinstance(error, SystemExit):
            fix = 'put its script code under `if __name__ == "__main__":`'
        raise NoflukeError(
            f"importing {shown(path) if path else where} failed{at}: {describe(error)}", fix
        ) from error


def _run_file(path: Path) -> ModuleType:
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").exists() and root.name.isidentifier():  # So that relative imports work.
        root, parts = root.parent, [root.name, *parts]
    search_first(Path.cwd(), root, path.parent)
    _notice_edits([path], root)
    name = own_name(".".join(parts), root)
    if len(parts) > 1:
        importlib.import_module(name.rpartition(".")[0])
    if name in sys.stdlib_module_names or (name in sys.modules and file_of(sys.modules[name]) != path):
        name = alias_of(name, path)
    if name in sys.modules:
        return sys.modules[name]
    spec = spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # From source: cached bytecode misses an edit of the same size within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _notice_edits(files: list[Path], folder: Path, text: str = "") -> None:
    used = files_used_by(files, folder, text)
    forget_if_edited({path: now for path, now in used.items() if path.suffix == ".py"})


def source_of(function: Any, *, whole_file: bool) -> str:
    """Return a function's source, for detecting edits, or its name if it has no source."""
    function = _definition_of(function)
    try:
        if whole_file:
            return Path(inspect.getfile(function)).read_text(encoding="utf-8") + str(function.__qualname__)
        return inspect.getsource(function)
    except (OSError, TypeError, ValueError):
        return str(function.__qualname__)


def _definition_of(function: Any) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function)


def require_arguments(function: Callable[..., Any], rule: str, positional: int, /, *keywords: str) -> None:
    """Raise NoflukeError if the function cannot be called with these arguments. `rule` is the fix to show."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # Some built-ins do not say.
        return
    try:
        signature.bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError as error:
        name = getattr(function, "__name__", type(function).__name__)
        raise NoflukeError(f"cannot call {name}({', '.join(signature.parameters)}): {error}", rule) from None
