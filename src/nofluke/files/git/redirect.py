"""Makes a Python process import from the checkout of a commit, and reports the files that it really uses.

A copy of this file is the `sitecustomize` of every Python that the earlier agent starts. So it imports only
the standard library, and must run on Python 3.8.
"""
# ruff: noqa: PTH100, PTH118, PTH119, PTH120, PTH123

from __future__ import annotations

import json
import os
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

SETTINGS_FILE, REPORTS_FILE = "redirect.json", "reports.jsonl"
# What a report says of a file.
USED = "used"  # It is the commit's.
EDITED = "edited"  # It is in the user's own folder, and was different at the commit.
INSTALLED = "installed"  # It is an installed copy of such a file.
BUILT = "built"  # It is an installed build of one of the project's programs.
IMAGE = "image"  # It builds an image, and the agent used a container.
UNTRACKED = "untracked"  # It is in the user's own folder, and git does not track it.
MISSING = "missing"  # The checkout lacks it, because git does not track it.
FOREIGN = "foreign"  # It is code from another repository.
PORT = "port"  # In place of a file, the report has a port of this machine that was connected to.

is_watching = ContextVar("is_watching", default=True)

_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")
_LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/")
_CODE = (".py", ".so", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar")


def is_within(path: str, folders: list[str]) -> bool:
    return any(path == folder or path.startswith(folder + "/") for folder in folders)


class Places:
    """The user's folder (`root`), the checkout (`copy`) and what differs between them, by whole paths."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.root: str = settings["root"]
        self.copy: str = settings["copy"]
        self.shared: list[str] = settings[
            "shared"
        ]  # In `root` or elsewhere. Both sides use them as they are.
        self.lacking: list[str] = settings["lacking"]  # In `root`, and not in the checkout.
        self.omitted: list[str] = settings["omitted"]  # In `root`. The agent may do without them.
        self.edited: set[str] = set(settings["edited"])  # In `root`.
        self.importable: dict[str, str] = settings["importable"]  # Those, by their path once installed.
        self.temporary: str = settings["temporary"]  # How the paths of nofluke's own folders begin.
        self.nofluke: str = settings["nofluke"]

    def in_copy(self, path: str) -> str:
        """Return the checkout's counterpart of one of the user's paths. Any other path stays as it is."""
        if not path.startswith("/") or "\0" in path:
            return path
        for form in (os.path.normpath(path), os.path.realpath(path)):
            if is_within(form, [self.copy, *self.shared]) or _library_path(form + "/") is not None:
                break
            if is_within(form, [self.root]):
                return self.copy + form[len(self.root) :]
        return path

    def in_root(self, path: str) -> str:
        return self.root + path[len(self.copy) :]

    def kind_of(self, path: str, is_run: bool) -> str | None:
        """Return what to report of a file that is being read or run, or None if it is of no interest."""
        if is_within(path, [self.nofluke]) or "/__pycache__" in path:
            return None
        installed = _library_path(path)
        if is_within(path, [self.copy]):
            if os.path.isfile(path):
                return None if is_within(self.in_root(path), self.shared) else USED
            own = self.in_root(path)
            is_absent = not os.path.exists(path) and os.path.exists(own)
            is_lacking = is_within(own, self.lacking) and not is_within(own, self.omitted)
            return MISSING if is_absent and is_lacking else None
        if installed is not None:
            return INSTALLED if installed in self.importable else None
        if is_within(path, self.shared) or path.startswith(self.temporary):
            return None
        if is_within(path, [self.root]):
            return self._kind_of_own(path, is_run)
        is_pythons = is_within(path, [os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)])
        return FOREIGN if is_run and path.endswith(_CODE) and not is_pythons and _is_in_git(path) else None

    def _kind_of_own(self, path: str, is_run: bool) -> str | None:
        if path in self.edited:
            return EDITED
        if not os.path.isfile(path) or (
            os.path.isfile(self.in_copy(path)) and not is_within(path, self.lacking)
        ):
            return None
        is_program = path.endswith(_CODE) or os.access(path, os.X_OK)
        return EDITED if is_run and is_program else UNTRACKED


def _library_path(path: str) -> str | None:
    """Return the part of a path that follows site-packages, or None if it is not in there."""
    for folder in _LIBRARY_FOLDERS:
        if folder in path:
            return path.rpartition(folder)[2]
    return None


def _is_in_git(path: str) -> bool:
    """Tell whether a file is in a repository. Version managers and dotfiles keep theirs hidden or at home."""
    folder = os.path.dirname(path)
    while folder not in ("/", os.path.expanduser("~")):  # noqa: PTH111
        if os.path.lexists(os.path.join(folder, ".git")):
            return not os.path.basename(folder).startswith(".") and not os.path.lexists(f"{folder}/Cellar")
        folder = os.path.dirname(folder)
    return False


class Redirect:
    """An import finder and an audit hook."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SETTINGS_FILE), encoding="utf-8") as file:
            self.places = Places(json.load(file))
        self._folder = folder
        self._reports = os.path.join(folder, REPORTS_FILE)
        self._seen: set[tuple[str, bool]] = set()
        self._thread = threading.local()

    def install(self) -> None:
        sys.path[:] = [self.places.in_copy(entry) for entry in sys.path]
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find a module as Python would, and take it from the checkout if it is in the user's folder."""
        if name == "nofluke" and is_within(self.places.nofluke, [self.places.root]):
            return PathFinder.find_spec(name, [os.path.dirname(self.places.nofluke)])
        if name.startswith("nofluke.") or getattr(self._thread, "finding", None) == name:
            return None
        spec = self._usual_spec(name, path, target)
        if spec is None:
            return None
        if spec.has_location and spec.origin:
            old = self.places.in_copy(spec.origin)
            return spec if old == spec.origin else self._spec_in_copy(name, old)
        folders = list(spec.submodule_search_locations or ())  # Those of a namespace package.
        old_folders = [self.places.in_copy(folder) for folder in folders]
        if old_folders != folders:
            spec.submodule_search_locations = old_folders
        return spec

    def _usual_spec(self, name: str, path: Any, target: Any) -> ModuleSpec | None:
        outer, self._thread.finding = (
            getattr(self._thread, "finding", None),
            name,
        )  # A finder may ask us back.
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            return next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._thread.finding = outer

    def _spec_in_copy(self, name: str, file: str) -> ModuleSpec | None:
        if os.path.isfile(file):
            return spec_from_file_location(name, file)
        folder = os.path.dirname(file)
        if os.path.basename(file).startswith("__init__."):
            folder = os.path.dirname(folder)
        spec = PathFinder.find_spec(name, [folder])  # A package may have been a module then.
        if spec is None:
            self.note(file, is_run=True)
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and details[2] & os.O_ACCMODE != os.O_WRONLY:
            self.note(details[0], is_run=False)
        elif event == "exec":
            self.note(getattr(details[0], "co_filename", None), is_run=True)
        elif event in ("sqlite3.connect", "os.listdir", "os.scandir"):
            self.note(details[0], is_run=False)
        elif event == "socket.connect":
            self._note_address(details[1])
        elif event == "os.system":
            self._note_command([details[0]], None)
        elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
            words = details[1] if isinstance(details[1], (list, tuple)) else [details[1]]
            self._note_command(list(words), details[2] if event == "subprocess.Popen" else None)
            self._pass_on(details[-1])

    def _pass_on(self, environment: Any) -> None:
        """Add this file to the environment of a child process, if the agent has made one without it."""
        if isinstance(environment, dict) and self._folder not in str(environment.get("PYTHONPATH")):
            folders = [self._folder, environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(map(os.fsdecode, filter(None, folders)))

    def _note_address(self, address: Any) -> None:
        is_local = isinstance(address, tuple) and address[0] in _THIS_MACHINE
        if is_local and (str(address[1]), False) not in self._seen:
            self._seen.add((str(address[1]), False))
            with suppress(OSError):
                self._write(PORT, str(address[1]))

    def _note_command(self, words: list[Any], folder: Any) -> None:
        texts = [os.fsdecode(word) for word in words if isinstance(word, (str, bytes, os.PathLike))]
        for text in texts:
            for word in {text, *text.split()}:
                self.note(os.path.join(os.fsdecode(folder or ""), word.strip("'\"")), is_run=True)

    def note(self, file: Any, *, is_run: bool) -> None:
        """Report a file if it is of interest, once."""
        if file is None or isinstance(file, int) or not is_watching.get():
            return
        token = is_watching.set(False)
        try:
            path = os.path.abspath(os.fsdecode(file))
            if (path, is_run) not in self._seen:
                self._report(os.path.realpath(path), is_run)
                self._seen.add((path, is_run))
        except (OSError, ValueError):  # It is no path, or the run is over and its folder is gone.
            pass
        finally:
            is_watching.reset(token)

    def _report(self, path: str, is_run: bool) -> None:
        kind = self.places.kind_of(path, is_run)
        if kind == INSTALLED:
            path = self.places.importable[str(_library_path(path))]
        if kind:
            self._write(kind, path)

    def _write(self, kind: str, subject: str) -> None:
        with open(self._reports, "a", encoding="utf-8") as file:
            file.write(json.dumps([kind, subject]) + "\n")


def _run_hidden_sitecustomize(own_folder: str) -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != own_folder])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    Redirect(os.path.dirname(__file__)).install()
    _run_hidden_sitecustomize(os.path.dirname(__file__))
