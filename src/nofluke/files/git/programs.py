"""Keeps an earlier commit's agent from running today's code through a program on PATH."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nofluke.files.git import redirect
from nofluke.files.git.redirect import Places, is_within

_SYSTEM_PROGRAMS = ("/bin", "/usr/bin")
_CONTAINER_PROGRAMS = ("docker", "docker-compose", "podman", "podman-compose")
_IMAGE_RECIPE = re.compile(r"(?:.+\.)?(?:Docker|Container)file(?:\.(?!dockerignore).+)?")


@dataclass
class StandIns:
    """Writes programs to `folder`, which comes first on the earlier agent's PATH."""

    folder: Path
    places: Places
    shared: list[str]  # What the user allows both sides to have as it is now.
    reports: Path

    def redirect_links(self) -> None:
        """Stand in for each program on PATH that is a link into the repository, as `npm link` makes."""
        seen: set[str] = set()
        for folder in filter(os.path.isdir, os.environ.get("PATH", "").split(os.pathsep)):
            for entry in os.scandir(folder) if os.access(folder, os.R_OK) else ():
                if entry.is_symlink() and entry.name not in seen:
                    target = os.path.realpath(entry)
                    if (moved := self.places.in_copy(target)) != target:
                        self._link(entry.name, moved)
                seen.add(entry.name)

    def block_installed(self, names: Iterable[str]) -> None:
        """Block each installed build of the project's own programs."""
        for name in names:
            if "/" in name or not (found := shutil.which(name)):
                continue
            program = os.path.realpath(found)
            is_redirected = self.places.in_copy(program) != program or _is_python_script(program)
            # The system's own programs only happen to have the name.
            if not is_redirected and not is_within(program, [*_SYSTEM_PROGRAMS, *self.shared]):
                self._block(name, [redirect.BUILT, found])

    def block_containers(self, files: Iterable[Path]) -> None:
        """Block containers if one of the project's files builds an image, which both sides would use."""
        recipes = (str(path) for path in files if _IMAGE_RECIPE.fullmatch(path.name))
        if recipe := next((path for path in recipes if not is_within(path, self.shared)), None):
            for name in filter(shutil.which, _CONTAINER_PROGRAMS):
                self._block(name, [redirect.IMAGE, recipe])

    def _link(self, name: str, target: str) -> None:
        if os.path.exists(target):
            (self.folder / name).symlink_to(target)
        else:  # A broken link would be passed over, and today's program found after it.
            self._write(name, f'exec {shlex.quote(target)} "$@"')

    def _block(self, name: str, report: list[str]) -> None:
        """Stand in with a script that makes this report and fails."""
        line, reports = shlex.quote(json.dumps(report)), shlex.quote(str(self.reports))
        self._write(name, f"printf '%s\\n' {line} >> {reports}\nexit 126")

    def _write(self, name: str, script: str) -> None:
        path = self.folder / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n", errors="surrogateescape")
        path.chmod(0o700)


def _is_python_script(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        start = file.read(512)  # With a long path, pip names the interpreter on the second line.
        return start.startswith(b"#!") and b"python" in start
    return False
