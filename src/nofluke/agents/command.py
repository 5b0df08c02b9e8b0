"""The `command` agent, which runs a program."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, ClassVar

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from nofluke.agents.capture.settings import CapturableAgent
from nofluke.agents.replies.fields import ReplyFields
from nofluke.agents.replies.streams import json_lines_of, read_stream
from nofluke.core.case import input_of
from nofluke.core.config import given
from nofluke.core.data import UNSET, json_in, quoted, text_of, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import FieldRole, TrialContext
from nofluke.core.references import Reference
from nofluke.core.secrets import is_secret_name
from nofluke.core.waiting import NOTICE_AFTER_SECONDS, say_waiting
from nofluke.files.commands import Exited, require_program, run_command
from nofluke.files.descriptors import wait_out_shortage
from nofluke.files.folders import contents_hash
from nofluke.traces.calls import BadTranscript
from nofluke.traces.documents import api_failure
from nofluke.traces.formats import EventStream, event_streams

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar")


def _format_schema(*_: Any) -> core_schema.CoreSchema:
    """Return the valid values of `format`. The trace formats add one for each coding agent."""
    return core_schema.literal_schema(["text", "json", "json-lines", *event_streams()])


@dataclass(kw_only=True)
class CommandAgent(ReplyFields, CapturableAgent):
    """Runs a program in the trial's folder, with the input on stdin. What it prints is the output."""

    key = main = "command"
    needs_folder, in_process = True, False
    field_roles: ClassVar = {"command": FieldRole.COMMAND}
    command: Annotated[list[str], Field(min_length=1)]
    env: dict[str, Any] = field(default_factory=dict, repr=False)
    format: Annotated[str, GetPydanticSchema(_format_schema)] = "text"

    def prepare(self, workspace: Workspace) -> None:
        self._env = {name: text_of(value) for name, value in self.env.items()}
        self._stream = event_streams().get(self.format)
        if self._stream and (self.output_at or self.tool_calls_at or self.cost_at):
            problem = f"with {self.format}, the output, tool calls and cost come from the events"
            raise NoflukeError(problem, "remove the `_at` keys")
        self.check_paths()
        self.check_capture(self._env)
        self._beside_suite = {
            index: path
            for index, word in enumerate(self.command)
            if not self._is_reference(index) and (path := _file_beside_suite(word, index, workspace.folder))
        }
        if 0 not in self._beside_suite:
            require_program(self.command[0], self._env.get("PATH"))
        scripts = {str(index): path for index, path in self._beside_suite.items() if path.is_file()}
        self._hashes = contents_hash(scripts, workspace)

    def _is_reference(self, index: int) -> bool:
        written = self.written["command"]
        return isinstance(written, Reference) or isinstance(written[index], Reference)

    def identity(self) -> Any:
        env = {name: value for name, value in self._env.items() if not is_secret_name(name)}
        return {**given(self), "env": env, "scripts": self._hashes}

    async def answer(self, context: TrialContext) -> None:
        if not self.capture:
            return await self._run(self._env, context)
        from nofluke.agents.capture.trial import captured

        async with captured(context, self.price) as capture:
            return await self._run(self._env | capture.line.variables(os.environ | self._env), context)

    async def _run(self, env: dict[str, str], context: TrialContext) -> None:
        case, stream, argv = context.case, self._stream, self._argv(context)
        stdin = input_of(case) if case.messages is None else case.messages
        if stream and stream.resume_arguments and context.memory is not None:
            stdin = input_of(case)  # The program remembers the earlier turns itself.
            argv += context.memory.get("resume", [])
        on_output = _RetryWatch(stream.retry_reason, context).read if stream and stream.retry_reason else None
        try:
            exited = await wait_out_shortage(
                lambda: run_command(argv, context.trial, text_of(stdin), env, on_output), context
            )
        except OSError as error:
            raise AgentError(f"{self.command[0]} could not start: {error.strerror}") from None
        context.outage = None
        if stream and not exited.flooded:
            _read_events(stream, exited, context)
        elif exited.code or exited.flooded:
            raise AgentError(f"the command {exited.how}")
        else:
            self._read_output(exited.stdout.removesuffix("\n").removesuffix("\r"), context)

    def _argv(self, context: TrialContext) -> list[str]:
        """Return the command, with a script found in the trial's folder or else beside the suite."""
        folder, argv = context.trial.folder, list(self.command)
        assert folder is not None
        for index, path in self._beside_suite.items():
            if not (folder / argv[index]).exists():
                argv[index] = str(path)
            if context.memory is not None:  # A copy that the agent wrote in an earlier turn must not run.
                argv[index] = context.memory.setdefault(f"argv {index}", argv[index])
        return argv

    def _read_output(self, text: str, context: TrialContext) -> None:
        context.trace.output = reply = text
        if self.format == "json-lines":
            return read_stream(json_lines_of(text), self, context)
        if self.format == "json" and (reply := json_in(text, fences=False)) is UNSET:
            raise AgentError(f"the command's output is not JSON (logs belong on stderr): {quoted(text)}")
        return self.read_reply(to_data(reply, lenient=True), context)


