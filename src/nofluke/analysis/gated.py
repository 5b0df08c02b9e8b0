"""Comparisons that set an exit code, and so do not pass on evidence that is known to fall short."""

from functools import cached_property
from typing import Literal

from nofluke.analysis.comparison import Comparison
from nofluke.analysis.sides import CaseFigures, Side
from nofluke.core.data import count
from nofluke.core.results import Verdict
from nofluke.stats.decision import Change
from nofluke.stats.exact import Table, adjusted_fall_ps

# With a trial or two a case, some case of an unchanged agent often goes from all passes to none. Only a
# fall that luck gives less often than this, in any of the cases, holds up the verdict.
_LUCK = 0.1
_FEWEST_COMPARED = 0.25  # Of the earlier run's cases.


class GatedComparison(Comparison):
    """Is undecided in place of passing if a case stopped passing, with too few trials to prove it."""

    @cached_property
    def _outcome(self) -> tuple[Change | Literal["undecided"], Verdict, str]:
        outcome = super()._outcome
        if outcome[1] == "passed" and (doubt := self._doubt()):
            return "undecided", "undecided", doubt
        return outcome

    @cached_property
    def stopped_passing(self) -> list[CaseFigures]:
        """Return the cases that passed every trial before and fail every trial now, if that is unusual."""
        tables: list[Table] = [(case.before, case.whole) for case in self.evidence("kind")]
        dead = [
            row
            for row, ((was, of), (now, trials)) in enumerate(tables)
            if was == of and now == 0 < trials - 1
        ]
        chances = adjusted_fall_ps(tables) if dead else []
        return [self.pairs[row][1] for row in dead if chances[row] <= _LUCK + 1e-9]

    def _doubt(self) -> str | None:
        if not self.stopped_passing:
            return None
        case = min(self.stopped_passing, key=lambda case: case.holdout)
        name = "a held-out case" if case.holdout else f"case {case.id}"
        return (
            f"{name} always passed in {self.before.label} and never does now, but there are too few "
            "trials to rule out luck; use 10 or more on each side"
        )


class RunComparison(GatedComparison):
    """Answers `nofluke compare`, where no other gate covers the cases that were left out."""

    def __init__(self, before: Side, after: Side, *, selected: bool) -> None:
        """`selected` says that the user chose some of the cases for one of the runs."""
        super().__init__(before, after)
        self._selected = selected

    def _doubt(self) -> str | None:
        label = self.before.label
        cases = [case for case in self.before.cases.values() if not case.holdout and case.outcomes.total]
        asked = [case.id for case in cases if case.id in self.after.cases or not self._selected]
        compared = sum(case_id not in self.not_compared for case_id in asked)
        if compared < _FEWEST_COMPARED * len(asked):
            return (
                f"only {compared:,} of the {count(len(asked), 'case')} of {label} could be compared; "
                "run the same cases on both sides, or regrade the older run"
            )
        if _judge_changed(self.before, self.after):
            return f"another judge graded {label}, so a change may be hidden or made up; regrade that run"
        return super()._doubt()


def _judge_changed(before: Side, after: Side) -> bool:
    if not (old := before.judge) or not (new := after.judge):
        return False
    other_version = old["models"] and new["models"] and old["models"] != new["models"]
    return bool(other_version) or old.get("fingerprint") != new.get("fingerprint")
