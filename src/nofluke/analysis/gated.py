"""Comparisons that set an exit code. They are undecided where a pass would rest on too little evidence."""

from functools import cached_property

from nofluke.analysis.comparison import Conclusion, SnapshotComparison, undecided
from nofluke.analysis.matching import is_other_judge, two_judges
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.fingerprints import same_judge
from nofluke.stats.exact import Table, adjusted_fall_ps
from nofluke.stats.flips import total

# With a trial or two per case, some case of an unchanged agent often goes from all passes to none. Such a
# case holds up the verdict only if its adjusted p is at most this.
_STOPPED_P = 0.1
# Flaky tools alone give so many falls with no rise in at most one replayed run in twenty.
_FALLS_ON_SAME_REPLIES = 3
_FEWEST_COMPARED = 0.25  # A share of the earlier run's cases.


class GatedComparison(SnapshotComparison):
    """A comparison that does not pass if a case stopped passing, even with too few trials to prove it.

    Checks that another judge graded are left out. The comparison can then fail on the rest, but not pass.
    """

    _any_judge = False

    def _conclude(self) -> Conclusion:
        conclusion, judges = super()._conclude(), self.matching.judges
        if judges and conclusion.gate_verdict != "failed" and self.before.finished and self.after.finished:
            fix = "regrade that run, or save a new baseline"
            if accept := self.before.accept:
                # Only a run shows which version of a model answers, so `accept` cannot tell what is stale.
                fix = f"run `{accept} --all`" if same_judge(*judges) else f"run `{accept}`"
            why = f"another judge graded {self.before.label} ({two_judges(*judges)})"
            return undecided(f"{why}, so its checks were not compared; {fix}")
        if conclusion.gate_verdict == "passed" and (doubt := self._doubt()):
            return undecided(doubt)
        return conclusion

    @cached_property
    def stopped_passing(self) -> list[CaseStats]:
        """Return the cases that passed every trial before and fail every trial now, if that is unusual."""
        tables = [(case.before, case.whole) for case in self.counts("best_case")]
        return [self.pairs[row][1] for row in _stopped(tables)]

    def _doubt(self) -> str | None:
        """Return a reason not to pass, although no test found a regression."""
        return self._stopped_case() or self.falls_on_same_replies()

    def falls_on_same_replies(self) -> str | None:
        """Describe the trials that fell with no live call, if there are too many to pass over."""
        if not self.originals:
            return None
        flips = total(self.originals.flips_on_same_replies())
        if flips.rose or flips.fell < _FALLS_ON_SAME_REPLIES:
            return None
        return (
            f"{flips.fell} trials that passed in {self.before.label} now fail on the same model replies, so "
            "your code or tools changed them; if the tools are only flaky, more trials will show it"
        )

    def _stopped_case(self) -> str | None:
        if self.stopped_passing:
            case = min(self.stopped_passing, key=lambda case: case.holdout)
            name = "a held-out case" if case.holdout else f"case {case.id}"
        else:
            cells = [cell for cell in self.best_case_cells if cell.whole.is_distinct]
            stopped = [cells[row] for row in _stopped([cell.whole.table for cell in cells])]
            if not stopped:
                return None
            cell = min(stopped, key=lambda cell: self.pairs[cell.case][1].holdout)
            case, check = self.pairs[cell.case][1], cell.check[0]
            name = "a check of a held-out case" if case.holdout else f"check {check} of case {case.id}"
        return (
            f"{name} always passed in {self.before.label} and never does now, but there are too few "
            "trials to rule out luck; use 10 or more trials per case"
        )


def _stopped(tables: list[Table]) -> list[int]:
    """Return the positions of the tables that went from all passes to none, in two trials or more."""
    rows = [row for row, ((was, m), (now, n)) in enumerate(tables) if was == m and now == 0 and n > 1]
    ps = adjusted_fall_ps(tables) if rows else []
    return [row for row in rows if ps[row] <= _STOPPED_P + 1e-9]


class RunComparison(GatedComparison):
    """The comparison of `nofluke compare`, where no other gate covers the cases that were left out."""

    _follows_renames = True

    def __init__(
        self, before: RunSnapshot, after: RunSnapshot, *, selected: bool, every_case: bool = False
    ) -> None:
        """`selected` says that the user chose some of the cases for one of the runs.

        With `every_case`, it does not pass if a case was lost, or if one fails where nothing was compared.
        """
        super().__init__(before, after)
        self._selected, self._every_case = selected, every_case
        self.file_warnings: list[str] = []  # From reading the runs.

    @property
    def warnings(self) -> list[str]:
        return [*self.file_warnings, *super().warnings]

    def _doubt(self) -> str | None:
        label = self.before.label
        wanted = {case.id for case in self.before.cases.values() if not case.holdout and case.outcomes.total}
        wanted -= self.matching.quarantined
        if self._selected:
            wanted &= {*self.after.cases, *self.matching.earlier_ids.values()}
        compared = sum(not old.holdout for old, _ in self.pairs)
        if compared < _FEWEST_COMPARED * len(wanted):
            return (
                f"only {compared:,} of the {count(len(wanted), 'case')} of {label} could be compared; "
                "use the same cases in both runs, or regrade the older run"
            )
        if self._every_case and (gap := self._gap(wanted)):
            return f"{gap}; if that is intended, compare with a newer run"
        if is_other_judge(self.before.judge, self.after.judge):
            return f"another judge graded {label}, which could hide a change or fake one; regrade that run"
        return super()._doubt()

    def _gap(self, wanted: set[str]) -> str | None:
        """Describe the cases that this run has lost, or else those with failures that were not compared."""
        label = self.before.label
        if lost := sorted(wanted - {*self.after.cases, *self.matching.earlier_ids.values()}):
            return f"{self.after.label} lacks {count(len(lost), 'case')} of {label}, such as {lost[0]}"
        compared = {new.id: new.outcomes.passed for _, new in self.pairs}
        failing = [
            case.id
            for case in self.after.cases.values()
            if case.outcomes.passed < compared.get(case.id, case.outcomes.total)
            and not (case.holdout or case.quarantine)
        ]
        if failing:
            cases = f"{count(len(failing), 'case')}, such as {failing[0]}"
            return f"what is new or edited since {label} did not always pass in {cases}"
        return None
