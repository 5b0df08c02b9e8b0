"""Gates that hold a class's precision, recall or F1 to a fixed threshold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from nofluke.analysis.classes import Confusion
from nofluke.analysis.formatting import percent
from nofluke.analysis.gates import GateResult
from nofluke.core.data import count
from nofluke.core.gate import Gate
from nofluke.core.results import StatusCounts, Tallies
from nofluke.stats.classification import CLASS_METRICS, ClassCounts, Metric, estimate


class ClassGates:
    """The thresholds of `gate.classes`, applied to the cases that are not quarantined."""

    def __init__(self, gate: Gate, confusion: Confusion, tallies: Tallies) -> None:
        """`confusion` counts the trials that were fixed in advance."""
        self._confidence, self._fixed, self._tallies = gate.confidence, confusion, tallies
        self._classes = classes = confusion.classes
        self._thresholds = [
            (classes.named(name) or name, metric, threshold)
            for name, thresholds in gate.classes.items()
            for metric in CLASS_METRICS
            if (threshold := getattr(thresholds, metric)) is not None
        ]
        self._ran = {name for name, row in confusion.rows.items() if row.cases}
        self._skipped = {classes.of_case(tally) for tally in tallies.whole if tally.case.skipped}

    @cached_property
    def _whole(self) -> Confusion:
        return Confusion(self._classes, [tally for tally in self._tallies.whole if tally.outcomes.total])

    @property
    def _check(self) -> str | None:
        """Return the name of the check that reads the agent's label."""
        cases = (tally.case for tally in self._tallies.whole)
        return next((case.checks[case.label[0]] for case in cases if case.label), None)

    @property
    def _not_run(self) -> list[str]:
        return list(dict.fromkeys(name for name, *_ in self._thresholds if name not in self._ran))

    @property
    def unused(self) -> list[str]:
        """Name the classes that have a threshold, but no case that ran."""
        return [f"class {name}" for name in self._not_run]

    def results(self) -> Iterator[GateResult]:
        for name, metric, threshold in self._thresholds:
            if name in self._ran:
                # Top-ups would bias a rate, but a threshold of 1 allows no mistake in any trial.
                confusion = self._whole if threshold == 1 else self._fixed
                result = self._apply(confusion, name, metric, threshold)
                if result.verdict != "passed":
                    result = replace(result, blamed=_blamed(confusion, name, metric), check=self._check)
                yield result
        for name in self._not_run:
            if name in self._skipped:
                why = f"the class {name} has a threshold, but `when` skipped all its cases"
                yield GateResult(
                    "undecided", f"{why}; fix the cases that they wait for, or remove the threshold"
                )

    def uncovered(self) -> dict[str, StatusCounts]:
        """Return, by case id, the outcomes that are left if each mistake that a threshold counts is a pass.

        A trial that has the right label and fails another check is never excused.
        """
        applied = [(name, metric) for name, metric, _ in self._thresholds if name in self._ran]
        misses = {name for name, metric in applied if metric != "precision"}
        false_alarms = {name for name, metric in applied if metric != "recall"}
        left = {}
        for tally in self._tallies.whole:
            own, answers, outcomes = (
                self._classes.of_case(tally),
                self._classes.answers(tally),
                tally.outcomes,
            )
            others = {name: trials for name, trials in answers.classes.items() if name != own}
            if own in misses:
                # A trial whose label is ungraded may have failed another check.
                ungraded = min(answers.ungraded, outcomes.ungraded)
                excused = StatusCounts(0, sum(others.values()) + answers.unknown, answers.error, ungraded)
            else:
                excused = StatusCounts(failed=sum(others[name] for name in false_alarms & others.keys()))
            if excused.total:
                left[tally.case.id] = StatusCounts(
                    outcomes.passed + excused.total,
                    outcomes.failed - excused.failed,
                    outcomes.error - excused.error,
                    outcomes.ungraded - excused.ungraded,
                )
        return left

    def _apply(self, confusion: Confusion, name: str, metric: Metric, threshold: float) -> GateResult:
        """Test the best and the worst that unseen answers could be. It is undecided if they disagree."""
        row, label = confusion.rows[name], f"the {metric.replace('f1', 'F1')} of class {name}"
        result = _test(label, metric, row.counts, threshold, self._confidence)
        others = [other for other in confusion.rows.values() if other is not row and metric != "recall"]
        ungraded = sum(one.answers.ungraded for one in (row, *others))
        unseen = sum(other.ungraded + other.redacted for other in others)
        if not ungraded and not unseen:
            return result
        best = ClassCounts(row.hits + row.ungraded, row.false_alarms, max(0.0, row.misses - row.ungraded))
        worst = row.counts._replace(false_alarms=row.false_alarms + unseen)
        extremes = (_test(label, metric, counts, threshold, self._confidence) for counts in (best, worst))
        if all(extreme.verdict == result.verdict for extreme in extremes):
            return result
        question = f"{label} reaches its threshold of {percent(threshold)}"
        cause = count(ungraded, "ungraded trial") if ungraded else "labels that were redacted as secrets"
        return GateResult("undecided", f"{cause} could change whether {question}")


def _test(
    label: str, metric: Metric, counts: ClassCounts, threshold: float, confidence: float | None
) -> GateResult:
    target = f"the threshold of {percent(threshold)}"
    if (found := estimate(metric, counts, confidence or 0.95)) is None:
        return GateResult(
            "failed", f"{label} is undefined, as the agent never answered it, so it misses {target}"
        )
    fact, (low, high) = f"{label} is {percent(found.value, [threshold])}", found.interval
    if confidence is not None and 0 < threshold < 1:
        bounds = f"{percent(low, [threshold])} to {percent(high, [threshold])}"
        fact += f" ({bounds} at {percent(confidence)} confidence)"
        if low < threshold <= high:
            return GateResult(
                "undecided", f"{fact}, so more cases are needed to tell whether it meets {target}"
            )
    if found.value >= threshold:
        return GateResult("passed", f"{fact}, which meets {target}")
    return GateResult("failed", f"{fact}, below {target}")


def _blamed(confusion: Confusion, name: str, metric: Metric) -> frozenset[str]:
    """Return the ids of the cases whose answers lowered a metric."""
    ids = set()
    for tally in confusion.tallies:
        given = confusion.classes.answers(tally).classes[name]
        if confusion.classes.of_case(tally) != name:
            counts_against = given > 0 and metric != "recall"
        else:
            counts_against = given < tally.outcomes.total and (metric != "precision" or not given)
        if counts_against:
            ids.add(tally.case.id)
    return frozenset(ids)
