"""Reports a run of a Prompt Spec in points: the results file, with the format's own keys, and a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.text import Text

from nofluke.analysis.formatting import percent
from nofluke.core.case import conversation_of
from nofluke.core.data import clip, text_of
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.results import TrialRecord
from nofluke.features.prompt_spec.checks import DistinctCall
from nofluke.reports.documents import FORMAT, trial_document
from nofluke.reports.result import Result
from nofluke.reports.text import cut, labelled

_ROWS = 12


@dataclass
class _Activity:
    """Counts tool calls and the length of answers, each over the trials in which it is known."""

    calls: Counter[str] = field(default_factory=Counter)
    with_calls: int = 0
    lengths: list[int] = field(default_factory=list)

    def add(self, trial: TrialRecord) -> None:
        if trial.trace.tool_calls is not None and (trial.grades or trial.status == "error"):
            self.calls.update(call.name for call in trial.trace.tool_calls)
            self.with_calls += 1
        if trial.grades:
            self.lengths.append(len(text_of(trial.trace.output)))

    def json_keys(self) -> dict[str, Any]:
        calls, lengths = sorted(self.calls.items()), self.lengths
        return {
            "toolUsage": {name: _mean(n, self.with_calls) for name, n in calls} if self.with_calls else None,
            "responseLength": {
                "mean": _mean(sum(lengths), len(lengths)),
                "min": min(lengths, default=None),
                "max": max(lengths, default=None),
            },
        }


def points_document(result: Result, plan: Plan, *, details: bool) -> dict[str, Any]:
    """Return the contents of the results file. With `details`, it lists every trial."""
    summary, activity = result.summary, _Activity()
    benchmarks = []
    for position, planned in enumerate(plan.cases):
        if not planned.case.holdout:  # One may run because a condition names it, but counts only in totals.
            benchmarks.append(_benchmark(result, position, planned, activity))
            if details:
                benchmarks[-1]["details"] = [trial_document(result, one) for one in result.trials(position)]
    return {
        "format": FORMAT,
        "run": summary.run.id,
        "verdict": summary.verdict,
        "reason": summary.reason,
        "score": summary.score and round(summary.score, 12),
        "benchmarks": benchmarks,
        **activity.json_keys(),
        "warnings": summary.warnings,
    }


def _benchmark(result: Result, position: int, planned: PlannedCase, whole: _Activity) -> dict[str, Any]:
    tally, activity = result.summary.tallies[position], _Activity()
    trials, asked = tally.outcomes.total, len(conversation_of(planned.case))
    earned: dict[int, float] = {}  # Points by check. A check that was never graded is absent.
    messages = 0
    for trial in result.trials(position):
        activity.add(trial)
        whole.add(trial)
        values = [0.0] * len(planned.checks) if trial.status == "error" else [g.value for g in trial.grades]
        for index, value in enumerate(values):
            if value is not None:
                earned[index] = earned.get(index, 0.0) + value * planned.checks[index].weight
        if trial.grades:
            messages += asked + _replies(trial)
    criteria, calls = [], []
    for index, one in enumerate(planned.checks):
        points = _mean(earned[index], trials) if index in earned else None
        if isinstance(one.check, DistinctCall):
            calls.append({"tool": one.check.calls[-1].tool, "score": points})
        else:
            most = int(one.weight) if one.weight % 1 == 0 else one.weight
            criteria.append({"key": one.name, "score": points, "max": most})
    scores = tally.sums["score"]
    return {
        "name": planned.case.meta["name"],
        "id": planned.id,
        "skipped": tally.case.skipped,
        "trials": trials,
        "passed": tally.outcomes.passed,
        "ungraded": tally.outcomes.ungraded,
        "score": _mean(scores.total, trials) if scores.known else None,
        "criteria": criteria,
        "conversationLength": _mean(messages, len(activity.lengths)),
        "toolCalls": calls,
        **activity.json_keys(),
    }


def _replies(trial: TrialRecord) -> int:
    """Count the agent's messages after the last user message, since it may report the whole conversation."""
    roles = [message["role"] for message in reversed(trial.trace.messages)]
    return max(1, roles[: roles.index("user") if "user" in roles else None].count("assistant"))


def _mean(total: float, size: int) -> float | None:
    return round(total / size, 12) if size else None


def points_lines(document: dict[str, Any], *, verbose: bool) -> Iterator[Text]:
    """Yield the table of points, with the lowest scores first."""
    ranked = sorted(document["benchmarks"], key=lambda one: 2 if one["skipped"] else one["score"] or 0)
    listed = ranked[: None if verbose else _ROWS]
    width = min(48, max(len(one["name"]) for one in listed))
    yield labelled("Score", Text(_share(document["score"]), "bold"), " of the points")
    for one in listed:
        score = "skipped" if one["skipped"] else _share(one["score"])
        line = cut(f"  {clip(one['name'], width):<{width}}  {score:>7}  ")
        parts = [] if one["skipped"] else _parts(one)
        yield line if verbose else line.append_text(cut("  ".join(parts), "dim"))
        if verbose and parts:
            yield from (cut(f"    {part}", "dim") for part in parts + _activity_lines(one))
    if len(ranked) > len(listed):
        yield cut(f"  and {len(ranked) - len(listed):,} more; --verbose lists every benchmark", "dim")
    yield Text()


def _parts(benchmark: dict[str, Any]) -> list[str]:
    """Return the points of each expected call and criterion, as in `called search 0.9/1`."""
    earned: Sequence[tuple[str, float | None, float]] = [
        *((f"called {call['tool']}", call["score"], 1) for call in benchmark["toolCalls"]),
        *((one["key"], one["score"], one["max"]) for one in benchmark["criteria"]),
    ]
    return [f"{name} {'?' if got is None else f'{round(got, 2):g}'}/{most:g}" for name, got, most in earned]


def _activity_lines(benchmark: dict[str, Any]) -> list[str]:
    length, lines = benchmark["responseLength"], []
    if length["mean"] is not None:
        lines.append(f"answers of {length['min']:,} to {length['max']:,} characters")
    if calls := benchmark["toolUsage"]:
        lines.append("calls in a trial: " + ", ".join(f"{name} {mean:.3g}" for name, mean in calls.items()))
    return lines


def _share(score: float | None) -> str:
    return "unknown" if score is None else percent(score)
