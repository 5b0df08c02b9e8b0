"""Decide where `trials: auto` spends its next trials when two runs grow together.

As in allocation.py, these choices set the power and the cost. The tests in decision.py are made at fixed
numbers of trials, so no choice here can raise their false-alarm rate.
"""

from collections.abc import Sequence
from dataclasses import replace

from nofluke.stats import checks, decision
from nofluke.stats.allocation import look_thresholds
from nofluke.stats.checks import Cell
from nofluke.stats.decision import LOOKS, MOST_TRIALS, CaseCounts, Method, Rounds
from nofluke.stats.exact import Table, fall_p, overall_ps

# By its number of trials: a case gets more if its p is at most this. At first, one more failure is enough.
_SUSPICION = {2: 0.55, 3: 0.55, 5: 0.25, 8: 0.15, 12: 0.1}
_CHECK_SUSPICION = 0.05  # For a check across cases.


def next_trials(
    cases: Sequence[CaseCounts],
    common: Sequence[Table],
    cells: Sequence[Cell],
    rounds: Rounds,
    alpha: float,
    *,
    is_settled: bool,
) -> tuple[Rounds, list[int]]:
    """Return the rounds, and each case's trials on either side. If neither changes, the runs are over.

    `cases` count all trials, and `common` only the rounds that every case had. `is_settled` says that the
    later run is known to be worse already.
    """
    trials = [case.whole[1] for case in cases]
    suspects = {at for at, case in enumerate(cases) if _needs_top_up(case, len(cases), alpha)}
    if not is_settled:
        suspects |= {cell.case for cell in cells if cell.whole.is_distinct and _looks_worse(cell.whole.table)}
    if suspects:
        return rounds, [_look_after(count) if at in suspects else count for at, count in enumerate(trials)]
    if is_settled or rounds.now == MOST_TRIALS or not _needs_another_round(common, cells, rounds, alpha):
        return rounds, trials
    look = _look_after(rounds.now)
    return replace(rounds, now=look), [max(count, look) for count in trials]


def _needs_top_up(case: CaseCounts, cases: int, alpha: float) -> bool:
    if decision.has_regressed(case, Method.SEQUENTIAL, alpha / cases):
        return False
    # A case that has not passed yet is cheap to follow, because a sound one soon passes.
    never_passes = case.whole[0] == 0 < case.before[0] and case.whole[1] < LOOKS[-2]
    return never_passes or _looks_worse((case.before, case.whole))


def _looks_worse(table: Table) -> bool:
    trials = table[1][1]
    if trials >= MOST_TRIALS:
        return False
    return fall_p(table) <= _SUSPICION[max((look for look in LOOKS if look <= trials), default=LOOKS[0])]


def _needs_another_round(
    common: Sequence[Table], cells: Sequence[Cell], rounds: Rounds, alpha: float
) -> bool:
    if overall_ps(common)[0] <= look_thresholds(rounds, alpha)[rounds.now]:
        return True
    return bool(checks.group_regressions(cells, _CHECK_SUSPICION, with_top_ups=True))


def _look_after(trials: int) -> int:
    return next(look for look in LOOKS if look > trials)
