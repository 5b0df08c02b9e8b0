"""Find the cases behind a verdict, and what to look for in the trials of each."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from nofluke.analysis.check_rates import sums_of_tally
from nofluke.analysis.gates import GateResult
from nofluke.analysis.summary import Summary
from nofluke.core.config import given
from nofluke.core.results import Tally, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.reports.content import RunContent
from nofluke.stats.exact import has_fallen

if TYPE_CHECKING:
    from nofluke.analysis.comparison import SnapshotComparison
    from nofluke.reports.changes import ComparisonContent


class Lead(NamedTuple):
    """What went wrong in a case. With no field set, it is simply that trials did not pass."""

    check: str | None = None  # The check whose gate was missed, or that regressed.
    metric: str | None = None  # The score that fell, or the cost, tokens or seconds that rose.
    ungraded: bool = False  # The verdict is undecided for its ungraded trials.
    compared: bool = False  # It was found by comparing the run with an earlier one.

    @property
    def is_plain(self) -> bool:
        return not (self.check or self.metric or self.ungraded)

    def grades(self, trial: TrialRecord) -> list[CheckResult]:
        return [grade for grade in trial.grades if grade.check == self.check]

    def merit(self, trial: TrialRecord) -> tuple[float, float]:
        """Return a key that sorts trials from the clearest example of the fault to the furthest from it."""
        grades = self.grades(trial)
        if self.ungraded:
            statuses = [grade.status for grade in grades] or [trial.status]
            return "ungraded" not in statuses, trial.status == "passed"
        if self.check:
            if values := [one.value for one in grades if one.passed is not None and one.value is not None]:
                return all(grade.passed is not False for grade in grades), min(values)
            return (0, 1) if trial.status == "error" else (0.5, 0)
        if self.metric == "score":
            return trial.score is None, trial.score or 0
        if self.metric:
            return 0, -(getattr(trial.trace, self.metric) or 0)
        return trial.status == "passed", 0

    def is_better(self, trial: TrialRecord, worse: TrialRecord) -> bool:
        """Tell whether a trial is known to do better than `worse`. A crash is quick, but it is not better."""
        if self.check:
            is_graded = any(grade.passed is not None for grade in self.grades(trial))
            return (is_graded or trial.status == "passed") and self.merit(trial) > self.merit(worse)
        if self.metric == "score":
            return (trial.score or 0) > (worse.score or 0)
        return trial.status == "passed" and self.merit(trial) > self.merit(worse)


def leads_of(content: RunContent) -> Iterator[tuple[str, Lead]]:
    """Yield the id and the lead of each case that the verdict rests on, the clearest first."""
    summary = content.summary
    if summary.verdict == "passed" or not summary.finished:
        return
    for compared in reversed(content.comparisons):
        if compared.comparison.gate_verdict == summary.verdict:
            yield from leads_in(compared, content.cases)
    if summary.against_baseline and summary.verdict == "failed":
        yield from _drift_leads(summary, summary.against_baseline)
    deciding = [gate for gate in summary.gate_results if gate.verdict == summary.verdict]
    for gate in sorted(deciding, key=lambda gate: gate.within_luck):
        yield from _gate_leads(gate, content.cases)


def leads_in(content: "ComparisonContent", cases: Mapping[int, Tally]) -> Iterator[tuple[str, Lead]]:
    """Yield the leads of a comparison that did not pass, with what is beyond luck first."""
    comparison = content.comparison
    if comparison.gate_verdict == "undecided":
        yield from ((case.id, Lead(compared=True)) for case in getattr(comparison, "stopped_passing", ()))
        yield from ((key, Lead(ungraded=True)) for key in sorted(content.blamed))
    if comparison.gate_verdict != "failed":
        return
    # A case's commonest failure may be an old one, so the check that fell says more than the case does.
    checks = {row.id: row.check for row in reversed(content.check_changes)}
    fallen = [row for row in content.shown_changes if row.direction in ("regressed", "fell")]
    rows = [row for row in (*fallen, *content.check_changes) if row.id in content.blamed]
    for row in sorted(rows, key=lambda row: row.direction != "regressed"):
        yield row.id, Lead(checks.get(row.id), compared=True)
    if comparison.pairwise and comparison.pairwise.change == "worse":
        yield from _pairwise_leads(comparison.pairwise.regressed, cases)
    if comparison.score_change("best_case") == "worse":
        yield from (
            (key, Lead(metric="score", compared=True)) for key in _moved_most(comparison, "score", -1)
        )


def lead_between(before: Tally, after: Tally) -> Lead | None:
    """Return the lead of the check that fell furthest in one case, or None if the case is no worse."""
    old, new = sums_of_tally(before), sums_of_tally(after)
    falls = {
        name: (was.passed / was.trials - now.passed / now.trials, round(was.mean - now.mean, 4))
        for name, now in new.items()
        if (was := old.get(name))
    }
    if falls and max(falls.values()) > (0, 0):
        return Lead(max(falls, key=falls.__getitem__), compared=True)
    table = (before.outcomes.passed, before.outcomes.total), (after.outcomes.passed, after.outcomes.total)
    return Lead(compared=True) if has_fallen(table) else None


def _pairwise_leads(regressed: list[str], cases: Mapping[int, Tally]) -> Iterator[tuple[str, Lead]]:
    """Yield the cases that lost a pairwise judgement. The losses may be beyond luck only in their sum."""
    for tally in sorted(cases.values(), key=lambda tally: tally.case.id not in regressed):
        for name in (tally.case.checks[position] for position in tally.case.pairwise_checks):
            if name in tally.by_check and tally.by_check[name].failed and not tally.case.quarantine:
                yield tally.case.id, Lead(name, compared=True)


def _drift_leads(summary: Summary, comparison: "SnapshotComparison") -> Iterator[tuple[str, Lead]]:
    from nofluke.analysis.gates.baseline import drift_results

    drift = summary.gate.drift
    for metric, result in zip(given(drift), drift_results(drift, comparison), strict=True):
        if result.verdict == "failed":
            yield from (
                (key, Lead(metric=metric, compared=True)) for key in _moved_most(comparison, metric, 1)
            )


def _moved_most(comparison: "SnapshotComparison", metric: str, sign: int) -> list[str]:
    """Return the ids of the cases whose mean moved in the direction of `sign`, the furthest first."""
    moves = {
        new.id: sign * (new.samples[metric].mean - old.samples[metric].mean)
        for old, new in comparison.pairs
        if metric in old.samples and metric in new.samples
    }
    return sorted((key for key, move in moves.items() if move > 1e-6), key=lambda key: -moves[key])


def _gate_leads(gate: GateResult, cases: Mapping[int, Tally]) -> Iterator[tuple[str, Lead]]:
    tallies = [tally for tally in cases.values() if tally.case.id in gate.blamed]
    is_undecided = gate.verdict == "undecided"

    def has_ungraded(tally: Tally) -> bool:
        return is_undecided and tally.by_check.get(gate.check or "", tally.outcomes).ungraded > 0

    def rank(tally: Tally) -> tuple[bool, bool, float]:
        sums = sums_of_tally(tally).get(gate.check) if gate.check else None
        return (
            not has_ungraded(tally),
            tally.state == "ungraded" and not is_undecided,
            sums.mean if sums else 0,
        )

    for tally in sorted(tallies, key=rank):
        check = gate.check if gate.check in tally.case.checks else None
        yield tally.case.id, Lead(check, ungraded=has_ungraded(tally))
