"""A git repository. Nothing here writes to it: not to its files, its index or its list of worktrees."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from nofluke.core.data import clip
from nofluke.core.errors import NoflukeError
from nofluke.files.text import shown

UNSHALLOW = "git fetch --unshallow"
# Inside a git hook these are set, and would point every command at the user's own index.
LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "submodule.recurse=false",
    "log.showSignature=false",
)
_SUBMODULE_MODE = "160000"


class Commit(NamedTuple):
    hash: str
    parents: list[str]
    author: str
    date: str  # ISO 8601.
    subject: str


class Tree(NamedTuple):
    """What a commit holds, by paths from the repository's root."""

    files: list[str]
    submodules: dict[str, str]  # The commit of each.


@dataclass(frozen=True)
class Repository:
    root: Path  # With symbolic links resolved.

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Return the repository that holds a folder."""
        found = _git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            problem = f"git finds no repository at {shown(folder)}: {_complaint(found)}"
            raise NoflukeError(problem, "keep the suite in the repository that holds the agent")
        return cls(Path(os.fsdecode(found.stdout).removesuffix("\n")).resolve())

    def find(self, ref: str) -> str | None:
        """Return the hash of the commit that `ref` names, or None if there is none."""
        if not ref or ref.startswith(("-", "^")) or "\0" in ref:  # Git would read an option, or a range.
            return None
        named = _git(self.root, "rev-parse", "--verify", "--quiet", ref)
        if named.returncode:
            return None
        # In a second step, since the suffix would become part of a search such as `:/text`.
        commit = _git(self.root, "rev-parse", "--verify", "--quiet", f"{named.stdout.decode().strip()}^0")
        return None if commit.returncode else commit.stdout.decode().strip()

    def resolve(self, ref: str) -> str:
        """Return the hash of the commit that `ref` names, or say how to get it."""
        if commit := self.find(ref):
            return commit
        problem = f"the repository at {shown(self.root)} has no commit {ref!r}"
        if self.find(f"origin/{ref}"):
            raise NoflukeError(problem, f"write origin/{ref}")
        if self.is_shallow:
            fetch = f"`{UNSHALLOW} origin '+refs/heads/*:refs/remotes/origin/*'`"
            fix = f"run {fetch}, and write a branch as origin/NAME; in GitHub Actions, set `fetch-depth: 0`"
            raise NoflukeError(f"{problem}, and is a shallow clone", fix)
        raise NoflukeError(problem, "name a branch, a tag or a hash; `git fetch` gets those of the remote")

    @property
    def is_shallow(self) -> bool:
        return self._text("rev-parse", "--is-shallow-repository").strip() == "true"

    def commit(self, commit: str) -> Commit:
        text = self._text("log", "-1", "--format=%H%x00%P%x00%an%x00%aI%x00%s", commit, "--")
        whole, parents, author, date, subject = text.removesuffix("\n").split("\0", 4)
        return Commit(whole, parents.split(), author, date, subject)

    def first_parent_path(self, start: str, end: str) -> list[str]:
        """Return the commits on `end`'s line of first parents that descend from `start`, oldest first."""
        descendants = set(self._text("rev-list", "--ancestry-path", end, f"^{start}", "--").split())
        line = self._text("rev-list", "--first-parent", "--reverse", end, f"^{start}", "--").split()
        return [commit for commit in line if commit in descendants]

    def merge_base(self, one: str, other: str) -> str | None:
        return _git(self.root, "merge-base", one, other).stdout.decode().strip() or None

    def changed_files(self, before: str, after: str) -> list[str]:
        return self._names("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after)

    def former_name(self, name: str, commit: str) -> str | None:
        """Return the name that a file had at a commit, if it was renamed between that and HEAD."""
        if not self.find("HEAD"):
            return None
        fields = self._names(
            "diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", commit, "HEAD"
        )
        return dict(zip(fields[2::3], fields[1::3], strict=True)).get(name)

    def tracked(self) -> list[str]:
        return self._names("ls-files", "-z")

    def untracked(self, *, only_ignored: bool = False) -> list[str]:
        """Return the files that git does not track. A folder that has no others stands for them all."""
        flags = ["--ignored", "--exclude-standard"] if only_ignored else []
        return [name.rstrip("/") for name in self._names("ls-files", "-z", "--others", "--directory", *flags)]

    def export(self, commit: str, folder: Path, index: Path) -> Tree:
        """Write a commit's files into `folder`, through a new index in the file `index`."""
        store = self._text("rev-parse", "--absolute-git-dir").removesuffix("\n")
        places = {"GIT_DIR": store, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
        _checked(_git(folder, "read-tree", "--reset", "-u", commit, **places))
        index.unlink(missing_ok=True)
        tree = Tree([], {})
        for entry in self._names("ls-tree", "-r", "-z", commit):
            about, name = entry.split("\t", 1)
            mode, _, content = about.split()
            if mode == _SUBMODULE_MODE:
                tree.submodules[name] = content
            else:
                tree.files.append(name)
        return tree

    def _text(self, *arguments: str) -> str:
        return _checked(_git(self.root, *arguments)).decode(errors="replace")

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in _checked(_git(self.root, *arguments)).split(b"\0") if name]


def _git(folder: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            cwd=folder,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise NoflukeError(f"git could not be run: {error.strerror}", "install git") from None


def _checked(finished: subprocess.CompletedProcess[bytes]) -> bytes:
    if finished.returncode:
        raise NoflukeError(f"git failed: {_complaint(finished)}", "check the repository with `git fsck`")
    return finished.stdout


def _complaint(finished: subprocess.CompletedProcess[bytes]) -> str:
    return clip(" ".join(finished.stderr.decode(errors="replace").split()), 400)
