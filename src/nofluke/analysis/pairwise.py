"""Test whether a run lost more pairwise judgements than luck explains.

An unchanged agent loses to its own earlier outputs as often as it wins. So a loss is left out when pass
rates are compared, and losses are weighed against wins here.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from nofluke.analysis.ratings import Rating
from nofluke.core.results import CaseRecord
from nofluke.stats.decision import Change
from nofluke.stats.exact import WinLossCount, losing_p

_OVERALL_ALPHA, _CASE_ALPHA = 0.015, 0.01
_WORST_FIRST = ("worse", "undecided", "better", "no_clear_difference")


@dataclass(frozen=True)
class PairwiseResult:
    won: int
    tied: int
    lost: int
    p: float  # Two-sided.
    change: Change | Literal["undecided"]
    regressed: list[str]  # The ids of the cases whose own losses are significant.
    doubt: str  # Why it is undecided, if it is.

    @property
    def tally(self) -> str:
        return f"{self.won:,} won, {self.tied:,} tied, {self.lost:,} lost"


def pairwise_result(
    against: Literal["baseline", "variant"], ratings: list[Rating], cases: Sequence[CaseRecord], among: int
) -> PairwiseResult | None:
    """Return the result of the worst pairwise check, so that wins on one cannot hide losses on another."""
    by_check: dict[int, list[Rating]] = {}
    for rating in ratings:
        case = cases[rating.case]
        # A trial that failed another check counts against the pass rate, and a top-up is no fair sample.
        is_fair = rating.is_comparable and rating.trial < (case.fixed or case.trials) and not case.quarantine
        if is_fair and rating.question.against == against and (rating.outcome or rating.passed is None):
            by_check.setdefault(case.pairwise_checks.index(rating.question.position), []).append(rating)
    results = [_test_check(counted, cases, among * len(by_check)) for counted in by_check.values()]
    return min(results, key=lambda result: (_WORST_FIRST.index(result.change), result.p), default=None)


def _test_check(ratings: list[Rating], cases: Sequence[CaseRecord], among: int) -> PairwiseResult:
    """Test one pairwise check. A judgement that gave no answer never counts towards a change."""
    is_worse, regressed = _loses(_counts(ratings, unknown="won"), among)
    is_better, _ = _loses(_swapped(_counts(ratings, unknown="lost")), among)
    doubt = "" if is_worse else _doubt(ratings, among)
    change: Change | Literal["undecided"] = "better" if is_better else "no_clear_difference"
    if is_worse or doubt:
        change = "worse" if is_worse else "undecided"
    counts = _counts(ratings, unknown="tied")
    p = min(1.0, 2 * min(_overall_p(counts), _overall_p(_swapped(counts))))
    ids = [cases[position].id for position in regressed if not cases[position].holdout]
    outcomes = Counter(rating.outcome for rating in ratings)
    return PairwiseResult(outcomes["won"], outcomes["tied"], outcomes["lost"], p, change, ids, doubt)


def _doubt(ratings: list[Rating], among: int) -> str:
    """Say why a worse agent might have got this result too, if it might."""
    if _loses(_counts(ratings, unknown="lost"), among)[0]:
        return "pairwise judgements that gave no answer could change whether this is worse"
    if (bias := position_bias(ratings)) and bias.is_total:
        return "the judge picks from a pair by position and not by content, so it cannot detect a loss"
    outcomes = Counter(rating.outcome for rating in ratings)
    all_lost = _counts([rating._replace(outcome="lost") for rating in ratings], unknown="lost")
    if outcomes["lost"] > outcomes["won"] and not _loses(all_lost, among)[0]:
        return "there are too few pairwise judgements for losses to show"
    return ""


def _counts(ratings: list[Rating], *, unknown: str) -> dict[int, list[WinLossCount]]:
    """Count the wins and losses against each reference output, by case. No answer counts as `unknown`."""
    met: dict[tuple[int, int], Counter[str]] = {}
    for rating in ratings:
        met.setdefault((rating.case, rating.reference), Counter())[rating.outcome or unknown] += 1
    by_case: dict[int, list[WinLossCount]] = {}
    for (position, _), outcomes in met.items():
        by_case.setdefault(position, []).append((outcomes["won"], outcomes["lost"]))
    return by_case


def _swapped(by_case: dict[int, list[WinLossCount]]) -> dict[int, list[WinLossCount]]:
    return {position: [(lost, won) for won, lost in counts] for position, counts in by_case.items()}


def _overall_p(by_case: dict[int, list[WinLossCount]]) -> float:
    return losing_p(list(chain.from_iterable(by_case.values())))


def _loses(by_case: dict[int, list[WinLossCount]], among: int) -> tuple[bool, list[int]]:
    """Tell whether the losses are significant, overall or in single cases, and return those cases."""
    alpha = _CASE_ALPHA / among / len(by_case)
    cases = [position for position, counts in by_case.items() if losing_p(counts) <= alpha]
    return bool(cases) or _overall_p(by_case) <= _OVERALL_ALPHA / among, cases


@dataclass(frozen=True)
class PositionBias:
    """How a judge answered the pairs that it was shown in both orders."""

    pairs: int
    consistent: int  # It gave the same verdict in both orders.
    first: int  # It took whichever came first, both times.
    second: int

    @property
    def consistency(self) -> float:
        return self.consistent / self.pairs

    @property
    def is_total(self) -> bool:
        """Tell whether position decided nearly every pair. Good judges too use it for similar outputs."""
        return self.pairs >= 10 and self.first + self.second >= 0.95 * self.pairs

    @property
    def warning(self) -> str | None:
        most, place = max((self.first, "first"), (self.second, "second"))
        if most < 3 or most * 3 < self.pairs:
            return None
        return (
            f"position bias: in {most:,} of {self.pairs:,} pairs the judge took whichever came {place}. "
            "Those count as ties, so it may be missing real losses"
        )


def position_bias(ratings: Sequence[Rating]) -> PositionBias | None:
    pairs = Counter(rating.winners for rating in ratings if len(rating.winners) == 2)
    consistent = pairs["A", "B"] + pairs["B", "A"] + pairs["tie", "tie"]
    return PositionBias(pairs.total(), consistent, pairs["A", "A"], pairs["B", "B"]) if pairs else None
