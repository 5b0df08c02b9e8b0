"""The data behind a case's page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from nofluke.core.fingerprints import same_content
from nofluke.core.results import StatusCounts, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import Trace
from nofluke.reports.pages.alignment import Alignment
from nofluke.reports.pages.leads import Lead, lead_between
from nofluke.reports.pages.runs import RunView
from nofluke.reports.pages.steps import TraceStep, shared_actions, steps_of
from nofluke.stats.exact import has_fallen

_ORDER = ("failed", "error", "ungraded", "passed")
_CANDIDATES = 10  # Better trials among which the closest is sought.


class TrialView(NamedTuple):
    """A trial, and the run that it is from. One that a baseline kept has no run with pages."""

    view: RunView | None
    record: TrialRecord
    steps: list[TraceStep]

    @classmethod
    def of(cls, view: RunView | None, record: TrialRecord) -> "TrialView":
        return cls(view, record, steps_of(record.trace, answered=bool(record.grades)))


@dataclass
class Contrast:
    """A trial that shows what went wrong and one that does not, to be shown next to each other."""

    worse: TrialView
    better: TrialView
    lead: Lead
    source: str = ""  # The name of the run or baseline that the better trial is from, if it is another.
    only_outputs: bool = False  # The baseline kept no trace.

    def disputed(self, record: TrialRecord) -> list[CheckResult]:
        """Return either trial's grades for the checks that the worse one failed or scored lower on."""
        values = {grade.check: grade.value or 0 for grade in self.better.record.grades}
        names = {
            grade.check
            for grade in self.worse.record.grades
            if grade.passed is False or (grade.passed and (grade.value or 0) < values.get(grade.check, 0))
        }
        grades = [grade for grade in record.grades if grade.check in names]
        if record is self.worse.record:  # Checks may share a name.
            grades = [grade for grade in grades if not (grade.passed and grade.value == 1)]
        return sorted(grades, key=lambda grade: grade.check != self.lead.check)

    @cached_property
    def alignment(self) -> Alignment:
        worse, better = self.worse.record, self.better.record
        left = [step for step in self.worse.steps if step.kind == "output" or not self.only_outputs]
        is_clear_cut = worse.status != "passed" and better.status == "passed"
        sides = ("failing", "passing") if is_clear_cut else ("worse", "better")
        return Alignment(left, self.better.steps, [grade.reason for grade in self.disputed(worse)], sides)


