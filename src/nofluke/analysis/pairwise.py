"""Pairwise judgements, added up.

An unchanged agent loses to its own earlier outputs as often as it wins. So a loss is left out when
pass rates are compared, and losses are weighed against wins here.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nofluke.analysis.ratings import Rating
from nofluke.core.results import CaseRecord
from nofluke.stats.pairwise import WinLossCount, losing_p

_OVERALL_ALPHA, _CASE_ALPHA = 0.015, 0.01
_WORST_FIRST = ("worse", "undecided", "better", "no_clear_difference")


@dataclass(frozen=True)
class PairwiseResult:
    against: Literal["baseline", "variant"]
    won: int
    tied: int
    lost: int
    p: float  # Two-sided.
    change: Literal["better", "worse", "no_clear_difference", "undecided"]
    regressed: list[str]  # The ids of cases that lost beyond luck on their own.
    doubt: str = ""  # Why it is undecided.

    @property
    def tally(self) -> str:
        return f"{self.won:,} won, {self.tied:,} tied, {self.lost:,} lost"


def pairwise_result(
    against: Literal["baseline", "variant"], said: Sequence[Rating], cases: Sequence[CaseRecord], among: int
) -> PairwiseResult | None:
    """Each pairwise check of a case is weighed apart, so that wins on one cannot hide losses on another."""
    by_check: dict[int, list[Rating]] = {}
    for one in said:
        case = cases[one.case]
        # A trial that failed another check counts against the pass rate, and a top-up is no fair sample.
        counts = one.question.against == against and one.sound and one.trial < (case.fixed or case.trials)
        if counts and not case.quarantine and (one.outcome or one.passed is None):
            by_check.setdefault(case.pairwise_checks.index(one.question.position), []).append(one)
    duels = [_duel(against, counted, cases, among * len(by_check)) for counted in by_check.values()]
    return min(duels, key=lambda pairwise: (_WORST_FIRST.index(pairwise.change), pairwise.p), default=None)


def _duel(
    against: Literal["baseline", "variant"], said: Sequence[Rating], cases: Sequence[CaseRecord], among: int
) -> PairwiseResult:
    outcomes = Counter(one.outcome for one in said)
    worse, regressed = _loses(_win_loss_counts(said, "won"), among)
    better = _loses(_swapped(_win_loss_counts(said, "lost")), among)[0]
    win_loss_counts = [count for of_case in _win_loss_counts(said, "tied").values() for count in of_case]
    doubt = "" if worse else _doubt(said, among)
    return PairwiseResult(
        against,
        outcomes["won"],
        outcomes["tied"],
        outcomes["lost"],
        min(
            1.0, 2 * min(losing_p(win_loss_counts), losing_p([(lost, won) for won, lost in win_loss_counts]))
        ),
        "worse" if worse else "undecided" if doubt else "better" if better else "no_clear_difference",
        [cases[position].id for position in regressed if not cases[position].holdout],
        doubt,
    )


def _doubt(said: Sequence[Rating], among: int) -> str:
    """Why a worse agent might have got this result too."""
    if _loses(_win_loss_counts(said, "lost"), among)[0]:
        return "pairwise judgements that gave no answer could change whether this is worse"
    if (bias := position_bias(said)) and bias.is_blind:
        return "the judge picks from a pair by position and not by content, so it cannot detect a loss"
    outcomes = Counter(one.outcome for one in said)
    all_lost = _win_loss_counts([one._replace(outcome="lost") for one in said], "lost")
    if outcomes["lost"] > outcomes["won"] and not _loses(all_lost, among)[0]:
        return "there are too few pairwise judgements for losses to show"
    return ""


def _win_loss_counts(said: Sequence[Rating], unknown: str) -> dict[int, list[WinLossCount]]:
    """By case."""
    met: dict[tuple[int, int], Counter[str]] = {}
    for one in said:
        met.setdefault((one.case, one.rival), Counter())[one.outcome or unknown] += 1
    win_loss_counts: dict[int, list[WinLossCount]] = {}
    for (position, _), outcomes in met.items():
        win_loss_counts.setdefault(position, []).append((outcomes["won"], outcomes["lost"]))
    return win_loss_counts


def _swapped(win_loss_counts: dict[int, list[WinLossCount]]) -> dict[int, list[WinLossCount]]:
    return {position: [(lost, won) for won, lost in of_case] for position, of_case in win_loss_counts.items()}


def _loses(win_loss_counts: dict[int, list[WinLossCount]], among: int) -> tuple[bool, list[int]]:
    """Overall or in any one case, and the positions of those cases."""
    alone = [
        position
        for position, of in win_loss_counts.items()
        if losing_p(of) <= _CASE_ALPHA / among / len(win_loss_counts)
    ]
    overall = losing_p([count for of_case in win_loss_counts.values() for count in of_case])
    return bool(alone) or overall <= _OVERALL_ALPHA / among, alone


@dataclass(frozen=True)
class PositionBias:
    pairs: int  # Those that were asked in both orders.
    consistent: int
    first: int  # The judge took whichever came first, both times.
    second: int

    @property
    def consistency(self) -> float:
        return self.consistent / self.pairs

    @property
    def is_blind(self) -> bool:
        """Good judges too fall back on order when two outputs are alike, so only nearly all pairs count."""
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


def position_bias(said: Sequence[Rating]) -> PositionBias | None:
    pairs = Counter(one.winners for one in said if len(one.winners) == 2)
    consistent = pairs["A", "B"] + pairs["B", "A"] + pairs["tie", "tie"]
    return PositionBias(pairs.total(), consistent, pairs["A", "A"], pairs["B", "B"]) if pairs else None
