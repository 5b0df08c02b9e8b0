"""Count a classifier's answers into a confusion matrix, and estimate the metrics of each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from nofluke.checks.classification import class_key, label_of
from nofluke.core.patterns import ERROR, PASSED, UNGRADED, Patterns, trials_with
from nofluke.core.results import Tally
from nofluke.core.secrets import MARK
from nofluke.stats.classification import ClassCounts, Estimate, Metric, estimate, macro_average, share

if TYPE_CHECKING:
    from nofluke.analysis.comparison import SnapshotComparison


@dataclass(slots=True)
class Answers:
    """The trials of one case, or of one class, by what the agent answered."""

    classes: Counter[str] = field(default_factory=Counter)
    unknown: int = 0  # The answer was no class of the suite, or no label was found in it.
    error: int = 0
    ungraded: int = 0

    @property
    def total(self) -> int:
        return self.classes.total() + self.unknown + self.error + self.ungraded

    def add(self, other: "Answers") -> None:
        self.classes.update(other.classes)
        self.unknown += other.unknown
        self.error += other.error
        self.ungraded += other.ungraded


class Classes:
    """The classes of a suite, from a run's `classification`."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.names: list[str] = record["classes"]
        self._ignore_case = record["ignore_case"]
        self._by_key = {class_key(name, self._ignore_case): name for name in self.names}

    def named(self, label: str) -> str | None:
        """Return the class that a label is a spelling of, or None."""
        return self._by_key.get(class_key(label_of(label), self._ignore_case))

    def of_case(self, tally: Tally) -> str:
        assert tally.case.label is not None
        return self.named(tally.case.label[1]) or tally.case.label[1]

    def answers(self, tally: Tally) -> Answers:
        """Return what the agent answered in a case's trials."""
        assert tally.case.label is not None
        position, own, answers = tally.case.label[0], self.of_case(tally), Answers()
        if right := trials_with(tally.patterns, position, PASSED):
            answers.classes[own] = right
        for label, trials in wrong_labels(tally).items():
            if (name := self.named(label)) not in (None, own):
                answers.classes[str(name)] += trials
        answers.error = trials_with(tally.patterns, position, ERROR)
        answers.ungraded = trials_with(tally.patterns, position, UNGRADED)
        answers.unknown = tally.outcomes.total - answers.total
        return answers


def wrong_labels(tally: Tally) -> dict[str, int]:
    """Return the trials in which a case got each wrong label."""
    assert tally.case.label is not None
    details = (tally.details or {}).get(tally.case.label[0], Counter())
    return {detail[0]: trials for detail, trials in details.items() if detail}


@dataclass(slots=True)
class ClassResult:
    """One row of the confusion matrix. The floats are in cases, each of which weighs 1."""

    cases: int = 0
    answers: Answers = field(default_factory=Answers)
    hits: float = 0.0
    false_alarms: float = 0.0
    misses: float = 0.0
    ungraded: float = 0.0  # The part of `misses` that could still be hits.
    redacted: float = 0.0  # The part of `misses` whose label was blanked as a secret, so may be any class.

    @property
    def counts(self) -> ClassCounts:
        return ClassCounts(self.hits, self.false_alarms, self.misses)

    def estimate(self, metric: Metric) -> Estimate | None:
        return estimate(metric, self.counts)


class Confusion:
    """A classifier's results on some cases, each of which has at least one trial."""

    def __init__(self, classes: Classes, tallies: Sequence[Tally]) -> None:
        self.classes, self.tallies = classes, tallies
        rows = {name: ClassResult() for name in classes.names}
        for tally in tallies:
            own, answers, trials = classes.of_case(tally), classes.answers(tally), tally.outcomes.total
            row, right = rows[own], answers.classes[own]
            row.cases += 1
            row.answers.add(answers)
            row.hits += right / trials
            row.misses += (trials - right) / trials
            row.ungraded += answers.ungraded / trials
            row.redacted += sum(n for label, n in wrong_labels(tally).items() if MARK in label) / trials
            for name, given in answers.classes.items():
                if name != own:
                    rows[name].false_alarms += given / trials
        # A class that has no case in this run is listed only if the agent answered it.
        self.rows = {name: row for name, row in rows.items() if row.cases or row.false_alarms}

    @cached_property
    def accuracy(self) -> Estimate:
        rows = self.rows.values()
        accuracy = share(sum(row.hits for row in rows), sum(row.misses for row in rows))
        assert accuracy is not None
        return accuracy

    def macro(self, metric: Metric) -> Estimate:
        """Return a metric's mean over the classes that have cases in this run."""
        return macro_average(metric, [row.counts for row in self.rows.values() if row.cases])

    @property
    def has_equal_trials(self) -> bool:
        return len({tally.outcomes.total for tally in self.tallies}) == 1

    @cached_property
    def unknown_labels(self) -> Counter[str]:
        """Return the trials that gave each label that is no class. Held-out cases' answers are not shown."""
        labels: Counter[str] = Counter()
        for tally in self.tallies:
            if not tally.case.holdout:
                wrong = wrong_labels(tally)
                labels.update({label: n for label, n in wrong.items() if self.classes.named(label) is None})
        return labels

    def recall_changes(self, comparison: "SnapshotComparison") -> dict[str, float]:
        """Return how each class's recall moved, on the cases whose class is the same in both runs."""
        tallies = {tally.case.id: tally for tally in self.tallies}
        changes: dict[str, list[float]] = {}
        for old, new in comparison.pairs:
            if (tally := tallies.get(new.id)) and tally.case.label and old.checks and old.outcomes.total:
                fingerprint = tally.case.check_fingerprints[tally.case.label[0]]
                for at, check in enumerate(new.checks):
                    if check.fingerprint == fingerprint:
                        change = _passed(new.patterns, at) - _passed(old.patterns, at)
                        changes.setdefault(self.classes.of_case(tally), []).append(change)
        return {name: round(fmean(own), 12) + 0.0 for name, own in changes.items()}


def _passed(patterns: Patterns, position: int) -> float:
    return trials_with(patterns, position, PASSED) / sum(patterns.values())
