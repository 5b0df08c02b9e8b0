"""Lay out each trial of one case as a timeline for the terminal, for `nofluke show RUN CASE`."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from nofluke.core.data import clip, count, text_of
from nofluke.core.media import readable
from nofluke.core.results import TrialRecord
from nofluke.core.trace import ToolCall, Trace, in_order
from nofluke.reports.replies import reply_that_is_output
from nofluke.reports.result import Result
from nofluke.reports.text import coloured, dollars, duration, passes_text, plain, visible
from nofluke.traces.calls import NOT_RECORDED

_WIDTH = 600  # Characters of one value, without --verbose.


def case_lines(result: Result, position: int, *, verbose: bool = False) -> Iterator[RenderableType]:
    tally = result.summary.tallies[position]
    case, width = tally.case, 10**9 if verbose else _WIDTH
    passes = f"  {passes_text(tally.outcomes)}"
    yield Text.assemble(plain(case.id, "bold"), "  ", coloured(tally.state), passes)
    only = case.variations[0] if len(case.variations) == 1 else None
    facts = {
        "quarantine": case.quarantine,
        "about": case.description,
        "input": only if case.opening is None else case.opening,
        "last": None if case.opening is None else only,
        "files": ", ".join(file["name"] for file in case.files) or None,
        "expected": case.expected,
    }
    yield from (entry(label, value, width) for label, value in facts.items() if value is not None)
    for index, outcomes in sorted(tally.by_variation.items()):
        yield entry(f"{outcomes.passed}/{outcomes.total}", case.variations[index], width)
    for trial in result.trials(position):
        yield ""
        details = plain("  " + ", ".join(measures(trial)), "dim")
        yield Text.assemble((f"trial {trial.index}  ", "bold"), coloured(trial.status), details)
        if len(case.variations) > 1:
            yield entry("input", case.variations[trial.variation], width)
        yield from events(trial.trace, width)
        if trial.trace.output is not None or trial.grades:
            yield entry("output", trial.trace.output, width)
        if unsent := (trial.trace.user or {}).get("unsent"):
            yield entry("not sent", unsent, width)
        if trial.trace.state is not None:
            yield entry("state", trial.trace.state, width)
        for name, change in (trial.trace.files or {}).items():
            content = change.get("diff") or change.get("text")
            text = f"\n{content.rstrip()}" if verbose and content else ""
            yield entry("file", f"{name} ({change['change']}){text}", width)
        for grade in trial.grades:
            if verbose or trial.status != "passed" or grade.judgements:
                yield entry(coloured(grade.status), f"{grade.check}: {grade.reason}", width)
            if verbose and grade.printed:
                yield entry("  printed", grade.printed.rstrip(), width)
            if verbose:
                for judgement in grade.judgements:
                    yield from (entry("  reply", reply, width) for reply in judgement["replies"])
        if trial.reason and not trial.grades:
            yield entry(coloured(trial.status), trial.reason, width)


def measures(trial: TrialRecord) -> list[str]:
    """Return a trial's score, time, steps, tokens, cost and model, as far as they are known."""
    trace = trial.trace
    parts = [
        None if trial.score in (None, 0, 1) else f"score {trial.score:.2f}",
        None if trace.seconds is None else duration(trace.seconds),
        None if trace.steps is None else count(trace.steps, "step"),
        None if trace.tokens is None else count(trace.tokens, "token"),
        None if trace.cost is None else dollars(trace.cost),
        trace.model,
    ]
    return [part for part in parts if part]


def arguments_of(call: ToolCall) -> Any:
    if call.invalid_args is None:
        return call.args
    return NOT_RECORDED if call.invalid_args == NOT_RECORDED else f"(not valid JSON) {call.invalid_args}"


def events(trace: Trace, width: int, result_width: int | None = None) -> Iterator[Text]:
    """Yield a trace's messages and tool calls, without the reply that only repeats the output."""
    repeated = reply_that_is_output(trace)
    for event in in_order(trace):
        if event is repeated:
            continue
        if isinstance(event, dict):
            yield entry(visible(event["role"]), event["content"], width)
            continue
        yield entry(Text("call", "cyan"), f"{event.name} {text_of(arguments_of(event))}", width)
        if event.error is not None:
            yield entry(Text("  error", "red"), event.error, width)
        elif event.result is not None:
            yield entry(Text("  result", "cyan"), event.result, result_width or width)


def entry(label: str | Text, value: Any, width: int) -> Text:
    # Later lines are indented, so that an agent's text cannot pass for a line of the report.
    text = visible(clip(text_of(readable(value)), width), keep="\n").replace("\n", "\n" + " " * 12) or '""'
    label = Text(label, "dim") if isinstance(label, str) else label
    return Text.assemble("  ", label, " " * max(1, 10 - len(label)), text)
