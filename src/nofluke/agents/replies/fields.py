"""`output_at`, `tool_calls_at` and `cost_at`: where in a reply the parts of a trace are."""

from dataclasses import astuple, dataclass
from typing import Any

from nofluke.core.data import quoted, structured, to_data
from nofluke.core.errors import AgentError
from nofluke.core.paths import compile_path, find, may_match_several
from nofluke.core.protocols import TrialContext
from nofluke.traces.blocks import is_reasoning
from nofluke.traces.calls import BadTranscript
from nofluke.traces.reported import calls_at, read_metric


@dataclass(frozen=True)
class ReplyFields:
    output_at: str | None
    tool_calls_at: str | None
    cost_at: str | None

    def __post_init__(self) -> None:
        for path in filter(None, astuple(self)):
            compile_path(path)

    def fill(self, reply: Any, context: TrialContext) -> None:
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
        self.warn_of_gaps(context)

    def warn_of_gaps(self, context: TrialContext) -> None:
        for path, value, what in (
            (self.tool_calls_at, context.trace.tool_calls, "tool calls are"),
            (self.cost_at, context.trace.cost, "cost is"),
        ):
            if path and value is None:
                context.workspace.warn(f"a reply had no {path!r}, so its {what} unknown")


def answers_at(path: str, reply: Any) -> list[Any]:
    """Return what is at a path. If that is a block of reasoning, look again as if there were none."""
    reply = structured(reply)
    found = find(path, reply)
    if not found:
        return found
    thoughts: list[Any] = []
    rest = _without_thoughts(reply, thoughts)
    seen = {id(part) for thought in thoughts for part in (thought, thought.get("text")) if part}
    return find(path, rest) if any(id(one) in seen for one in found) else found


def _without_thoughts(value: Any, thoughts: list[Any]) -> Any:
    if isinstance(value, dict):
        return {key: _without_thoughts(item, thoughts) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    thoughts += filter(is_reasoning, value)
    return [_without_thoughts(item, thoughts) for item in value if not is_reasoning(item)]
