"""A program as the agent."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from nofluke.agents.replies.fields import ReplyFields
from nofluke.agents.replies.streams import json_lines_of, read_stream
from nofluke.core.case import input_of
from nofluke.core.config import Name, given
from nofluke.core.data import UNSET, json_in, quoted, text_of, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.references import Reference
from nofluke.core.secrets import is_secret_name
from nofluke.core.waiting import NOTICE_AFTER_SECONDS, say_waiting
from nofluke.files.descriptors import wait_out_shortage
from nofluke.files.folders import contents_hash
from nofluke.files.processes import Exited, require_program, run_command
from nofluke.traces.calls import BadTranscript
from nofluke.traces.documents import api_failure
from nofluke.traces.formats.claude_code import (
    counts_earlier_turns,
    is_claude_event,
    read_claude_stream,
    session_id,
)
from nofluke.traces.formats.codex import read_codex_stream

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar")
_CODING_AGENTS = {  # How to read each one's events, and how to make it print them.
    "claude-stream": (read_claude_stream, "run claude with -p --output-format stream-json --verbose"),
    "codex-stream": (read_codex_stream, "run codex with exec --json"),
}


@dataclass(kw_only=True)
class CommandAgent(Agent):
    """Runs in the trial's folder, with the input on stdin. What it prints is the output."""

    key = main = "command"
    needs_folder, in_process = True, False
    field_roles: ClassVar = {"command": FieldRole.COMMAND}
    command: Annotated[list[str], Field(min_length=1)]
    env: dict[str, Any] = field(default_factory=dict, repr=False)
    format: Literal["text", "json", "json-lines", "claude-stream", "codex-stream"] = "text"
    output_at: Name | None = None
    tool_calls_at: Name | None = None
    cost_at: Name | None = None

    def prepare(self, workspace: Workspace) -> None:
        self._env = {name: text_of(value) for name, value in self.env.items()}
        if self.format in _CODING_AGENTS and (self.output_at or self.tool_calls_at or self.cost_at):
            raise NoflukeError(
                f"{self.format} says itself what the output, tools and cost are", "remove the `_at` keys"
            )
        self._fields = ReplyFields(self.output_at, self.tool_calls_at, self.cost_at)
        self._beside_suite = {
            index: path
            for index, word in enumerate(self.command)
            if not self._is_case_data(index) and (path := _own_file(word, index, workspace.folder))
        }
        if 0 not in self._beside_suite:
            require_program(self.command[0], self._env.get("PATH"))
        scripts = {str(index): path for index, path in self._beside_suite.items() if path.is_file()}
        self._hashes = contents_hash(scripts, workspace)

    def _is_case_data(self, index: int) -> bool:
        written = self.written["command"]
        return isinstance(written, Reference) or isinstance(written[index], Reference)

    def identity(self) -> Any:
        env = {name: value for name, value in self._env.items() if not is_secret_name(name)}
        return {**given(self), "env": env, "scripts": self._hashes}

    async def answer(self, context: TrialContext) -> None:
        case, folder, argv = context.case, context.trial.folder, list(self.command)
        assert folder is not None
        for index, path in self._beside_suite.items():
            if not (folder / argv[index]).exists():  # The case's own copy comes first.
                argv[index] = str(path)
        if context.memory is not None:  # But not one that the agent wrote in an earlier turn.
            first = context.memory.setdefault("argv", list(argv))
            argv = [first[index] if index in self._beside_suite else word for index, word in enumerate(argv)]
        asked = input_of(case) if case.messages is None else case.messages
        if self.format == "claude-stream" and context.memory is not None:
            asked = input_of(case)  # Claude Code keeps the conversation itself.
            argv += ["--resume", context.memory["session"]] if "session" in context.memory else []
        printed = _RetryWatch(context).read if self.format == "claude-stream" else None
        try:
            exited = await wait_out_shortage(
                lambda: run_command(argv, context.trial, text_of(asked), self._env, printed), context
            )
        except OSError as error:
            raise AgentError(f"{self.command[0]} could not start: {error.strerror}") from None
        context.outage = None
        if self.format in _CODING_AGENTS and not exited.flooded:
            self._read_stream(exited, context)
        elif exited.code or exited.flooded:
            raise AgentError(f"the command {exited.how}")
        else:
            self._read_output(exited.stdout.removesuffix("\n").removesuffix("\r"), context)

    def _read_output(self, text: str, context: TrialContext) -> None:
        context.trace.output = reply = text
        if self.format == "json-lines":
            return read_stream(json_lines_of(text), self._fields, context)
        if self.format == "json" and (reply := json_in(text, fences=False)) is UNSET:
            raise AgentError(f"the command's output is not JSON (logs belong on stderr): {quoted(text)}")
        return self._fields.fill(to_data(reply, lenient=True), context)

    def _read_stream(self, exited: Exited, context: TrialContext) -> None:
        events = []
        for line in exited.stdout.split("\n"):
            try:
                events.append(json.loads(line))
            except (ValueError, RecursionError):
                continue  # A wrapper's own chatter.
        read, fix = _CODING_AGENTS[self.format]
        try:
            context.trace = read(events)
        except BadTranscript as error:
            if not exited.code:
                raise AgentError(f"{error}; {fix}") from None
        if context.memory is not None and context.trace.cost is not None and counts_earlier_turns(events):
            so_far, context.memory["cost"] = context.memory.get("cost", 0), context.trace.cost
            if context.trace.cost >= so_far:  # Otherwise its count has started again.
                context.trace.cost -= so_far
        if failure := api_failure(events):
            context.trace.error = context.trace.output = None
            raise NoflukeError(failure.said, failure.fix) if failure.fix else Ungraded(failure.said)
        if exited.code:
            said = context.trace.error or ""
            raise AgentError(
                f"the command exited with {exited.code}: {said}"
                if said and not exited.stderr.strip()
                else f"the command {exited.how}"
            )
        if context.memory is not None and self.format == "claude-stream":
            if not (session := session_id(events)):
                raise AgentError("the stream names no session, so the conversation cannot go on")
            context.memory["session"] = session


class _RetryWatch:
    """Follows Claude Code's stream, whose retries of a failing API can outlast the trial's timeout."""

    def __init__(self, context: TrialContext) -> None:
        self._context = context
        self._pending = bytearray()
        self._since = 0.0

    def read(self, printed: bytes) -> None:
        self._pending += printed
        if b"\n" in printed:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                if self._context.outage or b"api_retry" in line:
                    self._note(json_in(line.decode(errors="replace"), fences=False))

    def _note(self, event: Any) -> None:
        if not is_claude_event(event):
            return
        if event.get("subtype") == "api_retry" and (failure := api_failure([event])):
            self._since = self._since if self._context.outage else monotonic()
            self._context.outage = f"{failure.said}, and it was still retrying"
            if (seconds := monotonic() - self._since) >= NOTICE_AFTER_SECONDS:
                say_waiting("Claude Code", f"{failure.said}; {seconds:.0f} s so far")
        elif event["type"] != "system":
            self._context.outage = None


def _own_file(word: str, index: int, folder: Path) -> Path | None:
    """The file beside the suite that a word names, if it is the program, a script or starts with a dot."""
    looks_like_one = word.startswith(("./", "../")) or word.endswith(_SCRIPTS) or (index == 0 and "/" in word)
    if looks_like_one and not word.startswith("/") and os.path.exists(folder / word):
        return folder / word
    return None
