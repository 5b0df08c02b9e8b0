"""Where `trials: auto` spends its next trials, and when it stops.

Nothing here can push false alarms over the bound of the tests in decision.py. It sets the power and the cost.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from nofluke.stats import checks
from nofluke.stats.checks import Cell
from nofluke.stats.decision import (
    ALPHA,
    LOOKS,
    MOST_TRIALS,
    OVERALL_SHARE,
    Evidence,
    Method,
    Rounds,
    decide_sequential,
    has_regressed,
)
from nofluke.stats.exact import Count, fall_p, overall_ps

# After so many trials a case, the whole suite or the one case goes on if its p is no higher than this.
_SUSPICION = {2: 0.35, 3: 0.35, 5: 0.24, 8: 0.14, 12: 0.08}
# Likewise for a check in a group of cases. It is lower, as the cases' top-ups make this p look too small.
_CHECK_SUSPICION = 0.05
_UNMASKED = 0.1  # Of _SUSPICION, for a check in one case whose other checks mostly pass.


def next_trials(
    cases: Sequence[Evidence],
    rounds: Rounds,
    alpha: float = ALPHA,
    cells: Sequence[Cell] = (),
    check_alpha: float = 0,
) -> tuple[Rounds, list[int]]:
    """Return the rounds, and each case's trials, for the next look. If neither changes, the run is over.

    The total never exceeds what MOST_TRIALS for every case would take. `cells` are the cases' checks, which
    are tested at `check_alpha`.
    """
    trials = [case.whole[1] for case in cases]
    if rounds.method == Method.ORIGINAL:
        rounds = replace(rounds, method=_method_for(cases, alpha))
    if rounds.method == Method.FIXED:
        return replace(rounds, now=MOST_TRIALS), [max(count, MOST_TRIALS) for count in trials]
    most = sum(max(case.fixed, MOST_TRIALS) for case in cases)
    # Top-ups come first, as they are cheap. They go on after a regression is clear, to name its cases.
    if (topped_up := _top_ups(cases, most - sum(trials), alpha)) != trials:
        return rounds, topped_up
    if (topped_up := _check_top_ups(trials, cells, most - sum(trials), check_alpha)) != trials:
        return rounds, topped_up
    if (
        rounds.now < MOST_TRIALS
        and (_needs_another_round(cases, rounds, alpha) or _has_suspicious_check(cases, cells, rounds, alpha))
        and not checks.falls(cells, rounds, check_alpha)
    ):
        look = _look_after(rounds.now)
        if sum(raised := [max(count, look) for count in trials]) <= most:
            return replace(rounds, now=look), raised
    return rounds, trials


def hurdles(rounds: Rounds, alpha: float = ALPHA) -> dict[int, float]:
    """Return, for each look, the overall p that a drop must reach to be followed and in the end caught."""
    last = replace(rounds, now=MOST_TRIALS).overall_threshold(alpha)
    return {look: _SUSPICION.get(look, last) for look in rounds.looks}


def if_dead(case: Evidence, cases: int, method: int, alpha: float = ALPHA) -> Evidence:
    """Return the case as it would end if it never passed, in a suite of so many cases."""
    streak = _streak_to_show(case.before, cases, alpha) if method == Method.SEQUENTIAL else 0
    return case._replace(common=(0, case.common[1]), whole=(0, max(case.fixed, MOST_TRIALS, streak)))


def _method_for(cases: Sequence[Evidence], alpha: float) -> Method:
    """Choose fixed trials if those that could be saved would not pay for following up one dead case.

    The choice reads numbers of trials and no outcome, so it does not bias the tests.
    """
    spare = sum(max(0, MOST_TRIALS - case.fixed) for case in cases)
    longest = max(_longest_streak(size, len(cases), alpha) for size in {case.before[1] for case in cases})
    fewest = min(case.fixed for case in cases)
    return Method.SEQUENTIAL if spare and longest <= fewest + spare else Method.FIXED


def _longest_streak(baseline_trials: int, cases: int, alpha: float) -> int:
    """Return the streak that shows the weakest case that is followed up."""
    streaks = (_streak_to_show((was, baseline_trials), cases, alpha) for was in range(baseline_trials + 1))
    return next(filter(None, streaks), 0)


@lru_cache(maxsize=4096)
def _streak_to_show(before: Count, cases: int, alpha: float) -> int:
    """Return how many trials without a pass, from MOST_TRIALS up, show that a case has regressed.

    Return 0 for a case that passed so seldom that MOST_TRIALS could not show it even in a suite of its own.
    """
    if fall_p((before, (0, MOST_TRIALS))) > alpha * OVERALL_SHARE:
        return 0

    def shows(streak: int) -> bool:
        return has_regressed(Evidence(before, (0, 0), (0, streak), 0), Method.SEQUENTIAL, alpha / cases)

    enough = MOST_TRIALS
    while not shows(enough):
        enough *= 2
    return bisect_left(range(enough), True, lo=min(enough, MOST_TRIALS + 1), key=shows)


def _top_ups(cases: Sequence[Evidence], spare: int, alpha: float) -> list[int]:
    """Return each case's trials after its top-up. If `spare` is too few for all, the worst cases go first."""
    trials = [case.whole[1] for case in cases]
    wanted = {i: count for i, case in enumerate(cases) if (count := _top_up(case, len(cases), alpha))}
    for i in sorted(wanted, key=lambda i: fall_p((cases[i].before, cases[i].whole))):
        if (more := wanted[i] - trials[i]) <= spare:
            trials[i], spare = wanted[i], spare - more
    return trials