class CaseView:
    def __init__(self, view: RunView, position: int) -> None:
        self.view, self.position = view, position
        self.tally = view.summary.tallies[position]
        self.case = self.tally.case
        self.key = f"{view.key}-c{position}"
        self.statuses = view.statuses[position]

    @cached_property
    def order(self) -> list[int]:
        """Return the indexes of its trials, worst first. One that shows the case's lead comes before all."""
        first = None if self.lead.is_plain else self._example
        return sorted(self.statuses, key=lambda index: (index != first, _ORDER.index(self.statuses[index])))

    def trial(self, index: int) -> TrialView:
        return TrialView.of(self.view, self._record(index))

    def _record(self, index: int) -> TrialRecord:
        record = self.view.result.trial(self.position, index)
        assert record is not None
        return record

    @cached_property
    def reference(self) -> "CaseView | None":
        """Return the same case in the run that this one is compared with."""
        view = self.view.reference
        if view is None or (position := view.positions.get(self.case.id)) is None:
            return None
        other = CaseView(view, position)
        return other if same_content(other.case.fingerprints, self.case.fingerprints) else None

    @cached_property
    def lead(self) -> Lead:
        """Return what the page is about: the gate that the case missed, or else how it got worse."""
        of_verdict = self.view.leads.get(self.case.id)
        # Under `nofluke compare`, the reader came for the change and not for this run's own verdict.
        is_own_comparison = self.view.summary.against_first is not None
        lead = (of_verdict or self._fall) if is_own_comparison else (self._fall or of_verdict)
        lead = lead or Lead()
        outcomes = self.tally.by_check.get(lead.check or "")
        if outcomes and outcomes.error > outcomes.failed:  # An error counts against every check.
            return lead._replace(check=None)
        return lead

    @cached_property
    def _fall(self) -> Lead | None:
        """Return how the case got worse since the reference run, if it did."""
        return lead_between(self.reference.tally, self.tally) if self.reference else None

    @cached_property
    def _example(self) -> int | None:
        """Return the index of the trial that best shows the lead, or else the commonest failure."""
        if not self.lead.is_plain:
            return min(self.statuses, key=lambda index: self.lead.merit(self._record(index)), default=None)
        causes = [cause for (status, _), cause in self.tally.causes.items() if status != "ungraded"]
        return max(causes, key=lambda cause: cause.trials).example if causes else None

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Pair its example with an earlier trial if the case got worse, and otherwise with one of its own."""
        if self._example is None or self.lead.ungraded:
            return []
        worse = self.trial(self._example)
        own = self._contrast(worse, self.view, self._records())
        if own and not self.got_worse:
            return [own]
        earlier = next(filter(None, self._earlier_contrasts(worse)), None)
        if earlier and not earlier.only_outputs:
            return [earlier]
        return [contrast for contrast in (earlier, own) if contrast]

    @property
    def got_worse(self) -> bool:
        return self.lead.compared or self._fall is not None or self._fell_since_baseline

    @property
    def lacks_earlier(self) -> bool:
        """Tell whether the case fell since its baseline, which has nothing to show for it."""
        has_earlier = any(contrast.source for contrast in self.contrasts)
        return (
            self._fell_since_baseline
            and self._example is not None
            and not (has_earlier or self.lead.ungraded)
        )

    def troubles(self, record: TrialRecord) -> list[CheckResult]:
        """Return the grades that go above a trial's trace, with those of the case's lead first."""
        low = [grade for grade in self.lead.grades(record) if grade.value != 1]
        return low + [one for one in record.grades if one.status in ("failed", "ungraded") and one not in low]

    @cached_property
    def before(self) -> StatusCounts | None:
        """Return its outcomes in the baseline, or at the git ref that the run is compared with."""
        old = self.view.kept_from and self.view.kept_from.cases.get(self.case.id)
        return old.outcomes if old and same_content(old.fingerprints, self.case.fingerprints) else None

    @property
    def _fell_since_baseline(self) -> bool:
        old, new = self.before, self.tally.outcomes
        return old is not None and has_fallen(((old.passed, old.total), (new.passed, new.total)))

    def _earlier_contrasts(self, worse: TrialView) -> Iterator[Contrast | None]:
        """Try the reference run and the baseline, first the one that the case fell from."""
        sources = [self._against_reference(worse), self._against_kept(worse, self)]
        is_reference_first = self._fall is not None or not self._fell_since_baseline
        for source in sources if is_reference_first else reversed(sources):
            yield from source

    def _against_reference(self, worse: TrialView) -> Iterator[Contrast | None]:
        if (reference := self.reference) is None:
            return
        if reference.statuses:
            yield self._contrast(worse, reference.view, reference._records(), reference.view.label)
        else:  # It is a baseline file.
            yield from self._against_kept(worse, reference)

    def _against_kept(self, worse: TrialView, owner: "CaseView") -> Iterator[Contrast | None]:
        if (kept := owner.view.result.kept()) is None:
            return
        label = owner.view.kept_from.label if owner.view.kept_from else owner.view.label
        yield self._contrast(worse, None, kept.trials(owner.case), label)
        for output in kept.outputs(owner.case)[:1]:
            record = TrialRecord(self.position, 0, 0, "passed", None, "", [], Trace(output))
            saved = TrialView(None, record, steps_of(record.trace))
            yield Contrast(worse, saved, self.lead, label, only_outputs=True)

    def _records(self) -> Iterator[TrialRecord]:
        """Yield its trials, those that passed first."""
        return map(self._record, sorted(self.statuses, key=lambda index: self.statuses[index] != "passed"))

    def _contrast(
        self, worse: TrialView, view: RunView | None, records: Iterable[TrialRecord], source: str = ""
    ) -> Contrast | None:
        """Pair a trial with the most similar of the better ones among `records`."""
        lead = self.lead

        def likeness(one: TrialView) -> tuple[float, bool, bool, int]:
            merit, is_same_input = lead.merit(one.record)[0], one.record.variation == worse.record.variation
            return merit, one.record.status == "passed", is_same_input, shared_actions(worse.steps, one.steps)

        better = islice((record for record in records if lead.is_better(record, worse.record)), _CANDIDATES)
        candidates = sorted(better, key=lead.merit, reverse=True)
        closest = max((TrialView.of(view, record) for record in candidates), key=likeness, default=None)
        if closest is None or not (worse.steps or closest.steps):
            return None
        return Contrast(worse, closest, lead, source)
