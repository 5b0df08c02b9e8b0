"""Checks on what the agent left in the trial's folder."""

import asyncio
import json
import os
import shlex
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from nofluke.checks.base import Check, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.core.case import input_of
from nofluke.core.config import NUMERIC, Name, given
from nofluke.core.data import UNSET, clip, count, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.hints import OrReference, default, typed_dataclass
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Needs
from nofluke.core.score import Score
from nofluke.core.secrets import redact
from nofluke.core.trace import trace_to_data
from nofluke.files.commands import Exited, require_program, run_command
from nofluke.files.descriptors import wait_out_shortage
from nofluke.files.folders import contents_hash, copies_of, copy_in, inner_path

__all__ = ["Command", "FileExists", "NotCommand", "NotFileExists"]

_PRINTED_CHARS = 100_000


@dataclass
class FileExists(Check):
    """Passes if the trial's folder has this file or folder. `*` and `**` match as in a shell."""

    path: Name

    def prepare(self, workspace: Workspace) -> None:
        has_bad_glob = any("**" in part and part != "**" for part in self.path.split("/"))
        if inner_path(self.path) == "." or has_bad_glob:
            raise NoflukeError(f"{self.path!r} names no file", "write one such as out/report.md or **/*.csv")

    def needs(self) -> Needs:
        return Needs.FOLDER | Needs.AGENTS_FILES

    def grade(self, context: CheckContext) -> Score:
        folder = context.trial.folder
        assert folder is not None
        if os.path.exists(folder / self.path):
            return Score(passed=True, reason=f"{self.path} exists")
        if "*" in self.path and (found := next(folder.glob(self.path), None)):
            return Score(passed=True, reason=f"{found.relative_to(folder)} exists")
        made = [name for name, change in (context.trace.files or {}).items() if change["change"] == "added"]
        added = clip(", ".join(made), 160) or "no file"
        return Score(passed=False, reason=f"there is no {self.path}; the agent added {added}")


@typed_dataclass()
class Command(Check):
    """Passes if this command exits with 0 in the trial's folder. It gets the case and trace as JSON on stdin.

    `files` are copied in first, after the agent has ended, and replace any of the same name.
    """

    spreads = True
    run: OrReference[Annotated[list[str], Field(min_length=1)]]
    _: KW_ONLY
    files: Any = None
    timeout: OrReference[Annotated[float, Field(gt=0), NUMERIC] | None] = default(None)

    def prepare(self, workspace: Workspace) -> None:
        require_program(self.run[0])
        self._copies = copies_of(self.files, workspace)
        self._hashes = contents_hash(self._copies, workspace)

    def identity(self) -> Any:
        return {**given(self), "files": self._hashes}

    def needs(self) -> Needs:
        return Needs.FOLDER | Needs.LAST

    async def grade(self, context: CheckContext) -> Score:
        folder, name = context.trial.folder, clip(" ".join(self.run), 60)
        seconds = self.timeout or context.runner.timeout
        assert folder is not None
        if folder.is_symlink() or not folder.is_dir():
            raise Missing("the agent removed the trial's folder")
        try:
            await asyncio.to_thread(copy_in, self._copies, folder)
        except OSError as error:
            raise Ungraded(f"the check's files could not be copied in: {error}") from None

        so_far = bytearray()

        async def run() -> Exited:
            async with asyncio.timeout(seconds):
                return await run_command(self.run, context.trial, _stdin(context), printed=so_far.extend)

        try:
            exited = await wait_out_shortage(run, context.runner)
        except TimeoutError:  # Most often it is the agent's code that never ends.
            self._keep_output(context, so_far.decode(errors="replace"))
            raise Missing(f"`{name}` was stopped after {seconds:g} s") from None
        except OSError as error:
            raise Missing(f"`{name}` could not start: {error.strerror}{self._hint(context)}") from None
        self._keep_output(context, exited.stdout, exited.stderr)
        if exited.flooded or (exited.code and self._hint(context)):
            raise Missing(f"`{name}` {exited.how}{self._hint(context)}")
        how = exited.how if exited.code else "exited with 0"
        return Score(passed=exited.code == 0, reason=f"`{name}` {how}")

    def _keep_output(self, context: CheckContext, *streams: str) -> None:
        """Keep what the command printed with the check's result. Of a very long output, keep both ends."""
        text = redact("\n".join(stream.rstrip() for stream in streams if stream.strip()))
        if (extra := len(text) - _PRINTED_CHARS) > 0:
            half = _PRINTED_CHARS // 2
            text = f"{text[:half]}\n[{count(extra, 'character')} left out]\n{text[-half:]}"
        if text:  # A group of checks may run several commands.
            context.runner.printed += f"$ {clip(shlex.join(self.run), 200)}\n{text}\n"

    def _hint(self, context: CheckContext) -> str:
        """Return advice if the command names a file that is only beside the suite."""
        for word in self.run:
            beside, inside = context.runner.workspace.folder / word, Path(context.trial.folder or "", word)
            if os.path.isfile(beside) and not os.path.exists(inside):
                return f" ({word} is not in the trial's folder; to copy it there, list it under `files`)"
        return ""


def _stdin(context: CheckContext) -> str:
    case = context.case
    fields = {"id": case.id, "tags": case.tags, "meta": case.meta, "input": input_of(case)}
    fields |= {"messages": case.messages, "turns": case.turns, "expected": case.expected}
    fields = {name: None if value is UNSET else value for name, value in fields.items()}
    return json.dumps({"case": to_data(fields, lenient=True), "trace": trace_to_data(context.trace)})


NotCommand = negated(Command)
NotFileExists = negated(FileExists)
