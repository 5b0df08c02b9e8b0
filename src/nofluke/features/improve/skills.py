"""Reads a skill: a folder with a SKILL.md, or a plain prompt file."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from nofluke.core import limits
from nofluke.core.errors import NoflukeError
from nofluke.files.folders import Copies, inner_path
from nofluke.files.text import read_text, require_file, shown

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.S)
# Not parsed as YAML, which refuses the colons that many published descriptions have.
_NAME = re.compile(r"""^name:[ \t]*["']?([\w][\w.-]*)["']?[ \t]*(?:#.*)?$""", re.M)
# Never copied for the agent, since these hold the evals, their history or their results.
_WITHHELD = {"evals", "evals.json", "benchmark.json", "grading.json", ".git", ".nofluke", "__pycache__"}


@dataclass(frozen=True)
class Skill:
    name: str
    path: Path  # The folder, or the plain file.
    is_folder: bool
    text: str  # The whole of SKILL.md, or of the plain file.

    @property
    def evals_file(self) -> Path | None:
        path = self.path / "evals" / "evals.json"
        return path if self.is_folder and os.path.exists(path) else None

    def would_hold(self, path: Path) -> bool:
        """Tell whether a file written at `path` would be copied as part of the skill."""
        root, real = self.path.resolve(), path.resolve()
        return root in real.parents and not _WITHHELD.intersection(real.relative_to(root).parts)

    def home(self, install_at: str | None) -> str:
        """Return the skill's path in a trial's folder."""
        if self.is_folder:
            return inner_path(install_at or f".claude/skills/{self.name}")
        target = install_at or self.path.name
        is_folder = target.endswith("/") or inner_path(target) == "."
        return inner_path(f"{target}/{self.path.name}" if is_folder else target)

    def copies(self, install_at: str | None, withheld: Collection[Path]) -> Copies:
        """Return the skill's files by their paths in a trial's folder, except those under `withheld`."""
        folder = self.home(install_at)
        if not self.is_folder:
            return {folder: self.path}
        secret = [path.resolve() for path in (self.path / "evals", self.path / ".git", *withheld)]
        return {
            inner_path(f"{folder}/{file.relative_to(self.path).as_posix()}"): file
            for file in _files(self.path, secret)
        }


def read_skill(path: Path) -> Skill:
    path = Path(os.path.normpath(path.absolute()))
    if not os.path.isdir(path) and require_file(path).name == "SKILL.md":
        path = path.parent
    is_folder = path.is_dir()
    file = path / "SKILL.md" if is_folder else path
    if not os.path.isfile(file):
        fix = "name the folder that holds SKILL.md, or a plain prompt file"
        raise NoflukeError(f"{shown(path)} has no SKILL.md", fix)
    text = read_text(file, limits.YAML_CHARS)
    head = _FRONT_MATTER.match(text)
    if not text[head.end() if head else 0 :].strip():
        raise NoflukeError("the skill has no instructions", "write them in this file", shown(file))
    named = _NAME.search(head[1] or "") if head else None
    default_name = path.name if is_folder else path.stem
    return Skill(named[1] if named else default_name, path, is_folder, text.strip())


def _files(folder: Path, secret: list[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files below a folder. Links are followed, except to a `secret` path or into a loop."""
    above = (*above, folder.resolve())
    try:
        children = sorted(folder.iterdir())
    except OSError as error:
        problem = f"cannot read {shown(folder)}: {error.strerror}"
        raise NoflukeError(problem, "check its permissions") from None
    for child in children:
        real = Path(os.path.realpath(child))
        if child.name in _WITHHELD or any(map(real.is_relative_to, secret)):
            continue
        if os.path.isfile(real):
            yield child
        elif os.path.isdir(real) and not any(parent.is_relative_to(real) for parent in above):
            yield from _files(child, secret, above)
