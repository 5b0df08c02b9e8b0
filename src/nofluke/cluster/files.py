"""Packs a suite's files for Dask's workers, which unpack them at the same paths below a temporary root."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from nofluke.core import limits
from nofluke.core.errors import NoflukeError
from nofluke.core.secrets import secrets_of_variable
from nofluke.files.text import shown

_MOST_BYTES, _MOST_FILES = 100 * limits.MB, 20_000  # The scheduler and every worker hold them in memory.
_ENV_FILES = (".env", ".env.*", "*.env", ".envrc")
_CLUTTER = ("__pycache__", ".nofluke")
_TOOLING = (".git", ".venv", "node_modules")
_VIRTUALENV_FILES = ("pyvenv.cfg", "conda-meta")


@dataclass
class Files:
    folders: set[Path] = field(default_factory=set)
    contents: dict[Path, tuple[bytes, int]] = field(default_factory=dict)  # With the file's mode.
    links: dict[Path, Path] = field(default_factory=dict)

    def unpack(self, root: Path) -> None:
        for folder in self.folders:
            under(root, folder).mkdir(parents=True, exist_ok=True)
        for path, (content, mode) in self.contents.items():
            under(root, path).write_bytes(content)
            under(root, path).chmod(mode & 0o777)
        for path, target in self.links.items():
            if not os.path.lexists(under(root, path)):
                under(root, path).symlink_to(target)


def under(root: Path, path: Path) -> Path:
    """Return where a worker keeps the client's absolute `path`."""
    return root.joinpath(*path.parts[1:])


def secret_in(content: bytes) -> str | None:
    """Return a description of a secret in `content`, or None if none is recognised."""
    if b"PRIVATE KEY-----\n" in content or b"PRIVATE KEY-----\r\n" in content:
        return "a private key"
    for name, value in os.environ.items():
        # A shorter one may be an ordinary word.
        if any(len(one) >= 12 and os.fsencode(one) in content for one in secrets_of_variable(name, value)):
            return f"the value of {name}"
    return None


class Packer:
    """Collects the files to send. It leaves out secrets, virtual environments and the store."""

    def __init__(self, store: Path) -> None:
        self.files = Files(folders={Path.cwd()})
        self.warnings: list[str] = []
        self._store, self._bytes = store.resolve(), 0

    def add(self, path: Path, *, named: bool) -> None:
        """Add a file or folder. One that the suite `named` must be sent whole, with its hidden files."""
        path = Path(os.path.normpath(path.absolute()))
        holders = [parent for parent in path.parents if not Path.cwd().is_relative_to(parent)]
        if named and any(map(_never_sent, holders)):
            raise _needed(path, "it is part of .git or of a virtual environment")
        try:
            self._add(path, named, ())
        except OSError as error:
            fix = "check its permissions, or move it away from the suite"
            raise NoflukeError(f"cannot send {error.filename} to Dask: {error.strerror}", fix) from None

    def _add(self, path: Path, named: bool, above: tuple[Path, ...]) -> None:
        real = path.resolve() if os.path.exists(path) else None
        if real is None or real in above or path in self.files.contents or self._is_ours(real):
            return
        if _never_sent(path) or _never_sent(real):
            if named and path.name not in _TOOLING:
                raise _needed(path, "no .env file or virtual environment is")
            if named:
                warning = f"{shown(path)} is never sent to Dask's workers, so the trials lacked it"
                self.warnings.append(warning)
            return
        self.files.folders.add(path.parent)
        link = path.readlink() if above and path.is_symlink() else None
        if link and not link.is_absolute() and ".." not in link.parts:
            self.files.links[path] = link
        elif path.is_dir():
            self.files.folders.add(path)
            for child in sorted(path.iterdir()):
                if named or not child.name.startswith("."):
                    self._add(child, named, (*above, real))
        elif path.is_file():
            self._add_file(path, named)

    def _is_ours(self, real: Path) -> bool:
        is_store = real == self._store or str(real).startswith((f"{self._store}-", f"{self._store}."))
        return is_store or real.name in _CLUTTER

    def _add_file(self, path: Path, named: bool) -> None:
        info = path.stat()
        self._bytes += info.st_size
        if self._bytes > _MOST_BYTES or len(self.files.contents) >= _MOST_FILES:
            limit = f"{_MOST_BYTES // limits.MB} MB or {_MOST_FILES:,} files"
            sizes = {one: len(content) for one, (content, _) in self.files.contents.items()}
            sizes[path] = info.st_size
            raise NoflukeError(
                f"the suite's files are over the limit of {limit} for --dask; "
                f"the largest so far is {shown(max(sizes, key=sizes.__getitem__))}",
                "give the suite a folder of its own, and install large data on the workers",
            )
        content = path.read_bytes()
        if (secret := secret_in(content)) and named:
            raise _needed(path, f"it holds {secret}")
        if secret:
            self.warnings.append(f"{shown(path)} was not sent to Dask's workers, as it holds {secret}")
        else:
            self.files.contents[path] = content, info.st_mode


def _needed(path: Path, why: str) -> NoflukeError:
    fix = "make the suite do without it, and set secrets in the workers' environment; or use --dask local"
    return NoflukeError(f"the suite needs {shown(path)}, which is not sent to Dask's workers: {why}", fix)


def _never_sent(path: Path) -> bool:
    if path.name in _TOOLING or any(fnmatch(path.name, pattern) for pattern in _ENV_FILES):
        return True
    return any(os.path.exists(path / name) for name in _VIRTUALENV_FILES)


def own_code(projects: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield the imported code in these folders that is not installed, each with its folder on `sys.path`.

    A package goes whole, and a module with the modules beside it, since either may import more later.
    """
    paths = sysconfig.get_paths()
    installed = [paths["stdlib"], paths["scripts"], *site.getsitepackages(), site.getusersitepackages()]
    installed.append(str(Path(__file__).parents[1]))
    within, homes = {folder.resolve() for folder in projects}, set()

    def is_own(path: Path) -> bool:
        is_within = any(map(path.is_relative_to, within))
        return is_within and not any(path.is_relative_to(os.path.realpath(one)) for one in installed)

    for name, module in list(sys.modules.items()):
        known = {} if "." in name else getattr(module, "__dict__", {})
        if known.get("__path__"):
            packages = [Path(folder).resolve() for folder in known["__path__"]]
            yield from ((package, package.parent) for package in packages if is_own(package))
        elif str(known.get("__file__")).endswith(".py") and is_own(file := Path(known["__file__"]).resolve()):
            homes.add(file.parent)
    for home in sorted(homes):
        yield from ((file, home) for file in sorted(home.glob("*.py")))