def _top_up(case: Evidence, cases: int, alpha: float) -> int | None:
    """Return the trials that a case should have next, or None if it needs no more."""
    (was, before), (passes, trials) = case.before, case.whole
    if passes * before >= was * trials or has_regressed(case, Method.SEQUENTIAL, alpha / cases):
        return None
    # Following a case that has not passed yet is cheap, because a sound one soon passes.
    if passes == 0 and trials < (streak := _streak_to_show(case.before, cases, alpha)):
        return _look_after(trials) if trials < MOST_TRIALS else streak
    if trials >= MOST_TRIALS:
        return None
    suspicion = _SUSPICION[max(look for look in LOOKS if look <= trials)]
    at_worst = case._replace(whole=(passes, MOST_TRIALS))
    could_be_shown = has_regressed(at_worst, Method.SEQUENTIAL, alpha / cases)
    return _look_after(trials) if could_be_shown and fall_p((case.before, case.whole)) <= suspicion else None


def _check_top_ups(trials: list[int], cells: Sequence[Cell], spare: int, alpha: float) -> list[int]:
    """Return each case's trials after a top-up for any check of it that looks worse than the case does."""
    raised = list(trials)
    suspects = [
        cell for cell in cells if _is_suspicious(cell) and not checks.has_fallen(cell, len(cells), alpha)
    ]
    for cell in sorted(suspects, key=lambda cell: fall_p(cell.whole.table)):
        if (more := _look_after(cell.trials) - raised[cell.case]) <= spare:
            raised[cell.case], spare = raised[cell.case] + more, spare - more
    return raised


def _is_suspicious(cell: Cell) -> bool:
    (was, before), (passes, trials) = cell.whole.table
    if not cell.whole.is_distinct or cell.trials >= MOST_TRIALS or passes * before >= was * trials:
        return False
    look = max((look for look in LOOKS if look <= cell.trials), default=LOOKS[0])
    # Where the other checks mostly pass, the case's own top-ups follow all but a clear fall.
    return fall_p(cell.whole.table) <= _SUSPICION[look] * (1 if cell.whole.is_masked else _UNMASKED)


def _has_suspicious_check(
    cases: Sequence[Evidence], cells: Sequence[Cell], rounds: Rounds, alpha: float
) -> bool:
    """Tell whether a check looks worse in a group of cases. Only rounds that all cases have can prove it."""
    if not checks.group_falls(cells, _CHECK_SUSPICION, with_top_ups=True):
        return False
    return decide_sequential(cases, rounds, alpha).change != "worse"


def _needs_another_round(cases: Sequence[Evidence], rounds: Rounds, alpha: float) -> bool:
    def p_if_all_failed(look: int) -> float:
        return overall_ps([(case.before, (0, max(case.fixed, look))) for case in cases])[0]

    thresholds = hurdles(rounds, alpha)
    fewer, _ = overall_ps([(case.before, case.common) for case in cases])
    # A look is no reason to stop if even total failure would not have looked suspicious at it.
    if fewer > thresholds[rounds.now] >= p_if_all_failed(rounds.now):
        return False
    is_settled = decide_sequential(cases, rounds, alpha).change == "worse"
    return not is_settled and p_if_all_failed(MOST_TRIALS) <= thresholds[MOST_TRIALS]


def _look_after(trials: int) -> int:
    return next(look for look in LOOKS if look > trials)
