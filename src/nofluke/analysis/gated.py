"""Comparisons that set an exit code, and so do not pass on evidence that is known to fall short."""

from functools import cached_property
from typing import Literal

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.matching import is_other_judge, two_judges
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.fingerprints import same_judge
from nofluke.core.results import Verdict
from nofluke.stats.decision import Change
from nofluke.stats.exact import Table, adjusted_fall_ps

# With a trial or two a case, some case of an unchanged agent often goes from all passes to none. Only a
# fall that luck gives less often than this, in any of the cases, holds up the verdict.
_LUCK = 0.1
_FEWEST_COMPARED = 0.25  # Of the earlier run's cases.


class GatedComparison(SnapshotComparison):
    """Is undecided in place of passing if a case stopped passing, with too few trials to prove it.

    Checks that another judge graded are left out, and then only a failure on the rest is decided.
    """

    _any_judge = False

    @cached_property
    def _outcome(self) -> tuple[Change | Literal["undecided"], Verdict, str]:
        outcome = super()._outcome
        if outcome[1] != "failed" and self.before.finished and self.after.finished and self.matching.judges:
            which = two_judges(*self.matching.judges)
            doubt: str | None = (
                f"another judge graded {self.before.label} ({which}), so its checks were not compared"
            )
            return "undecided", "undecided", f"{doubt}; {self._for_another_judge}"
        if outcome[1] == "passed" and (doubt := self._doubt()):
            return "undecided", "undecided", doubt
        return outcome

    @property
    def _for_another_judge(self) -> str:
        assert self.matching.judges is not None
        if self.before.accept is None:
            return "regrade that run, or save a new baseline"
        # Only a run shows which version of a model answers, so `accept` cannot tell what is stale.
        return f"run `{self.before.accept}{' --all' * same_judge(*self.matching.judges)}`"

    @cached_property
    def stopped_passing(self) -> list[CaseStats]:
        """Return the cases that passed every trial before and fail every trial now, if that is unusual."""
        tables: list[Table] = [(case.before, case.whole) for case in self.evidence("kind")]
        return [self.pairs[row][1] for row in _stopped(tables)]

    def _doubt(self) -> str | None:
        cells = [cell for cell in self.kind_cells if cell.whole.is_distinct]
        stopped = [("", case) for case in self.stopped_passing] or [
            (f"check {cells[row].check[0]} of ", self.pairs[cells[row].case][1])
            for row in _stopped([cell.whole.table for cell in cells])
        ]
        if not stopped:
            return None
        check, case = min(stopped, key=lambda one: one[1].holdout)
        name = "a check of " * bool(check) + "a held-out case" if case.holdout else f"{check}case {case.id}"
        return (
            f"{name} always passed in {self.before.label} and never does now, but there are too few "
            "trials to rule out luck; use 10 or more trials per case"
        )


def _stopped(tables: list[Table]) -> list[int]:
    dead = [
        row for row, ((was, of), (now, trials)) in enumerate(tables) if was == of and now == 0 < trials - 1
    ]
    chances = adjusted_fall_ps(tables) if dead else []
    return [row for row in dead if chances[row] <= _LUCK + 1e-9]


class RunComparison(GatedComparison):
    """Answers `nofluke compare`, where no other gate covers the cases that were left out."""

    _follows_renames = True

    def __init__(self, before: RunSnapshot, after: RunSnapshot, *, selected: bool) -> None:
        """`selected` says that the user chose some of the cases for one of the runs."""
        super().__init__(before, after)
        self._selected = selected

    def _doubt(self) -> str | None:
        label = self.before.label
        cases = [case for case in self.before.cases.values() if not case.holdout and case.outcomes.total]
        found = {*self.after.cases, *self.matching.earlier_ids.values()}
        asked = [
            case.id
            for case in cases
            if (case.id in found or not self._selected) and case.id not in self.matching.quarantined
        ]
        compared = sum(not old.holdout for old, _ in self.pairs)
        if compared < _FEWEST_COMPARED * len(asked):
            return (
                f"only {compared:,} of the {count(len(asked), 'case')} of {label} could be compared; "
                "use the same cases in both runs, or regrade the older run"
            )
        if is_other_judge(self.before.judge, self.after.judge):
            return f"another judge graded {label}, which could hide a change or fake one; regrade that run"
        return super()._doubt()
