"""The spans of one trial to a Trace.

Layers of instrumentation report one model call several times over, and one tool call shows in the
model's reply, in a span of its own and in the next prompt. Each is counted once.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nofluke.core.data import text_of
from nofluke.core.live import TimedCall
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import NOT_RECORDED
from nofluke.traces.formats import smolagents
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.metrics import Pricer, add_totals
from nofluke.traces.transcript import Transcript

# These give every tool's run a span, so where there is none, no tool ran.
_TRACING_TOOLS = ("openinference.instrumentation.langchain", "pydantic-ai")
_FLAT_LISTS = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")


class SpanTree:
    """The spans in the order of their starts, and what each is a part of."""

    def __init__(self, spans: list[Span]) -> None:
        self._by_id = {span.id: span for span in spans}  # An export that was sent again repeats its spans.
        self.spans = sorted(self._by_id.values(), key=lambda span: (span.start, -span.end))
        self._guardrails = {span.id for span in self.spans if span.is_guardrail or span.is_named_guardrail}
        if all(self.is_guardrail(span) for span in self.spans if span.kind == "model"):
            # Then it is the agent itself that has such a name.
            self._guardrails = {span.id for span in self.spans if span.is_guardrail}

    def above(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            seen.add(span.parent)
            span = self._by_id[span.parent]
            yield span

    def is_guardrail(self, span: Span) -> bool:
        """Tell whether the span is a guardrail or an evaluator, or within one."""
        return bool(self._guardrails) and any(one.id in self._guardrails for one in (span, *self.above(span)))

    def is_in_tool(self, span: Span) -> bool:
        return any(one.kind == "tool" for one in self.above(span))


def read_spans(spans: list[Span], price: Pricer | None = None) -> tuple[Trace, list[TimedCall]]:
    """The trace, with None for what the spans cannot tell, and its calls with their times."""
    tree = SpanTree(spans)
    ordered, models, tools = tree.spans, _model_calls(tree), _tool_runs(tree)
    # What a guardrail or a tool's own model says is not said to the user. Nor is smolagents' code.
    by_smolagents = any(span.scope == smolagents.SCOPE for span in ordered)
    speakers = {span for span in models if not tree.is_guardrail(span)}
    speakers = {span for span in speakers if not tree.is_in_tool(span)} or speakers
    trace = Trace()
    calls: list[TimedCall] = []
    waiting: list[ToolCall] = []  # Asked for by the model, and with no result yet. The newest first.
    have_run: set[int] = set()
    for span in sorted([*models, *tools], key=lambda span: span.start):
        if span.kind == "tool":
            made = [] if _ran(span.tool_call, waiting, have_run) else [replace(span.tool_call)]
        else:
            _hear_results(span, waiting)
            if span in speakers:
                _hear_words(span, trace, with_reply=not by_smolagents)
            made = _distinct(span.reply.calls) if span.reply else []
            waiting[:0] = made
        for call in made:
            call.after = len(trace.messages)
            calls.append(TimedCall(call, span.start))
    if by_smolagents:
        calls = [timed for timed in calls if timed.call.name != smolagents.ANSWER_TOOL]
    framed = any(span.kind == "agent" and span.scope in _TRACING_TOOLS for span in ordered)
    if tools or framed or (models and all(span.reply for span in models)):
        trace.tool_calls = [timed.call for timed in calls]
    trace.steps = len(models) or None
    add_totals(trace, [span.spend() for span in models], price)
    return trace, calls


def _hear_results(span: Span, waiting: list[ToolCall]) -> None:
    for answer in span.news.strays:
        if call := next(filter(answer.fits, waiting), None):
            answer.give_to(call)
            waiting[:] = [other for other in waiting if other is not call]


def _hear_words(span: Span, trace: Trace, *, with_reply: bool) -> None:
    if not trace.messages:
        trace.messages += [message for message in span.news.trace.messages if message["role"] == "user"][-1:]
    if with_reply and span.reply and span.reply.trace.messages:
        trace.messages += span.reply.trace.messages
        trace.output = span.reply.trace.output or trace.output


def _distinct(calls: list[ToolCall]) -> list[ToolCall]:
    """Instrumentation may list a call twice: as a block of the content, and among the reply's calls."""
    return list(
        {(call.id or index, call.name, text_of(call.args)): call for index, call in enumerate(calls)}.values()
    )


def _ran(run: ToolCall, waiting: list[ToolCall], have_run: set[int]) -> bool:
    """Give a tool's run to the call that asked for it, if one did."""
    named = [
        call for call in waiting if call.name == run.name and not (call.id and run.id and call.id != run.id)
    ]
    named = [call for call in named if id(call) not in have_run or (run.id and run.id == call.id)]
    if not named:
        return False
    # LangChain writes a lone argument without its name.
    bare = run.args if run.invalid_args is None else run.invalid_args
    alike = (call for call in named if call.args == run.args or _values(call.args) in ([bare], [str(bare)]))
    call = next(alike, named[0])
    have_run.add(id(call))
    call.result, call.error, call.id = run.result, run.error, call.id or run.id
    if isinstance(run.args, dict):
        call.args, call.invalid_args = run.args, None
    if run.result is not None or run.error is not None or not call.id:  # Else the next prompt may tell.
        waiting[:] = [other for other in waiting if other is not call]
    return True


