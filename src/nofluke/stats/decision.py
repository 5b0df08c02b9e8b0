"""Test whether a new run is worse or better than an earlier one.

Three tests share ALPHA, the most often that an unchanged agent is called worse. With `trials: auto` the tests
are repeated as trials arrive. Each repeat is a look, and each test divides its share among its looks, so the
bound holds however allocation.py spends the trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from nofluke.stats.exact import Count, Table, adjusted_fall_ps, fall_p, overall_ps, swapped

ALPHA = 0.05
OVERALL_SHARE = 0.5  # Of ALPHA, for the test that finds a small drop spread over many cases.
CASE_SHARE = 0.3  # For the test that finds one broken case.
SCORE_SHARE = 0.2  # For the tests of graded scores and of single checks.

LOOKS = (2, 3, 5, 8, 12, 20)  # The numbers of trials per case at which `trials: auto` tests.
MOST_TRIALS = LOOKS[-1]
_FIRST_LOOK_TRIALS = 60  # A small suite starts with more trials per case.

# Early looks get little, since a large drop needs little and a small one shows only at the last look.
_EARLY_LOOK_SHARE = 0.05
_CASE_LOOK_SHARES = {8: 0.05, 12: 0.05, 20: 0.5}
_STREAK_SHARE = 0.4  # The rest of a case's share, for an unbroken streak of failures.

# A stored run keeps its verdict, so one that was finished under Method.ORIGINAL keeps these shares.
_ORIGINAL_ROUND_SHARES = (0.3, 0.25, 0.2, 0.25)
_ORIGINAL_CASE_LOOK_SHARES = {2: 0.01, 3: 0.02, 5: 0.12, 8: 0.15, 12: 0.2, 20: 0.5}

Change = Literal["better", "worse", "no_clear_difference"]


class Method(IntEnum):
    """How a run with `trials: auto` is tested. Runs store the number, so its meaning must never change."""

    ORIGINAL = 0  # The stored run names no method: it has had no look yet, or it predates the others.
    SEQUENTIAL = 1
    FIXED = 2  # There was too little to save, so every case gets MOST_TRIALS and the tests of `decide`.


@dataclass(frozen=True)
class Decision:
    """The result of the overall test and of the tests of single cases."""

    p: float  # Of the overall test, two-sided.
    fell: bool  # By the overall test, as is `rose`.
    rose: bool
    regressed: list[int]  # Positions of cases.
    improved: list[int]

    @property
    def change(self) -> Change:
        if self.fell or self.regressed:
            return "worse"
        return "better" if self.rose or self.improved else "no_clear_difference"


class CaseCounts(NamedTuple):
    """One case's passes and trials in the earlier run, and in a new run with `trials: auto`."""

    before: Count
    common: Count  # In the rounds that every case had.
    whole: Count  # With its top-ups.
    fixed: int  # The number of trials that were fixed in advance.


@dataclass(frozen=True)
class Rounds:
    """How many trials every case had at the first look and has now, and the method that tests them."""

    first: int
    now: int
    method: int = Method.ORIGINAL

    @property
    def looks(self) -> tuple[int, ...]:
        return LOOKS[LOOKS.index(self.first) :]

    def overall_threshold(self, alpha: float) -> float:
        """Return the largest p at which the overall test fires at this look."""
        if self.method == Method.ORIGINAL:
            shares = _ORIGINAL_ROUND_SHARES[: len(self.looks)]
            share = shares[self.looks.index(self.now)] / sum(shares)
        elif self.method == Method.FIXED:
            share = 1
        elif self.now < MOST_TRIALS:
            share = _EARLY_LOOK_SHARE
        else:
            share = 1 - _EARLY_LOOK_SHARE * (len(self.looks) - 1)
        return alpha * OVERALL_SHARE * share


def first_rounds(cases: int) -> int:
    """Return the number of trials per case at the first look."""
    return next((look for look in LOOKS if look * cases >= _FIRST_LOOK_TRIALS), MOST_TRIALS)


def decide(tables: Sequence[Table], alpha: float = ALPHA) -> Decision:
    """Test a run whose numbers of trials were fixed in advance."""
    regressed = [i for i, p in enumerate(adjusted_fall_ps(tables)) if p <= alpha * CASE_SHARE]
    improved = [i for i, p in enumerate(adjusted_fall_ps(swapped(tables))) if p <= alpha * CASE_SHARE]
    return decision_from(overall_ps(tables), alpha * OVERALL_SHARE, regressed, improved)


def decide_sequential(cases: Sequence[CaseCounts], rounds: Rounds, alpha: float = ALPHA) -> Decision:
    """Test a run with `trials: auto` at its latest look.

    Top-ups are given to cases that look bad, so they feed only their own case's test.
    """
    tables = [(case.before, case.common) for case in cases]
    if rounds.method == Method.FIXED:
        return decide(tables, alpha)
    each = alpha / len(cases)
    regressed = [i for i, case in enumerate(cases) if has_regressed(case, rounds.method, each)]
    improved = [i for i, case in enumerate(cases) if has_regressed(_mirrored(case), rounds.method, each)]
    return decision_from(overall_ps(tables), rounds.overall_threshold(alpha), regressed, improved)


def decision_from(
    ps: tuple[float, float], threshold: float, regressed: list[int], improved: list[int]
) -> Decision:
    """Make a decision from the overall test's one-sided ps, of a fall and of a rise."""
    fewer, more = ps
    return Decision(min(1.0, 2 * min(ps)), fewer <= threshold, more <= threshold, regressed, improved)


def has_regressed(case: CaseCounts, method: int, alpha: float) -> bool:
    """Test one case of a run with `trials: auto`. `alpha` is the run's, divided by the number of cases.

    A case that has not passed yet may be tested after any number of trials, on one share for them all.
    Each count of passes in the baseline fires at one length of streak, and more passes fire sooner. So
    no sequence of outcomes is counted twice, and the chances add up to no more than that of one test.
    """
    passes, trials = case.whole
    looks = _ORIGINAL_CASE_LOOK_SHARES if method == Method.ORIGINAL else _CASE_LOOK_SHARES
    share = look_share(looks, trials, case.fixed)
    if passes == 0 and method != Method.ORIGINAL:
        share = max(share, _STREAK_SHARE)
    return share > 0 and fall_p((case.before, case.whole)) <= alpha * CASE_SHARE * share


def look_share(shares: Mapping[int, float], trials: int, fixed: int) -> float:
    """Return the share of alpha for a look. A case's first look also gets the shares of those it skipped."""
    if trials == fixed:
        return sum(share for look, share in shares.items() if look <= trials)
    return shares.get(trials, 0)


def _mirrored(case: CaseCounts) -> CaseCounts:
    """Swap passes and failures, so that a rise becomes a fall."""
    before, common, whole = ((trials - passes, trials) for passes, trials in case[:3])
    return CaseCounts(before, common, whole, case.fixed)


def one_broken_case_would_show(tables: Sequence[Table], alpha: float = ALPHA) -> bool:
    """Tell whether `decide` would name a case that passed every trial before, and now fails them all."""
    before = max(trials for (_, trials), _ in tables)
    best = max(range(len(tables)), key=lambda position: tables[position][0][0] + tables[position][1][0])
    broken = (before, before), (0, max(trials for _, (_, trials) in tables))
    return adjusted_fall_ps([broken, *tables[:best], *tables[best + 1 :]])[0] <= alpha * CASE_SHARE
