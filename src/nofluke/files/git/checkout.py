"""A temporary checkout of a commit, which stands in for the user's folder.

It holds the commit's files and links to the installed dependencies. Build output and other untracked files
are left out, because they were made from today's code.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from nofluke.core.checkout import CheckoutSettings
from nofluke.core.errors import NoflukeError
from nofluke.files.git import redirect
from nofluke.files.git.manifests import local_packages, programs_built_from
from nofluke.files.git.programs import StandIns
from nofluke.files.git.redirect import Places, is_within
from nofluke.files.git.repository import LOCATION_VARIABLES, Repository
from nofluke.files.sources import CODE
from nofluke.files.text import shown
from nofluke.processes.guard import folder_prefix

_PACKAGE = Path(__file__).resolve().parents[2]
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_PYTHONPATH = re.compile(r"(?<![\w${])PYTHONPATH=")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})")
_SHELL_LINE = re.compile(r"#!.*sh\b")
_NEVER_NEEDED = ("__pycache__", ".nofluke")
_NODE_MODULES = "node_modules"
_NOT_DEPENDENCIES = (".cache", ".vite")  # In node_modules. They hold compiled copies of the user's code.


class Checkout:
    """The files of one commit, in `folder`/tree. `folder` is new, and is the caller's to remove."""

    def __init__(self, root: Path, suite_folder: Path, folder: Path, settings: CheckoutSettings) -> None:
        self.root, self.copy, self.hooks = root, folder / "tree" / root.name, folder / "hooks"
        self.suite_folder = self.counterpart(suite_folder.resolve())
        self.edited: list[Path] = []  # The user's files that are not as they were at the commit.
        self._own_folder, self._folder = suite_folder, folder
        self._shared = [self._beside_suite(name) for name in settings.share]
        self._omitted = [str(self._beside_suite(name)) for name in settings.omit]
        self._files: list[Path] = []  # Those of the commit, at their place in the user's folder.
        self._untracked: list[Path] = []
        self._ignored: list[Path] = []
        self._reports_read = 0  # Bytes.

    def counterpart(self, own: Path) -> Path:
        return self.copy / own.relative_to(self.root)

    def fill(self, commit: str) -> None:
        """Write the commit's files, and complete them so that nothing leads back to the user's."""
        self._export(Repository(self.root), commit)
        asked = list(self._shared)
        dependencies = [path for path in self._untracked if self._is_dependency(path)]
        python = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
        self._shared += [*dependencies, *(path for path in python if not self.root.is_relative_to(path))]
        self.edited = [path for path in self.edited if not is_within(str(path), list(map(str, asked)))]
        self._write_hooks()
        for path in self._files:
            self._point_at_copy(path)
        self.make_folder(self.suite_folder)
        for path in [*asked, *dependencies]:
            self._share(path)
        self._stand_in_for_programs(asked)

    def make_folder(self, folder: Path) -> None:
        """Make one of today's folders, in place of any file that the commit has under that name."""
        for path in (folder, *folder.parents):
            if (
                path.parent.resolve().is_relative_to(self.copy)
                and os.path.lexists(path)
                and not path.is_dir()
            ):
                path.unlink()
        folder.mkdir(parents=True, exist_ok=True)

    def moved(self, text: str) -> str:
        """Return a text in which each absolute path of one of the repository's files is the checkout's."""
        if "/" not in text:
            return text
        parts = ":".join(self._moved_path(part) for part in text.split(":"))
        return self._own_paths.sub(self._moved_match, parts)

    def with_redirect(self, shell: str) -> str:
        """Return a shell's text in which each new PYTHONPATH still begins with our `sitecustomize`."""
        return _PYTHONPATH.sub(lambda match: f"{match[0]}{self.hooks}{os.pathsep}", shell)

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return these variables as the earlier agent should have them."""
        moved = {
            name: self.moved(value) for name, value in variables.items() if name not in LOCATION_VARIABLES
        }
        moved |= {name: value for name, value in variables.items() if name.startswith("NOFLUKE_")}
        moved["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self.hooks), moved.get("PYTHONPATH")]))
        if "PATH" in variables:
            moved["PATH"] = os.pathsep.join([str(self.hooks / "bin"), self._search_path(variables["PATH"])])
        moved["UV_NO_SYNC"] = "1"  # `uv run` would install the checkout into the user's environment.
        return moved

    def new_reports(self) -> dict[str, list[str]]:
        """Return the paths that the earlier agent's Python processes have reported since, by kind."""
        with (self.hooks / redirect.REPORTS_FILE).open("rb") as file:
            file.seek(self._reports_read)
            lines = file.read().split(b"\n")[:-1]  # The last may be half written.
        self._reports_read += sum(len(line) + 1 for line in lines)
        found: dict[str, list[str]] = {}
        for kind, path in map(json.loads, dict.fromkeys(lines)):
            found.setdefault(kind, []).append(path)
        return found

    def forget_uses(self) -> None:
        """Drop the reports of the commit's files, which something other than the agent has read."""
        kept = [[kind, path] for kind, paths in self.new_reports().items() for path in paths]
        lines = [
            json.dumps(report) + "\n" for report in kept if report[0] in (redirect.EDITED, redirect.INSTALLED)
        ]
        (self.hooks / redirect.REPORTS_FILE).write_text("".join(lines))
        self._reports_read = 0

    def _beside_suite(self, name: str) -> Path:
        path = Path(os.path.normpath(self._own_folder.resolve() / name))
        if self.root.is_relative_to(path):
            problem = f"`checkout` names {name!r}, which holds the whole repository"
            raise NoflukeError(problem, "name the files or folders in it")
        return path if path.is_relative_to(self.root) else path.resolve()

    def _export(self, repository: Repository, commit: str) -> None:
        """Write a commit of the repository or of a submodule, and list how the user's folder differs."""
        own, copy = repository.root, self.counterpart(repository.root)
        copy.mkdir(parents=True, exist_ok=True)
        tree = repository.export(commit, copy, self._folder / "index")
        self._files += [own / name for name in tree.files]
        self.edited += [own / name for name in tree.files if _content(own / name) != _content(copy / name)]
        added = set(repository.tracked()).difference(tree.files, tree.submodules)
        self.edited += [own / name for name in sorted(added)]
        self._untracked += [own / name for name in repository.untracked()]
        self._ignored += [own / name for name in repository.untracked(only_ignored=True)]
        for name, pinned in tree.submodules.items():
            if not (own / name / ".git").exists():
                continue  # Today's agent does without it too.
            submodule = Repository(own / name)
            if not submodule.find(pinned):
                problem = f"the submodule {name} lacks commit {pinned[:8]}, which {commit[:8]} uses"
                raise NoflukeError(problem, f"run `git -C {shown(own / name)} fetch origin {pinned}`")
            self._export(submodule, pinned)

    def _is_dependency(self, path: Path) -> bool:
        if is_within(str(path), self._omitted) or os.path.lexists(self.counterpart(path)):
            return False
        if not os.path.exists(path):  # A broken link.
            return False
        is_environment = any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)
        return is_environment or path.name in (_NODE_MODULES, ".env") or path.name.startswith(".env.")

    def _write_hooks(self) -> None:
        excused = [*self._omitted, *map(str, self._shared)]
        # Ignored files are listed too, since one may lie in an untracked folder that stands for it.
        untracked = dict.fromkeys([*self._ignored, *self._untracked])
        needed = [str(path) for path in untracked if path.name not in _NEVER_NEEDED]
        settings = {
            "root": str(self.root),
            "copy": str(self.copy),
            "shared": list(map(str, self._shared)),
            "lacking": [path for path in needed if not is_within(path, excused)],
            "omitted": self._omitted,
            "edited": list(map(str, self.edited)),
            "importable": {name: str(path) for path in self.edited for name in self._installed_names(path)},
            "temporary": str(Path(tempfile.gettempdir()).resolve() / folder_prefix()),
            "nofluke": str(_PACKAGE),
        }
        self.places = Places(settings)
        roots, home = self._names_of_root(), Path(os.environ.get("HOME") or "/")
        from_home = [root.relative_to(home) for root in roots if home in root.parents]
        spellings = [re.escape(str(root)) for root in roots]
        names = "|".join([*spellings, *(_HOME.pattern + re.escape(f"/{path}") for path in from_home)])
        self._own_paths = re.compile(rf"(?<![\w./])(?:{names})(?![\w.-])[^\s:;,'\"`()$*{{}}]*")
        (self.hooks / "bin").mkdir(parents=True)
        (self.hooks / redirect.SETTINGS_FILE).write_text(json.dumps(settings))
        shutil.copyfile(redirect.__file__, self.hooks / "sitecustomize.py")
        (self.hooks / redirect.REPORTS_FILE).touch()

    def _installed_names(self, path: Path) -> Iterator[str]:
        """Yield each path under site-packages at which `pip install .` could have put a file."""
        for folder in path.parents:
            if not folder.is_relative_to(self.root) or folder.name == _NODE_MODULES:
                return
            is_package = any((one / "__init__.py").exists() for one in (folder, self.counterpart(folder)))
            if not is_package and (folder != path.parent or path.suffix == ".py"):
                yield str(path.relative_to(folder))

    def _names_of_root(self) -> list[Path]:
        """Return the paths by which the user reaches the repository, which may go through a link."""
        starts = [self._own_folder.absolute(), Path(os.environ.get("PWD") or self.root)]
        above = [path for start in starts for path in (start, *start.parents)]
        return list(dict.fromkeys([self.root, *(path for path in above if path.resolve() == self.root)]))

    def _moved_match(self, match: re.Match[str]) -> str:
        home = _HOME.match(match[0])
        path = os.environ.get("HOME", "") + match[0][home.end() :] if home else match[0]
        return match[0] if (moved := self._moved_path(path)) == path else moved

    def _moved_path(self, path: str) -> str:
        """Return a path's counterpart, unless it is of an untracked file such as a log."""
        moved = self.places.in_copy(path)
        if moved == path:
            return path
        own, folder, name = self.places.in_root(moved), *os.path.split(moved)
        is_program = own.endswith(CODE) or (os.path.isfile(own) and os.access(own, os.X_OK))
        if os.path.lexists(moved) or own in self.places.edited or is_program or self._holds_code(own):
            return moved + "/" if path.endswith("/") else moved
        # The path may have been cut short at a space or a wildcard.
        is_cut = os.path.isdir(folder) and any(
            entry.name.startswith(name) for entry in Path(folder).iterdir()
        )
        return moved if is_cut and not os.path.lexists(own) else path

    def _holds_code(self, folder: str) -> bool:
        if not os.path.isdir(folder):
            return False
        has_edits = any(path.startswith(folder + "/") for path in self.places.edited)
        return has_edits or any(entry.suffix in CODE for entry in Path(folder).iterdir())

    def _search_path(self, folders: str) -> str:
        """Return PATH with the repository's folders replaced, also those that hold only build output."""
        return os.pathsep.join(map(self.places.in_copy, folders.split(os.pathsep)))

    def _point_at_copy(self, own: Path) -> None:
        """Rewrite a link or a script of the commit that has an absolute path into the user's folder."""
        path = self.counterpart(own)
        if path.is_symlink():
            target = os.path.normpath(own.parent / path.readlink())
            path.unlink()
            path.symlink_to(self.places.in_copy(target))
        elif path.suffix in CODE or os.access(path, os.X_OK):
            text = path.read_bytes().decode(errors="surrogateescape")
            if "\0" in text:
                return
            moved = self._own_paths.sub(self._moved_match, text)
            if is_shell_script(path, text):
                moved = self.with_redirect(moved)
            if moved != text:
                path.write_bytes(moved.encode(errors="surrogateescape"))

    def _share(self, own: Path) -> None:
        if not os.path.exists(own):
            raise NoflukeError(f"there is no {shown(own)} to share", "correct `checkout.share`")
        if not own.is_relative_to(self.root):
            return
        path = self.counterpart(own)
        if not path.parent.resolve().is_relative_to(self.copy):
            return  # A folder above it is a link already, and nothing may be written through that.
        self.make_folder(path.parent)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if own.name == _NODE_MODULES:
            self._mirror_packages(own, path)
            self._link_local_packages(own, path)
        elif own.suffix in CODE and own.is_file():  # Through a link, it would find today's files beside it.
            shutil.copy(own, path)
        else:
            path.symlink_to(own)

    def _mirror_packages(self, own: Path, copy: Path) -> None:
        """Link each package on its own, so that the link to a workspace can lead into the checkout."""
        copy.mkdir()
        for entry in own.iterdir():
            if entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
                self._mirror_packages(entry, copy / entry.name)
            elif entry.name not in _NOT_DEPENDENCIES:
                (copy / entry.name).symlink_to(self.places.in_copy(str(entry.resolve())))

    def _link_local_packages(self, own: Path, copy: Path) -> None:
        """Point each `file:` dependency at the checkout, since yarn and pnpm install a copy of today's."""
        for name, source in local_packages(own.parent).items():
            link, moved = copy / name, self.places.in_copy(str(source))
            if link.is_symlink() and link.parent.resolve().is_relative_to(copy) and moved != str(source):
                link.unlink()
                link.symlink_to(moved)

    def _stand_in_for_programs(self, shared: list[Path]) -> None:
        reports = self.hooks / redirect.REPORTS_FILE
        stand_ins = StandIns(self.hooks / "bin", self.places, list(map(str, shared)), reports)
        stand_ins.redirect_links()
        copies = map(self.counterpart, self._files)
        stand_ins.block_installed({name for path in copies for name in programs_built_from(path)})
        stand_ins.block_containers([*self._files, *self.edited])


def is_shell_script(path: Path, text: str) -> bool:
    return path.suffix == ".sh" or bool(_SHELL_LINE.match(text))


def _content(path: Path) -> bytes | Path | None:
    """Return a file's bytes or a link's target, or None if there is neither."""
    try:
        return path.readlink() if path.is_symlink() else path.read_bytes()
    except OSError:
        return None