def _values(args: Any) -> list[Any]:
    return list(args.values()) if isinstance(args, dict) else []


def _model_calls(tree: SpanTree) -> list[Span]:
    inside: dict[Span, list[Span]] = {span: [] for span in tree.spans if span.kind == "model"}
    tops: list[Span] = []
    for span in inside:
        # A call that a tool makes is its own, even where the tool runs within a model's span.
        above = next((above for above in tree.above(span) if above.kind), None)
        (inside[above] if above and above.kind == "model" else tops).append(span)
    calls, stack = [], [(span, span.attributes) for span in reversed(tops)]
    while stack:
        span, attributes = stack.pop()
        within = [inner for inner in inside[span] if not _came_to_nothing(inner)]
        for inner in reversed(within):  # One call inside: the outer span may know what the inner does not.
            stack.append(
                (inner, _overlaid(attributes, inner.attributes) if len(within) == 1 else inner.attributes)
            )
        if not within and not _came_to_nothing(span):
            calls.append(replace(span, attributes=attributes))
    return _without_twins(sorted(calls, key=lambda span: (span.start, -span.end)))


def _overlaid(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    """Two layers may number the same messages differently, so a list is taken whole from one of them."""
    replaced = tuple(prefix for prefix in _FLAT_LISTS if any(key.startswith(prefix) for key in inner))
    return {key: value for key, value in outer.items() if not key.startswith(replaced)} | inner


def _came_to_nothing(span: Span) -> bool:
    """A request that the provider turned down is no step of the agent's."""
    return span.error is not None and span.reply is None and span.spend().input_tokens is None


def _without_twins(calls: list[Span]) -> list[Span]:
    """A framework's instrumentation and the client's may both report a call, neither under the other."""
    kept: list[Span] = []
    running: list[tuple[int, set[str]]] = []  # A place in `kept`, and the scopes that have reported it.
    for span in calls:
        running = [(index, scopes) for index, scopes in running if kept[index].end > span.start]
        for index, scopes in running:
            if span.scope not in scopes and span.end <= kept[index].end and _same_call(kept[index], span):
                kept[index] = replace(
                    kept[index], attributes=_overlaid(kept[index].attributes, span.attributes)
                )
                scopes.add(span.scope)
                break
        else:
            running.append((len(kept), {span.scope}))
            kept.append(span)
    return kept


def _same_call(one: Span, other: Span) -> bool:
    spends = one.spend(), other.spend()
    shorter, longer = sorted((spend.model or "" for spend in spends), key=len)
    if shorter not in longer:
        return False
    if one.reply and other.reply:
        return _gist(one.reply) == _gist(other.reply)
    counts = {(spend.input_tokens, spend.output_tokens) for spend in spends}
    return len(counts) == 1 and (None, None) not in counts


def _gist(reply: Transcript) -> list[Any]:
    return [reply.trace.output, *((call.name, call.args) for call in reply.calls)]


def _tool_runs(tree: SpanTree) -> list[Span]:
    def repeats(span: Span) -> bool:  # As when an MCP client and its server both report a call.
        above = next((above for above in tree.above(span) if above.kind), None)
        if above is None or above.kind != "tool" or above.tool_call.name != span.tool_call.name:
            return False
        return above.scope != span.scope or (above.tool_call.id or "none") == span.tool_call.id

    runs: list[Span] = []
    running: list[tuple[Span, set[str]]] = []  # A run, and the scopes that have reported it.
    for span in tree.spans:
        if span.kind != "tool" or repeats(span):
            continue
        # A framework's own spans and its instrumentation's may be two trees, which both have the run.
        running = [(run, scopes) for run, scopes in running if run.end >= span.start]
        for run, scopes in running:
            if span.scope not in scopes and _same_run(run.tool_call, span.tool_call):
                _fill_in(run.tool_call, span.tool_call)
                scopes.add(span.scope)
                break
        else:
            running.append((span, {span.scope}))
            runs.append(span)
    return runs


def _same_run(one: ToolCall, other: ToolCall) -> bool:
    if one.name != other.name:
        return False
    if one.id and other.id:
        return one.id == other.id
    return one.args == other.args or NOT_RECORDED in (one.invalid_args, other.invalid_args)


def _fill_in(call: ToolCall, inner: ToolCall) -> None:
    if inner.invalid_args != NOT_RECORDED:
        call.args, call.invalid_args = inner.args, inner.invalid_args
    call.result = call.result if inner.result is None else inner.result
    call.error, call.id = inner.error or call.error, call.id or inner.id
