"""Decide where `trials: auto` spends its next trials, and when it stops.

A round raises every case to the next look. A top-up adds trials to one case that looks worse. These choices
set the power and the cost of a run, but cannot raise the false-alarm rate of the tests in decision.py.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from nofluke.stats import checks, decision
from nofluke.stats.checks import Cell
from nofluke.stats.decision import ALPHA, LOOKS, MOST_TRIALS, OVERALL_SHARE, CaseCounts, Method, Rounds
from nofluke.stats.exact import Count, fall_p, has_fallen, overall_ps

# By number of trials per case: the suite, or one case, gets more trials if its p is at most this.
_SUSPICION = {2: 0.35, 3: 0.35, 5: 0.24, 8: 0.14, 12: 0.08}
# The same for a check across cases. It is lower because top-ups make that p look too small.
_CHECK_SUSPICION = 0.05
_UNMASKED_FACTOR = 0.1  # Scales _SUSPICION for a check in one case whose other checks mostly pass.


def next_trials(
    cases: Sequence[CaseCounts],
    rounds: Rounds,
    alpha: float = ALPHA,
    cells: Sequence[Cell] = (),
    check_alpha: float = 0,
) -> tuple[Rounds, list[int]]:
    """Return the rounds, and each case's trials, for the next look. If neither changes, the run is over.

    The total never exceeds the cost of MOST_TRIALS for every case. `cells` are tested at `check_alpha`.
    """
    trials = [case.whole[1] for case in cases]
    if rounds.method == Method.ORIGINAL:
        rounds = replace(rounds, method=_method_for(cases, alpha))
    if rounds.method == Method.FIXED:
        return replace(rounds, now=MOST_TRIALS), [max(count, MOST_TRIALS) for count in trials]
    spare = _budget(cases) - sum(trials)
    # Top-ups come first, as they are cheap. They go on after a regression is clear, to name its cases.
    if (topped_up := _top_ups(cases, spare, alpha)) != trials:
        return rounds, topped_up
    if (topped_up := _check_top_ups(trials, cells, spare, check_alpha)) != trials:
        return rounds, topped_up
    if (
        rounds.now < MOST_TRIALS
        and (_needs_another_round(cases, rounds, alpha) or _has_suspicious_check(cases, cells, rounds, alpha))
        and not checks.regressions(cells, rounds, check_alpha)
    ):
        return next_round(cases, rounds)
    return rounds, trials


def next_round(cases: Sequence[CaseCounts], rounds: Rounds) -> tuple[Rounds, list[int]]:
    """Raise every case to the next look, unless top-ups have left too few trials for that."""
    trials, look = [case.whole[1] for case in cases], _look_after(rounds.now)
    raised = [max(count, look) for count in trials]
    return (replace(rounds, now=look), raised) if sum(raised) <= _budget(cases) else (rounds, trials)


def _budget(cases: Sequence[CaseCounts]) -> int:
    return sum(max(case.fixed, MOST_TRIALS) for case in cases)


def look_thresholds(rounds: Rounds, alpha: float = ALPHA) -> dict[int, float]:
    """Return, for each look, the overall p that a drop must reach to be followed and in the end caught."""
    last = replace(rounds, now=MOST_TRIALS).overall_threshold(alpha)
    return {look: _SUSPICION.get(look, last) for look in rounds.looks}


def if_broken(case: CaseCounts, cases: int, method: int, alpha: float = ALPHA) -> CaseCounts:
    """Return the counts that a case would end with if it never passed, in a suite of `cases` cases."""
    streak = _streak_to_show(case.before, cases, alpha) if method == Method.SEQUENTIAL else 0
    return case._replace(common=(0, case.common[1]), whole=(0, max(case.fixed, MOST_TRIALS, streak)))


def _method_for(cases: Sequence[CaseCounts], alpha: float) -> Method:
    """Choose Method.FIXED if stopping early could not save enough trials to follow up one broken case.

    The choice reads numbers of trials and no outcome, so it does not bias the tests.
    """
    spare = sum(max(0, MOST_TRIALS - case.fixed) for case in cases)
    longest = max(_longest_streak(size, len(cases), alpha) for size in {case.before[1] for case in cases})
    fewest = min(case.fixed for case in cases)
    return Method.SEQUENTIAL if spare and longest <= fewest + spare else Method.FIXED


def _longest_streak(baseline_trials: int, cases: int, alpha: float) -> int:
    """Return the failure streak needed by the case with the fewest baseline passes that is followed up."""
    streaks = (_streak_to_show((was, baseline_trials), cases, alpha) for was in range(baseline_trials + 1))
    return next(filter(None, streaks), 0)


@lru_cache(maxsize=4096)
def _streak_to_show(before: Count, cases: int, alpha: float) -> int:
    """Return how many trials without a pass, from MOST_TRIALS up, show that a case has regressed.

    Return 0 if the case passed so seldom that MOST_TRIALS failures would not be significant even alone.
    """
    if fall_p((before, (0, MOST_TRIALS))) > alpha * OVERALL_SHARE:
        return 0

    def is_significant(streak: int) -> bool:
        case = CaseCounts(before, common=(0, 0), whole=(0, streak), fixed=0)
        return decision.has_regressed(case, Method.SEQUENTIAL, alpha / cases)

    enough = MOST_TRIALS
    while not is_significant(enough):
        enough *= 2
    return bisect_left(range(enough), True, lo=min(enough, MOST_TRIALS + 1), key=is_significant)


def _top_ups(cases: Sequence[CaseCounts], spare: int, alpha: float) -> list[int]:
    """Return each case's trials after its top-up. If `spare` is too few for all, the worst cases go first."""
    trials = [case.whole[1] for case in cases]
    wanted = {i: count for i, case in enumerate(cases) if (count := _top_up(case, len(cases), alpha))}
    for i in sorted(wanted, key=lambda i: fall_p((cases[i].before, cases[i].whole))):
        if (more := wanted[i] - trials[i]) <= spare:
            trials[i], spare = wanted[i], spare - more
    return trials


