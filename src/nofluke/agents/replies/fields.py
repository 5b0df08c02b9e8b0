"""Reading a reply by the paths `output_at`, `tool_calls_at` and `cost_at`."""

from dataclasses import dataclass
from typing import Any

from nofluke.core.config import Config, Name
from nofluke.core.data import quoted, structured, to_data
from nofluke.core.errors import AgentError
from nofluke.core.paths import compile_path, find, may_match_several
from nofluke.core.protocols import TrialContext
from nofluke.traces.blocks import is_reasoning
from nofluke.traces.calls import BadTranscript
from nofluke.traces.metrics import read_metric
from nofluke.traces.reported import calls_at


@dataclass(kw_only=True)
class ReplyFields(Config):
    """The settings that say where a reply holds the output, the tool calls and the cost."""

    output_at: Name | None = None
    tool_calls_at: Name | None = None
    cost_at: Name | None = None

    def check_paths(self) -> None:
        for path in filter(None, (self.output_at, self.tool_calls_at, self.cost_at)):
            compile_path(path)

    def read_reply(self, reply: Any, context: TrialContext) -> None:
        """Set the trace's output, tool calls and cost from a whole reply."""
        trace = context.trace
        try:
            if self.tool_calls_at:
                trace.tool_calls = calls_at(self.tool_calls_at, reply)
            if self.cost_at:
                costs = [read_metric("cost", cost) for cost in find(self.cost_at, reply)]
                trace.cost = sum(costs) if costs and None not in costs else None
        except BadTranscript as error:
            raise AgentError(f"cannot read what the agent reported: {error}") from None
        if self.output_at is None:
            trace.output = reply
        elif found := answers_at(self.output_at, reply):
            trace.output = to_data(found if may_match_several(self.output_at) else found[0], lenient=True)
        else:
            raise AgentError(f"the reply has no {self.output_at!r}: {quoted(reply, 200)}")
        self.warn_of_missing(context)

    def warn_of_missing(self, context: TrialContext) -> None:
        if self.tool_calls_at and context.trace.tool_calls is None:
            context.workspace.warn(f"a reply had no {self.tool_calls_at!r}, so its tool calls are unknown")
        if self.cost_at and context.trace.cost is None:
            context.workspace.warn(f"a reply had no {self.cost_at!r}, so its cost is unknown")


def answers_at(path: str, reply: Any) -> list[Any]:
    """Return the values at a path. If that finds reasoning, look again with the reasoning removed."""
    reply = structured(reply)
    found = find(path, reply)
    if not found:
        return found
    reasoning: list[Any] = []
    rest = _without_reasoning(reply, reasoning)
    seen = {id(part) for block in reasoning for part in (block, block.get("text")) if part}
    return find(path, rest) if any(id(one) in seen for one in found) else found


def _without_reasoning(value: Any, reasoning: list[Any]) -> Any:
    """Return a copy without reasoning blocks, and append those blocks to `reasoning`."""
    if isinstance(value, dict):
        return {key: _without_reasoning(item, reasoning) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    reasoning += filter(is_reasoning, value)
    return [_without_reasoning(item, reasoning) for item in value if not is_reasoning(item)]
