"""One case's trials, each as a timeline."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from nofluke.analysis.summary import state_of
from nofluke.core.data import clip, count, text_of
from nofluke.core.results import TrialRecord
from nofluke.core.trace import ToolCall, Trace
from nofluke.reports.result import Result
from nofluke.reports.text import coloured, dollars, duration, plain, visible
from nofluke.traces.calls import NOT_RECORDED

_WIDTH = 600  # Characters of one value, without --verbose.


def case_lines(result: Result, position: int, *, verbose: bool = False) -> Iterator[RenderableType]:
    tally = result.summary.tallies[position]
    case, width = tally.case, 10**9 if verbose else _WIDTH
    passes = f"  {tally.outcomes.passed} of {count(tally.outcomes.total, 'trial')} passed"
    yield Text.assemble(plain(case.id, "bold"), "  ", coloured(state_of(tally)), passes)
    facts = {
        "quarantine": case.quarantine,
        "about": case.description,
        "input": case.variations[0] if len(case.variations) == 1 else None,
        "expected": case.expected,
    }
    yield from (entry(label, value, width) for label, value in facts.items() if value is not None)
    for index, of in sorted(tally.by_variation.items()):
        yield entry(f"{of.passed}/{of.total}", case.variations[index], width)
    for trial in result.trials(position):
        yield ""
        yield _heading(trial)
        if len(case.variations) > 1:
            yield entry("input", case.variations[trial.variation], width)
        yield from events(trial.trace, width)
        if trial.trace.output is not None or trial.grades:
            yield entry("output", trial.trace.output, width)
        if trial.trace.state is not None:
            yield entry("state", trial.trace.state, width)
        for name, change in (trial.trace.files or {}).items():
            text = f"\n{change['text'].rstrip()}" if verbose and change.get("text") else ""
            yield entry("file", f"{name} ({change['change']}){text}", width)
        for grade in trial.grades:
            if verbose or trial.status != "passed" or grade.judgements:
                yield entry(coloured(grade.status), f"{grade.check}: {grade.reason}", width)
            for judgement in grade.judgements if verbose else ():
                yield from (entry("  reply", reply, width) for reply in judgement["replies"])
        if trial.reason and not trial.grades:
            yield entry(coloured(trial.status), trial.reason, width)


def _heading(trial: TrialRecord) -> Text:
    trace = trial.trace
    figures = [
        None if trial.score in (None, 0, 1) else f"score {trial.score:.2f}",
        None if trace.seconds is None else duration(trace.seconds),
        None if trace.steps is None else count(trace.steps, "step"),
        None if trace.tokens is None else count(trace.tokens, "token"),
        None if trace.cost is None else dollars(trace.cost),
        trace.model,
    ]
    return Text.assemble(
        (f"trial {trial.index}  ", "bold"),
        coloured(trial.status),
        plain("  " + ", ".join(filter(None, figures)), "dim"),
    )


def events(trace: Trace, width: int) -> Iterator[Text]:
    messages = list(trace.messages)
    calls: dict[int, list[ToolCall]] = {}
    for call in trace.tool_calls or []:
        calls.setdefault(len(messages) if call.after is None else min(call.after, len(messages)), []).append(
            call
        )
    for index in range(len(messages) + 1):
        for call in calls.get(index, []):
            args = (
                text_of(call.args) if call.invalid_args is None else f"(not valid JSON) {call.invalid_args}"
            )
            args = NOT_RECORDED if call.invalid_args == NOT_RECORDED else args
            yield entry(Text("call", "cyan"), f"{call.name} {args}", width)
            if call.error is not None:
                yield entry(Text("  error", "red"), call.error, width)
            elif call.result is not None:
                yield entry(Text("  result", "cyan"), call.result, width)
        is_output = (
            index == len(messages) - 1
            and messages[index]["content"] == trace.output
            and index + 1 not in calls
        )
        if index < len(messages) and not is_output:
            yield entry(visible(messages[index]["role"]), messages[index]["content"], width)


def entry(label: str | Text, value: Any, width: int) -> Text:
    # Later lines are indented, so that an agent's text cannot pass for a line of the report.
    text = visible(clip(text_of(value), width), keep="\n").replace("\n", "\n" + " " * 12) or '""'
    label = Text(label, "dim") if isinstance(label, str) else label
    return Text.assemble("  ", label, " " * max(1, 10 - len(label)), text)
