"""Compare two runs whose trials were made side by side, such as a commit's and today's.

With `trials: auto` both runs grow together, so each test takes as many trials from one as from the other.
"""

from dataclasses import replace
from functools import cached_property

from nofluke.analysis.check_changes import cells_of
from nofluke.analysis.comparison import Conclusion, undecided
from nofluke.analysis.gated import GatedComparison
from nofluke.analysis.matching import Pair
from nofluke.analysis.significance import PairedTests, Scenario
from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.data import clip
from nofluke.core.results import StatusCounts
from nofluke.stats import decision, interleaving
from nofluke.stats.checks import Cell
from nofluke.stats.decision import CaseCounts, Decision, Rounds
from nofluke.stats.exact import Count, overall_ps

_MORE_ERRORS_P = 0.025


class InterleavedComparison(GatedComparison):
    """A gated comparison in which an earlier side that does not work proves nothing about the later one."""

    def __init__(self, before: RunSnapshot, after: RunSnapshot, *, among: int = 1) -> None:
        super().__init__(before, after, among=among)
        self._common = PairedTests([_with_rounds(pair) for pair in self.pairs], self.rounds, self.alpha)
        self._whole = PairedTests([_with_top_ups(pair) for pair in self.pairs], self.rounds, self.alpha)
        self.ungraded = self._whole.ungraded

    def counts(self, scenario: Scenario = "as_shown") -> list[CaseCounts]:
        return self._whole.counts(scenario)

    def decision(self, scenario: Scenario = "as_shown") -> Decision:
        """Test the overall rate on the rounds that every case had, and each case on all of its trials."""
        by_case = self._whole.decision(scenario)
        return replace(
            self._common.decision(scenario), regressed=by_case.regressed, improved=by_case.improved
        )

    @cached_property
    def cells(self) -> list[Cell]:
        return self._cells(ungraded_pass=False)

    @cached_property
    def best_case_cells(self) -> list[Cell]:
        return self._cells(ungraded_pass=True) if self.ungraded_checks else self.cells

    def _cells(self, *, ungraded_pass: bool) -> list[Cell]:
        views = (cells_of(tests.pairs, ungraded_pass=ungraded_pass) for tests in (self._common, self._whole))
        return [whole._replace(common=common.common) for common, whole in zip(*views, strict=True)]

    def next_trials(self) -> tuple[Rounds, list[int]]:
        assert self.rounds is not None
        is_settled = self.decision("worst_case").change == "worse" or bool(self.check_regressions())
        return interleaving.next_trials(
            self.counts("worst_case"),
            [(case.before, case.common) for case in self._common.counts("worst_case")],
            self.cells,
            self.rounds,
            self.alpha,
            is_settled=is_settled,
        )

    def _conclude(self) -> Conclusion:
        conclusion = super()._conclude()
        if conclusion.gate_verdict == "failed" or self._why_incomparable():
            return conclusion
        return undecided(why) if (why := self._why_before_is_no_measure()) else conclusion

    def _why_before_is_no_measure(self) -> str | None:
        before = sum((old.all_outcomes for old, _ in self.pairs), StatusCounts())
        after = sum((new.all_outcomes for _, new in self.pairs), StatusCounts())
        agent = f"the agent at {self.before.label}"
        if not before.passed and not before.failed:
            return f"{agent} got no graded answer, so nothing was compared{self._example_error()}"
        if after.passed == after.total:
            return None
        if not before.passed:
            return f"{agent} passed no trial, so no failure of today's could show as worse"
        if self._errors_could_hide_a_fall():
            errors = f"{before.error:,} of {before.total:,} trials"
            return f"{agent} ended in an error in {errors}, which could hide a fall{self._example_error()}"
        return None

    def _errors_could_hide_a_fall(self) -> bool:
        """Tell whether the earlier side had clearly more errors, and would be the better one without them."""
        outcomes = [(old.all_outcomes, new.all_outcomes) for old, new in self.pairs]
        errors = [((old.error, old.total), (new.error, new.total)) for old, new in outcomes]
        if overall_ps(errors)[0] > _MORE_ERRORS_P:
            return False
        tables = [(_with_errors_as_passes(old), (new.passed, new.total)) for old, new in outcomes]
        return decision.decide(tables, self.alpha).change == "worse"

    def _example_error(self) -> str:
        worst = max((old for old, _ in self.pairs), key=lambda old: old.all_outcomes.error)
        if worst.failure:
            return f" ({clip(worst.failure['reason'], 200)})"
        return f"; see `nofluke show {self.before.run}`"


def _with_errors_as_passes(outcomes: StatusCounts) -> Count:
    return outcomes.passed + outcomes.error, outcomes.total


def _with_rounds(pair: Pair) -> Pair:
    old, new = pair
    return replace(
        old, outcomes=old.common or old.outcomes, patterns=old.common_patterns or old.patterns
    ), new


def _with_top_ups(pair: Pair) -> Pair:
    old, new = pair
    return replace(old, outcomes=old.all_outcomes, patterns=old.whole_patterns or old.patterns), new