def _top_up(case: CaseCounts, cases: int, alpha: float) -> int | None:
    """Return the trials that a case should have next, or None if it needs no more."""
    passes, trials = case.whole
    table = case.before, case.whole
    if not has_fallen(table) or decision.has_regressed(case, Method.SEQUENTIAL, alpha / cases):
        return None
    # Following a case that has not passed yet is cheap, because a sound one soon passes.
    if passes == 0 and trials < (streak := _streak_to_show(case.before, cases, alpha)):
        return _look_after(trials) if trials < MOST_TRIALS else streak
    if trials >= MOST_TRIALS:
        return None
    suspicion = _SUSPICION[max(look for look in LOOKS if look <= trials)]
    at_worst = case._replace(whole=(passes, MOST_TRIALS))
    could_be_shown = decision.has_regressed(at_worst, Method.SEQUENTIAL, alpha / cases)
    return _look_after(trials) if could_be_shown and fall_p(table) <= suspicion else None


def _check_top_ups(trials: list[int], cells: Sequence[Cell], spare: int, alpha: float) -> list[int]:
    """Return each case's trials after a top-up for any check of it that looks worse than the case does."""
    raised = list(trials)
    suspicious = filter(_is_suspicious, cells)
    suspects = [cell for cell in suspicious if not checks.has_regressed(cell, len(cells), alpha)]
    for cell in sorted(suspects, key=lambda cell: fall_p(cell.whole.table)):
        if (more := _look_after(cell.trials) - raised[cell.case]) <= spare:
            raised[cell.case], spare = raised[cell.case] + more, spare - more
    return raised


def _is_suspicious(cell: Cell) -> bool:
    if not cell.whole.is_distinct or cell.trials >= MOST_TRIALS or not has_fallen(cell.whole.table):
        return False
    look = max((look for look in LOOKS if look <= cell.trials), default=LOOKS[0])
    # Where the other checks mostly pass, the case's own top-ups already follow most drops.
    return fall_p(cell.whole.table) <= _SUSPICION[look] * (1 if cell.whole.is_masked else _UNMASKED_FACTOR)


def _has_suspicious_check(
    cases: Sequence[CaseCounts], cells: Sequence[Cell], rounds: Rounds, alpha: float
) -> bool:
    """Tell whether a check looks worse in a group of cases. Only rounds that all cases have can prove it."""
    if not checks.group_regressions(cells, _CHECK_SUSPICION, with_top_ups=True):
        return False
    return decision.decide_sequential(cases, rounds, alpha).change != "worse"


def _needs_another_round(cases: Sequence[CaseCounts], rounds: Rounds, alpha: float) -> bool:
    def p_if_all_failed(look: int) -> float:
        return overall_ps([(case.before, (0, max(case.fixed, look))) for case in cases])[0]

    thresholds = look_thresholds(rounds, alpha)
    fewer, _ = overall_ps([(case.before, case.common) for case in cases])
    # A look is no reason to stop if even total failure would not have looked suspicious at it.
    if fewer > thresholds[rounds.now] >= p_if_all_failed(rounds.now):
        return False
    is_settled = decision.decide_sequential(cases, rounds, alpha).change == "worse"
    return not is_settled and p_if_all_failed(MOST_TRIALS) <= thresholds[MOST_TRIALS]


def _look_after(trials: int) -> int:
    return next(look for look in LOOKS if look > trials)
