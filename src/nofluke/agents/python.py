"""The `python` agent, which calls a function."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, ClassVar

from nofluke.agents.capture.settings import CapturableAgent
from nofluke.agents.sdks import otel, waits
from nofluke.agents.sdks.errors import as_ungraded, describe_with_body
from nofluke.agents.user_code import can_reach_tools, where_raised
from nofluke.core import tool_log as live
from nofluke.core.case import Case, input_of
from nofluke.core.config import Name, given
from nofluke.core.data import UNSET, NotData, text_of, to_data
from nofluke.core.errors import AgentError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.paths import compile_path
from nofluke.core.protocols import FieldRole, TrialContext
from nofluke.core.trace import Trace
from nofluke.files.prompts import prompt_text
from nofluke.files.python.loader import load_function, require_arguments, source_of
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats import AgentInput
from nofluke.traces.merging import merge_calls
from nofluke.traces.metrics import TOKEN_COUNTS, add_cost
from nofluke.traces.reported import calls_at, read_returned
from nofluke.traces.results import read_framework_result


@dataclass(kw_only=True)
class PythonAgent(CapturableAgent):
    """Calls a function, sync or async, with the input or the messages. What it returns is the output."""

    key = main = "python"
    field_roles: ClassVar = {"python": FieldRole.FUNCTION, "params": FieldRole.DATA}
    python: Any
    params: dict[str, Any] = field(default_factory=dict)
    tool_calls_at: Name | None = None
    isolate: bool = False
    tool_history: bool = False

    @classmethod
    def system_path(cls, fields: dict[str, Any]) -> tuple[str, ...]:
        params = fields.get("params")
        return ("params", "system") if isinstance(params, dict) and "system" in params else ()

    @property
    def _runs_in_workers(self) -> bool:
        """Capture needs workers too, because trials in one process would share their environment."""
        return self.isolate or self.capture

    def prepare(self, workspace: Workspace) -> None:
        if isinstance(system := self.params.get("system"), dict) and list(system) == ["file"]:
            self.params = {**self.params, "system": prompt_text(system, "params.system", workspace)}
        self._function = function = load_function(self.python, workspace)
        rule = "an agent takes the input as its one argument, and each of `params` by keyword"
        require_arguments(function, rule, 1, *self.params)
        if self.tool_calls_at is not None:
            compile_path(self.tool_calls_at)
        self.check_capture({})
        if self._runs_in_workers:
            from nofluke.agents.isolation.pool import IsolatedCall

            self._isolated = IsolatedCall(self, self._fresh_params(), workspace)
            return
        otel.listen()
        # The function is cached too, which keeps its id from being reused.
        key = ("tools", id(function))
        _, self._has_tools = workspace.once(key, lambda: (function, can_reach_tools(function)))

    def admit(self, case: Case) -> None:
        super().admit(case)
        if self._runs_in_workers and case.turns is None:
            self._isolated.admit(_argument(case), case)

    def identity(self) -> Any:
        return {**given(self), "python": source_of(self._function, whole_file=True)}

    async def answer(self, context: TrialContext) -> None:
        if self._runs_in_workers:
            return await self._isolated.answer(self._argument_for(context), context)
        function = partial(self._function, **self._fresh_params()) if self.params else self._function
        log, returned = live.ToolLog(), None
        try:
            result = await self._call(function, log, context)
            returned_at = perf_counter()
            returned = result if isinstance(result, Trace) else None
            if type(result) is str and self.tool_calls_at is None:
                context.trace.output = result
            else:
                self.read_result(result, context)
        except NotData as error:
            is_inside = not isinstance(to_data(result, lenient=True), str)
            within = f" (inside a {type(result).__name__})" if is_inside else ""
            problem = f"the agent returned {error}{within}, which is not JSON data"
            raise AgentError(f"{problem}; return the answer as text, a dict or a model") from None
        except BadTranscript as error:
            raise AgentError(f"cannot read what the agent reported: {error}") from None
        finally:
            if log.calls or log.spans or log.unclaimed_spans or log.incomplete or self._has_tools:
                self.add_observed(log, returned, context)
        if returned is not None and returned.model:
            add_cost(context.trace)
        context.waited += perf_counter() - returned_at  # Reading and pricing are not the agent's time.
        return None

    def _argument_for(self, context: TrialContext) -> Any:
        argument, earlier = _argument(context.case), context.earlier
        if not self.tool_history or earlier is None:
            return argument
        if earlier.tool_calls is None:
            fix = "set `capture: true`, or use @nofluke.tool, tool_calls_at or OpenTelemetry"
            raise Ungraded(f"`tool_history` needs the agent's tool calls, which are unknown; {fix}")
        from nofluke.agents.history import messages_with_calls

        return [*messages_with_calls(earlier), argument[-1]]

    def _fresh_params(self) -> dict[str, Any]:
        return _copy(self.params, lambda client: client)  # type: ignore[no-any-return]

    async def _call(self, function: Callable[..., Any], log: live.ToolLog, context: TrialContext) -> Any:
        argument = self._argument_for(context)
        live.current_log.set(log)
        live.open_logs.add(log)
        waits.watch(log, context.timeout, partial(waits.note_wait, context))
        try:
            return await context.call(function, argument)
        except (Ungraded, asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            log.abandoned = True
            raise
        except BaseException as error:  # SystemExit too: an agent must not end the run.
            log.abandoned = True
            # The agent is not called again: it may have acted, and its SDK has already retried.
            raise as_ungraded(error) or AgentError(describe_with_body(error) + where_raised(error)) from None
        finally:
            waits.unwatch(log)
            context.outage = None
            live.open_logs.discard(log)

    def read_result(self, result: Any, context: TrialContext) -> None:
        """Fill in the trace from what the function returned: a Trace, a framework's result or data."""
        messages = context.case.messages or ()
        asked = [text_of(message.get("content")) for message in messages if message.get("role") == "user"]
        # With `tool_calls_at`, plain data is never read as a conversation, since the path points into it.
        question = UNSET if self.tool_calls_at else input_of(context.case)
        if isinstance(result, Trace):
            context.trace = read_returned(result, asked)
        elif isinstance(result, Iterator | AsyncIterator) or hasattr(type(result), "__aenter__"):
            raise AgentError("the agent returned a stream; collect its pieces and return the whole answer")
        elif trace := read_framework_result(result, AgentInput(question, asked)):
            context.trace = trace
        else:
            context.trace.output = result = to_data(result)
        if self.tool_calls_at is not None:
            whole = context.trace.output if isinstance(result, Trace) else to_data(result, lenient=True)
            context.trace.tool_calls = calls_at(self.tool_calls_at, whole, asked=asked)
            if context.trace.tool_calls is None:
                warning = f"an output had no {self.tool_calls_at!r}, so its tool calls are unknown"
                context.workspace.warn(warning)

    def add_observed(self, log: live.ToolLog, returned: Trace | None, context: TrialContext) -> None:
        """Add `@tool` calls and spans. They override what messages imply, but not a returned Trace."""
        trace = context.trace
        from_spans, span_calls = otel.read_log(log, context.workspace)
        for name in ("steps", "cost", "model", *TOKEN_COUNTS):
            if getattr(from_spans, name) is not None and getattr(returned, name, None) is None:
                setattr(trace, name, getattr(from_spans, name))
        if self.tool_calls_at is not None and not log.abandoned:
            return
        if returned is not None and returned.tool_calls is not None:
            return
        if log.incomplete:
            trace.tool_calls = None
            context.workspace.warn(
                "a tool or a model was called from a thread or task that belongs to no trial, so the tool "
                "calls are unknown; start threads with contextvars.copy_context().run, "
                "or set concurrency to 1"
            )
        elif log.calls or self._has_tools or (trace.tool_calls, from_spans.tool_calls) != (None, None):
            reported = [live.TimedCall(call) for call in trace.tool_calls or []]
            calls = merge_calls(merge_calls(reported, span_calls), list(log.calls))
            trace.tool_calls = [timed.call for timed in calls]


def _argument(case: Case) -> Any:
    return _copy(case.input if case.messages is None else case.messages, deepcopy)


def _copy(value: Any, copy_other: Callable[[Any], Any]) -> Any:
    """Copy JSON data, so that one trial's changes do not reach the next. `copy_other` copies the rest."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return {key: _copy(item, copy_other) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item, copy_other) for item in value]
    return float(value) if isinstance(value, float) else copy_other(value)