def _read_events(stream: EventStream, exited: Exited, context: TrialContext) -> None:
    """Fill in the trace from the JSON lines that a coding agent printed."""
    events = []
    for line in exited.stdout.split("\n"):
        with suppress(ValueError, RecursionError):  # A wrapper script may print lines of its own.
            events.append(json.loads(line))
    try:
        context.trace = stream.read(events)
    except BadTranscript as error:
        if not exited.code:
            raise AgentError(f"{error}; {stream.how_to_print}") from None
    trace, memory = context.trace, context.memory
    if memory is not None and trace.cost is not None and stream.cost_is_cumulative(events):
        earlier, memory["cost"] = memory.get("cost", 0), trace.cost
        if trace.cost >= earlier:  # Otherwise the program has started counting again.
            trace.cost -= earlier
    if failure := api_failure(events):
        trace.error = trace.output = None
        raise NoflukeError(failure.message, failure.fix) if failure.fix else Ungraded(failure.message)
    if exited.code and trace.error and not exited.stderr.strip():
        raise AgentError(f"the command exited with {exited.code}: {trace.error}")
    if exited.code:
        raise AgentError(f"the command {exited.how}")
    if memory is not None and stream.resume_arguments:
        memory["resume"] = stream.resume_arguments(events)
        if not memory["resume"]:
            raise AgentError("the stream names no session, so the conversation cannot continue")


@dataclass
class _RetryWatch:
    """Notices when a coding agent is retrying its API, so that a timeout then is not blamed on the agent."""

    retry_reason: Callable[[bytes, str | None], str | None]
    context: TrialContext
    pending: bytearray = field(default_factory=bytearray)
    reason: str | None = None
    since: float = 0.0

    def read(self, printed: bytes) -> None:
        self.pending += printed
        if b"\n" not in printed:
            return
        *lines, self.pending = self.pending.split(b"\n")
        for line in lines:
            if self.reason is None:
                self.since = monotonic()
            self.reason = self.retry_reason(bytes(line), self.reason)
        self.context.outage = self.reason and f"{self.reason}, and it was still retrying"
        if self.reason and (seconds := monotonic() - self.since) >= NOTICE_AFTER_SECONDS:
            say_waiting("the agent's API", f"{self.reason}; {seconds:.0f} s so far")


def _file_beside_suite(word: str, index: int, folder: Path) -> Path | None:
    """Return the file that a word names, if the word is the program, a script or a relative path."""
    is_program = index == 0 and "/" in word
    looks_like_path = is_program or word.endswith(_SCRIPTS) or word.startswith(("./", "../"))
    if looks_like_path and not word.startswith("/") and os.path.exists(folder / word):
        return folder / word
    return None
