"""The tools that a suite defines for a `model` agent, and running the calls that the model makes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from nofluke.agents.sdks.errors import as_ungraded
from nofluke.agents.shapes import Shape, shape_of
from nofluke.core.config import Config
from nofluke.core.data import UNSET, quoted, to_data
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import ToolCall
from nofluke.files.python.loader import load_function, require_arguments, source_of
from nofluke.models.chat import ToolSchema
from nofluke.traces.calls import set_result


class LoadedTool(NamedTuple):
    """A tool that is ready to run, whether the suite or an MCP server defines it."""

    schema: ToolSchema
    run: Callable[[ToolCall, TrialContext], Awaitable[None]]  # Sets the call's result or error.
    shape: Shape | None = None  # None if the tool checks its own arguments.


@dataclass(kw_only=True)
class Tool(Config):
    """A tool for a model. Give a canned result in `returns`, or in `python` a function to call by keyword."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
    description: str | None = None
    parameters: Any = field(default_factory=lambda: {"type": "object", "properties": {}})
    returns: Any = UNSET
    python: Any = None

    def load(self, workspace: Workspace) -> LoadedTool:
        if (self.returns is UNSET) == (self.python is None):
            fix = 'give a canned result with `returns:`, or a function with `python: "file.py:name"`'
            raise NoflukeError(f"the tool {self.name!r} needs either `returns` or `python`", fix)
        shape = shape_of(self.parameters, f"`parameters` of the tool {self.name!r}", workspace)
        self._schema = ToolSchema(self.name, self.description, shape.schema)
        if self.python is not None:
            self._function = load_function(self.python, workspace)
            rule = "a tool's function takes each of its `parameters` by keyword"
            require_arguments(self._function, rule, 0, *shape.schema.get("properties", ()))
        return LoadedTool(self._schema, self._run, shape)

    def identity(self) -> Any:
        behaviour = self.returns if self.python is None else source_of(self._function, whole_file=True)
        return [self.name, self.description, self._schema.parameters, behaviour]

    async def _run(self, call: ToolCall, context: TrialContext) -> None:
        try:
            result = self.returns
            if self.python is not None:
                # A copy, so that the trace shows the arguments as the model sent them.
                result = await context.call(partial(self._function, **to_data(call.args)))
        except (Exception, SystemExit) as error:
            if ungraded := as_ungraded(error):
                raise ungraded from None
            call.error = describe(error)
        else:
            set_result(call, to_data(result, lenient=True))


def by_name(tools: list[LoadedTool]) -> dict[str, LoadedTool]:
    named: dict[str, LoadedTool] = {}
    for tool in tools:
        if named.setdefault(tool.schema.name, tool) is not tool:
            raise NoflukeError(f"two tools are named {tool.schema.name!r}", "rename or remove one")
    return named


async def run_calls(calls: list[ToolCall], tools: Mapping[str, LoadedTool], context: TrialContext) -> None:
    """Run one step's calls concurrently. An invalid call gets an error as its result."""
    running = []
    for call in calls:
        call.error = _why_invalid(call, tools)
        if call.error is None:
            running.append(tools[call.name].run(call, context))
    for outcome in await asyncio.gather(*running, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _why_invalid(call: ToolCall, tools: Mapping[str, LoadedTool]) -> str | None:
    if call.name not in tools:
        return f"there is no tool named {call.name!r}; the tools are: {', '.join(tools) or 'none'}"
    if call.invalid_args is not None:
        return f"the arguments are not valid JSON: {quoted(call.invalid_args, 300)}"
    if not isinstance(call.args, dict):
        return f"the arguments should be a JSON object, but are {quoted(call.args, 300)}"
    shape = tools[call.name].shape
    misfit = shape.misfit(call.args) if shape else None
    return misfit and f"invalid arguments: {misfit}"
