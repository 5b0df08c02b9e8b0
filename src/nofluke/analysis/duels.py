"""Pairwise judgements, added up.

An unchanged agent loses to its own earlier outputs as often as it wins. So a loss is left out when
pass rates are compared, and losses are weighed against wins here.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nofluke.analysis.opinions import Said
from nofluke.core.results import CaseRecord
from nofluke.stats.duels import Bout, losing_p

_OVERALL_ALPHA, _CASE_ALPHA = 0.015, 0.01
_WORST_FIRST = ("worse", "undecided", "better", "no_clear_difference")


@dataclass(frozen=True)
class Duel:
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


def duel_of(
    against: Literal["baseline", "variant"], said: Sequence[Said], cases: Sequence[CaseRecord], among: int
) -> Duel | None:
    """Each pairwise check of a case is weighed apart, so that wins on one cannot hide losses on another."""
    by_check: dict[int, list[Said]] = {}
    for one in said:
        case = cases[one.case]
        # A trial that failed another check counts against the pass rate, and a top-up is no fair sample.
        counts = one.opinion.rival == against and one.sound and one.trial < (case.fixed or case.trials)
        if counts and not case.quarantine and (one.outcome or one.passed is None):
            by_check.setdefault(case.rival_checks.index(one.opinion.position), []).append(one)
    duels = [_duel(against, counted, cases, among * len(by_check)) for counted in by_check.values()]
    return min(duels, key=lambda duel: (_WORST_FIRST.index(duel.change), duel.p), default=None)


def _duel(
    against: Literal["baseline", "variant"], said: Sequence[Said], cases: Sequence[CaseRecord], among: int
) -> Duel:
    outcomes = Counter(one.outcome for one in said)
    worse, regressed = _loses(_bouts(said, "won"), among)
    better = _loses(_swapped(_bouts(said, "lost")), among)[0]
    bouts = [bout for of_case in _bouts(said, "tied").values() for bout in of_case]
    doubt = "" if worse else _doubt(said, among)
    return Duel(
        against,
        outcomes["won"],
        outcomes["tied"],
        outcomes["lost"],
        min(1.0, 2 * min(losing_p(bouts), losing_p([(lost, won) for won, lost in bouts]))),
        "worse" if worse else "undecided" if doubt else "better" if better else "no_clear_difference",
        [cases[position].id for position in regressed if not cases[position].holdout],
        doubt,
    )


def _doubt(said: Sequence[Said], among: int) -> str:
    """Why a worse agent might have got this result too."""
    if _loses(_bouts(said, "lost"), among)[0]:
        return "pairwise judgements that gave no answer could change whether this is worse"
    if (bias := position_bias(said)) and bias.is_blind:
        return "the judge goes by the order of a pair and not by what it says, so no loss could show"
    outcomes = Counter(one.outcome for one in said)
    all_lost = _bouts([one._replace(outcome="lost") for one in said], "lost")
    if outcomes["lost"] > outcomes["won"] and not _loses(all_lost, among)[0]:
        return "there are too few pairwise judgements for losses to show"
    return ""


def _bouts(said: Sequence[Said], unknown: str) -> dict[int, list[Bout]]:
    """By case."""
    met: dict[tuple[int, int], Counter[str]] = {}
    for one in said:
        met.setdefault((one.case, one.rival), Counter())[one.outcome or unknown] += 1
    bouts: dict[int, list[Bout]] = {}
    for (position, _), outcomes in met.items():
        bouts.setdefault(position, []).append((outcomes["won"], outcomes["lost"]))
    return bouts


def _swapped(bouts: dict[int, list[Bout]]) -> dict[int, list[Bout]]:
    return {position: [(lost, won) for won, lost in of_case] for position, of_case in bouts.items()}


def _loses(bouts: dict[int, list[Bout]], among: int) -> tuple[bool, list[int]]:
    """Overall or in any one case, and the positions of those cases."""
    alone = [position for position, of in bouts.items() if losing_p(of) <= _CASE_ALPHA / among / len(bouts)]
    overall = losing_p([bout for of_case in bouts.values() for bout in of_case])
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


def position_bias(said: Sequence[Said]) -> PositionBias | None:
    pairs = Counter(one.winners for one in said if len(one.winners) == 2)
    consistent = pairs["A", "B"] + pairs["B", "A"] + pairs["tie", "tie"]
    return PositionBias(pairs.total(), consistent, pairs["A", "A"], pairs["B", "B"]) if pairs else None
