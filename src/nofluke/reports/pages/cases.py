"""The data behind a case's page."""

from functools import cached_property
from typing import NamedTuple

from nofluke.analysis.snapshots import difference_between
from nofluke.core.results import TrialRecord
from nofluke.core.score import CheckResult
from nofluke.reports.pages.runs import RunView
from nofluke.reports.pages.steps import Divergence, TraceStep, divergence, shared_calls, steps_of

_ORDER = ("failed", "error", "ungraded", "passed")
_CANDIDATES = 10  # Passing trials among which the closest is sought.


class TrialView(NamedTuple):
    """A trial, and the run that it is from."""

    view: RunView
    record: TrialRecord
    steps: list[TraceStep]


class Contrast(NamedTuple):
    """A failing and a passing trial, to be shown next to each other."""

    failing: TrialView
    passing: TrialView
    divergence: Divergence | None

    def disputed(self, record: TrialRecord) -> list[CheckResult]:
        """Return either trial's grades for the checks that the failing trial failed."""
        failed = {grade.check for grade in self.failing.record.grades if grade.passed is False}
        return [grade for grade in record.grades if grade.check in failed]


class CaseView:
    def __init__(self, view: RunView, position: int) -> None:
        self.view, self.position = view, position
        self.tally = view.summary.tallies[position]
        self.case = self.tally.case
        self.key = f"{view.key}-c{position}"
        self.statuses = view.statuses[position]

    @cached_property
    def order(self) -> list[int]:
        """Return the indexes of its trials, worst first."""
        return sorted(self.statuses, key=lambda index: _ORDER.index(self.statuses[index]))

    def trial(self, index: int) -> TrialView:
        record = self.view.result.trial(self.position, index)
        assert record is not None
        return TrialView(self.view, record, steps_of(record.trace, answered=bool(record.grades)))

    @cached_property
    def reference(self) -> "CaseView | None":
        """Return the same case in the run that this one is compared with."""
        view = self.view.reference
        if view is None or (position := view.positions.get(self.case.id)) is None:
            return None
        other = CaseView(view, position)
        return None if difference_between(other.case.fingerprints, self.case.fingerprints) else other

    @cached_property
    def contrast(self) -> Contrast | None:
        """Pair its commonest failure with the most similar pass, from the reference run if need be."""
        causes = [cause for (status, _), cause in self.tally.causes.items() if status != "ungraded"]
        source = self if self.tally.outcomes.passed else self.reference
        if not causes or source is None:
            return None
        failing = self.trial(max(causes, key=lambda cause: cause.trials).example)
        indexes = [index for index, status in source.statuses.items() if status == "passed"]

        def likeness(one: TrialView) -> tuple[bool, int]:
            return one.record.variation == failing.record.variation, shared_calls(failing.steps, one.steps)

        passing = max(map(source.trial, indexes[:_CANDIDATES]), key=likeness, default=None)
        if passing is None or not (failing.steps or passing.steps):
            return None
        return Contrast(failing, passing, divergence(failing.steps, passing.steps))
