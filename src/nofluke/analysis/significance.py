"""Apply the tests in stats/ to the cases that two runs have in common.

An ungraded trial might have passed or failed, so a test can be run in three scenarios:

- `as_shown`: ungraded trials did not pass, as in the reports.
- `best_case` for the new run: its ungraded trials passed, and the earlier run's did not.
- `worst_case` for the new run: the other way round.
"""

from dataclasses import replace
from functools import cached_property
from typing import Literal

from nofluke.analysis.check_changes import cells_of
from nofluke.analysis.matching import Pair
from nofluke.analysis.originals import originals_of
from nofluke.analysis.snapshots import CaseStats
from nofluke.core.patterns import UNGRADED
from nofluke.core.results import StatusCounts
from nofluke.stats import allocation, checks, decision, differences, flips, means
from nofluke.stats.checks import Cell, CheckRegression
from nofluke.stats.decision import CaseCounts, Change, Decision, Method, Rounds
from nofluke.stats.exact import Count, Table
from nofluke.stats.flips import Flips
from nofluke.stats.means import Sample

Scenario = Literal["as_shown", "best_case", "worst_case"]

_SMALLEST_SCORE_CHANGE = 0.01


class PairedTests:
    """The significance tests of paired cases, and their power. `rounds` is None without `trials: auto`."""

    def __init__(self, pairs: list[Pair], rounds: Rounds | None, alpha: float) -> None:
        self.pairs, self.rounds, self.alpha = pairs, rounds, alpha
        self.ungraded = sum(old.outcomes.ungraded + new.all_outcomes.ungraded for old, new in pairs)
        self.has_graded_scores = any(old.graded or new.graded for old, new in pairs)
        self._is_sequential = rounds is not None and rounds.method != Method.FIXED
        self.originals = originals_of(pairs)
        # What is left for the tests of whole cases' counts, if their trials are also tested in pairs.
        self._counts_alpha = alpha * flips.UNPAIRED_SHARE if self.originals else alpha
        self._decisions: dict[Scenario, Decision] = {}
        self._regressions: dict[Scenario, list[CheckRegression]] = {}

    def tables(self, scenario: Scenario = "as_shown") -> list[Table]:
        """Return each case's passes and trials in both runs, of the trials that were fixed in advance."""
        best, worst = scenario == "best_case", scenario == "worst_case"
        return [(_count(old.outcomes, worst), _count(new.outcomes, best)) for old, new in self.pairs]

    def counts(self, scenario: Scenario = "as_shown") -> list[CaseCounts]:
        """Return each case's passes and trials, including those that `trials: auto` added."""
        best, cases = scenario == "best_case", []
        for old, new in self.pairs:
            before = _count(old.outcomes, scenario == "worst_case")
            common, whole = _count(new.common or new.outcomes, best), _count(new.all_outcomes, best)
            cases.append(CaseCounts(before, common, whole, new.outcomes.total))
        return cases

    def _common_tables(self, scenario: Scenario = "as_shown") -> list[Table]:
        return [(case.before, case.common) for case in self.counts(scenario)]

    def decision(self, scenario: Scenario = "as_shown") -> Decision:
        """Test the overall pass rate, and each case's."""
        if not self.ungraded:
            scenario = "as_shown"
        if scenario not in self._decisions:
            if self.rounds:
                found = decision.decide_sequential(self.counts(scenario), self.rounds, self._counts_alpha)
            else:
                found = decision.decide(self.tables(scenario), self._counts_alpha)
            if self.originals:
                found = flips.joined(self.flip_decision(scenario), found)
            self._decisions[scenario] = found
        return self._decisions[scenario]

    def flips(self, scenario: Scenario = "as_shown") -> list[Flips]:
        """Return how each case's trials ended beside their originals, in a replayed run."""
        assert self.originals is not None
        best, worst = scenario == "best_case", scenario == "worst_case"
        return self.originals.flips(ungraded_before=worst, ungraded_now=best)

    def flip_decision(self, scenario: Scenario) -> Decision:
        return flips.decide(self.flips(scenario), self.rounds, self.alpha)

    @cached_property
    def cells(self) -> list[Cell]:
        """Return the counts of each check of each case, with all ungraded results as failures."""
        return cells_of(self.pairs, ungraded_pass=False)

    @cached_property
    def best_case_cells(self) -> list[Cell]:
        return cells_of(self.pairs, ungraded_pass=True) if self.ungraded_checks else self.cells

    @cached_property
    def ungraded_checks(self) -> int:
        """Return the number of new trials in which a check was ungraded, even if another one failed."""
        cases = (new.whole_patterns or new.patterns for _, new in self.pairs)
        return sum(trials for case in cases for pattern, trials in case.items() if UNGRADED in pattern)

    @cached_property
    def _tests_checks(self) -> bool:
        # With `trials: auto`, a check may come to differ from its case only after the scores were tested.
        return any(self._is_sequential or cell.common.is_distinct for cell in self.cells)

    @cached_property
    def _shared_alpha(self) -> float:
        """Return the alpha of the test of scores, and of that of checks. If both are run, each gets half."""
        return self.alpha * decision.SCORE_SHARE / (2 if self._tests_checks and self.has_graded_scores else 1)

    def check_regressions(self, scenario: Scenario = "best_case") -> list[CheckRegression]:
        """Return the checks that regressed, across cases or in one."""
        if not self._tests_checks:
            return []
        scenario = "best_case" if scenario == "best_case" or not self.ungraded_checks else "worst_case"
        if scenario not in self._regressions:
            alpha = self._shared_alpha
            if not self._is_sequential:
                tables = self._common_tables(scenario)
                alpha += self._counts_alpha * checks.unused_share(tables, self._counts_alpha)
            cells = self.best_case_cells if scenario == "best_case" else self.cells
            self._regressions[scenario] = checks.regressions(cells, self.rounds, alpha)
        return self._regressions[scenario]

    def score_change(self, scenario: Scenario) -> Change:
        """Test the mean score, unless scores only repeat pass and fail, which the exact tests see better."""
        scored = [(old, new) for old, new in self.pairs if _has_scores(old) and _has_scores(new)]
        if not self.has_graded_scores or not scored:
            return "no_clear_difference"
        best, worst = scenario == "best_case", scenario == "worst_case"
        shift = means.shift([(_scores(old, worst), _scores(new, best)) for old, new in scored])
        if shift.p / 2 > self._shared_alpha or abs(shift.after - shift.before) < _SMALLEST_SCORE_CHANGE:
            return "no_clear_difference"
        return "worse" if shift.after < shift.before else "better"

    def next_trials(self) -> tuple[Rounds, list[int]]:
        """Return the rounds, and each pair's trials, that `trials: auto` wants for its next look."""
        assert self.rounds is not None
        cases = self.counts("worst_case")
        rounds, trials = allocation.next_trials(
            cases, self.rounds, self._counts_alpha, self.cells, self._shared_alpha
        )
        if self.originals is None or rounds.method != Method.SEQUENTIAL:
            return rounds, trials
        this_round, so_far = replace(rounds, now=self.rounds.now), [case.whole[1] for case in cases]
        flipped = self.flips("worst_case")
        if flips.decide(flipped, this_round, self.alpha).change == "worse":
            return this_round, so_far
        if (rounds, trials) == (this_round, so_far) and flips.is_suspicious(flipped, rounds):
            return self._next_round(rounds)
        return rounds, trials

    def next_trials_with_replay(self, live_share: float) -> tuple[Rounds, list[int]]:
        """Return `next_trials`, or else another round if replay makes it cheap.

        `live_share` is the share of model calls so far that were live.
        """
        rounds, trials = self.next_trials()
        assert self.rounds is not None
        is_over = rounds.now == self.rounds.now and trials == [case.whole[1] for case in self.counts()]
        originals = [len(new.followed.originals) if new.followed else 0 for _, new in self.pairs]
        if is_over and flips.is_cheap(rounds, live_share, originals):
            return self._next_round(rounds)
        return rounds, trials

    def _next_round(self, rounds: Rounds) -> tuple[Rounds, list[int]]:
        """Raise every case to the next look, unless the run is already known to be worse."""
        cases = self.counts("worst_case")
        unpaired = decision.decide_sequential(cases, rounds, self._counts_alpha)
        paired = self.originals and flips.decide(self.flips("worst_case"), rounds, self.alpha)
        found = flips.joined(paired, unpaired) if paired else unpaired
        if found.change == "worse" or checks.regressions(self.cells, rounds, self._shared_alpha):
            return rounds, [case.whole[1] for case in cases]
        return allocation.next_round(cases, rounds)

    @cached_property
    def stopped_too_soon(self) -> bool:
        """Tell whether `trials: auto` would have added trials for this comparison.

        It chose its trials by the run's own baseline and checks. A regrade, or another baseline, can make
        other cases look bad.
        """
        if self.rounds is None or self.rounds.method != Method.SEQUENTIAL:
            return False
        return self.next_trials() != (self.rounds, [case.whole[1] for case in self.counts()])

    @property
    def _would_follow_a_drop(self) -> bool:
        return bool(self.rounds and self.rounds.method == Method.SEQUENTIAL and not self.stopped_too_soon)

    @cached_property
    def misses_total_failure(self) -> bool:
        """Tell whether even an agent that failed every trial would not be called worse."""
        if (originals := self.originals) and (
            originals.ended_alike
            or flips.decide(originals.if_all_failed(), self.rounds, self.alpha).change == "worse"
        ):
            return False
        alpha = self._counts_alpha
        if (rounds := self.rounds) is None:
            failing = [(before, (0, trials)) for before, (_, trials) in self.tables()]
            return decision.decide(failing, alpha).change != "worse"
        cases = self.counts()
        if self._would_follow_a_drop:
            rounds = replace(rounds, now=decision.MOST_TRIALS)
            cases = [case._replace(common=(0, max(case.fixed, rounds.now))) for case in cases]
        broken = [allocation.if_broken(case, len(cases), rounds.method, alpha) for case in cases]
        return decision.decide_sequential(broken, rounds, alpha).change != "worse"

    def one_broken_case_would_show(self) -> bool:
        """Tell whether the tests would name a case that passed every trial before, and now fails them all."""
        alpha = self._counts_alpha
        if self.originals and self.originals.ended_alike:  # Then none is broken.
            return True
        if self.rounds is None:
            return decision.one_broken_case_would_show(self.tables(), alpha)
        if self.rounds.method == Method.FIXED:
            return decision.one_broken_case_would_show(self._common_tables(), alpha)
        best = max(self.counts(), key=lambda case: case.before[1])
        perfect = best._replace(before=(best.before[1], best.before[1]))
        broken = allocation.if_broken(perfect, len(self.pairs), self.rounds.method, alpha)
        return decision.has_regressed(broken, self.rounds.method, alpha / len(self.pairs))

    @cached_property
    def detectable_drop(self) -> float | None:
        """Return the smallest drop in the pass rate that these trials would catch 4 times in 5."""
        if not self.pairs:
            return None
        drops = [self._detectable_in_counts()]
        if self.originals and self.originals.cover_every_case:
            drop = flips.detectable_drop(self.flips(), self.rounds, self.alpha)
            drops.append(drop if drop <= self.originals.pass_rate else None)
        return min(filter(None, drops), default=None)

    def _detectable_in_counts(self) -> float | None:
        alpha = self._counts_alpha
        if (rounds := self.rounds) is None:
            return differences.detectable_drop(self.tables(), {0: alpha * decision.OVERALL_SHARE})
        if self._would_follow_a_drop:
            return differences.detectable_drop(self.tables(), allocation.look_thresholds(rounds, alpha))
        return differences.detectable_drop(self._common_tables(), {0: rounds.overall_threshold(alpha)})


def _count(outcomes: StatusCounts, ungraded_pass: bool) -> Count:
    return outcomes.passed + (outcomes.ungraded if ungraded_pass else 0), outcomes.total


def _has_scores(case: CaseStats) -> bool:
    return "score" in case.samples or case.outcomes.ungraded == case.outcomes.total


def _scores(case: CaseStats, ungraded_pass: bool) -> Sample:
    known = case.samples.get("score", Sample(0, 0, 0))
    return known.joined(Sample(case.outcomes.total - known.size, float(ungraded_pass), 0))
