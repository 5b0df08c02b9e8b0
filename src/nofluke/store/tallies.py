"""Adds up a run's trials, case by case. SQLite groups them, so no trace is loaded."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from nofluke.core.fingerprints import USER
from nofluke.core.patterns import FAILED, SKIPPED, UNGRADED, count_grades, pattern_of
from nofluke.core.results import (
    METRICS,
    Cause,
    FollowingTrial,
    RunRecord,
    Status,
    StatusCounts,
    Tallies,
    Tally,
    TrialRecord,
    UserUsage,
)
from nofluke.store.calls import totals_of
from nofluke.store.store import Store
from nofluke.store.trials import grades_from_json
from nofluke.store.writer import outcome_columns

# The columns after `position` are the fields of UserUsage. The LIMIT makes SQLite parse each trace once.
_USER_USAGE = """
    SELECT position, count(*), sum(json_extract(user, '$.turns')), sum(json_extract(user, '$.calls')),
        total(json_extract(user, '$.seconds')),
        total(json_extract(user, '$.cost')), count(json_extract(user, '$.cost')),
        total(json_extract(user, '$.tokens')), count(json_extract(user, '$.tokens'))
    FROM (SELECT position, json_extract(trace, '$.user') AS user FROM trial WHERE run = ? LIMIT -1)
    WHERE user IS NOT NULL GROUP BY position
"""


class _Group(NamedTuple):
    """The trials of one case that ended in the same way."""

    position: int
    first_trial: int
    variation: int
    status: Status
    marks: str  # A letter for each check; see core/patterns.py.
    cause: str  # JSON.
    reason: str  # The first trial's, as JSON.
    trials: int
    partial_scores: float  # How many of the trials scored under 1.
    sums: list[float]  # For each metric: how many values are known, their sum and their sum of squares.


def tallies_of(store: Store, run: RunRecord) -> Tallies:
    """Return the totals of each case."""
    cases = store.cases(run)
    whole = fixed = common = [Tally(case) for case in cases]
    if run.rounds:
        fixed, common = [Tally(case) for case in cases], [Tally(case) for case in cases]

    def counting(position: int, index: int) -> list[Tally]:
        """Return the tallies that count this trial of this case."""
        if not run.rounds:
            return [whole[position]]
        certain = cases[position].fixed or cases[position].trials
        limits = (fixed, certain), (common, max(certain, run.rounds[1]))
        return [whole[position], *(tallies[position] for tallies, trials in limits if index < trials)]

    # A capital mark means that a check gave a value other than 0 or 1, which only the grades hold.
    # A run without `by_check` has no capitals, so all of its grades are read.
    to_read = set() if run.by_check else {position for position, case in enumerate(cases) if case.checks}
    with_details = set()
    for group in _groups(store, run):
        if FAILED in group.marks and (cases[group.position].label or cases[group.position].fields):
            with_details.add(group.position)
        for tally in counting(group.position, group.first_trial):
            _add(tally, group)
        if group.marks != group.marks.lower():
            to_read.add(group.position)
    if to_read:
        _count_from_grades(store, run, to_read, counting)
    if any(USER in case.fingerprints for case in cases):
        for position, *sums in store.query(_USER_USAGE, store.number_of(run)):
            whole[position].user = UserUsage(*sums)
    if with_details:
        _count_details(store, run, with_details, counting)
    if run.replay:
        _count_replay(store, run, counting)
    return Tallies(whole, fixed, common)


def add_trials(tally: Tally, trial: TrialRecord, times: int) -> None:
    """Add `times` trials like this one to a tally, as if they had been stored. They must have no grades."""
    status, marks, score, cause, reason, _ = outcome_columns(trial)
    sums: list[float] = []
    for value in (score, trial.trace.cost, trial.trace.tokens, trial.trace.seconds):  # As in METRICS.
        sums += (0, 0, 0) if value is None else (times, times * value, times * value * value)
    partial_scores = times if score is not None and score < 1 else 0
    _add(tally, _Group(trial.case, trial.index, 0, status, marks, cause, reason, times, partial_scores, sums))


def _groups(store: Store, run: RunRecord) -> Iterator[_Group]:
    sums = ", ".join(f"count({name}), total({name}), total(1.0 * {name} * {name})" for name in METRICS)
    # With one min() and no max(), SQLite takes `reason` from the row that has the minimum.
    sql = (
        "SELECT position, min(trial), wording, status, marks, cause, reason, count(*), total(score < 1),"
        f" {sums} FROM trial WHERE run = ? GROUP BY position, wording, status, marks, cause"
    )
    if run.rounds:  # With `trials: auto`, a trial's index decides which tallies count it.
        sql += ", trial"
    return (_Group._make((*row[:9], row[9:])) for row in store.query(sql, store.number_of(run)))


def _add(tally: Tally, group: _Group) -> None:
    case, status, trials = tally.case, group.status, group.trials
    tally.outcomes.add(status, trials)
    if pattern := pattern_of(group.marks, status, len(case.checks)):
        tally.patterns[pattern] = tally.patterns.get(pattern, 0) + trials
    marks = group.marks.lower().replace(SKIPPED, UNGRADED)
    if case.questions and (pairwise := case.pairwise_checks):
        others = "".join(mark for at, mark in enumerate(marks) if mark != FAILED or at not in pairwise)
        tally.without_pairwise = tally.without_pairwise or StatusCounts()
        tally.without_pairwise.add(_worst(others) if marks else status, trials)
    if len(case.variations) > 1:
        tally.by_variation.setdefault(group.variation, StatusCounts()).add(status, trials)
    for name, outcome in _status_by_check(tuple(case.checks), marks, status).items():
        tally.by_check.setdefault(name, StatusCounts()).add(outcome, trials)
    if status == "passed":
        tally.graded |= group.partial_scores > 0
    else:
        example = Cause(0, group.first_trial, json.loads(group.reason))
        tally.causes.setdefault((status, json.loads(group.cause)), example).trials += trials
    values = iter(group.sums)
    for sums in tally.sums.values():
        sums.known += int(next(values))
        sums.total += next(values)
        sums.squares += next(values)


def _count_from_grades(
    store: Store, run: RunRecord, positions: set[int], counting: Callable[[int, int], list[Tally]]
) -> None:
    """Count the patterns and the check values of these cases again, from each trial's grades."""
    for position in positions:
        for tally in counting(position, 0):
            tally.patterns.clear()
    rows = store.query(
        "SELECT position, trial, status, grades FROM trial"
        " WHERE run = ? AND position IN (SELECT value FROM json_each(?))",
        store.number_of(run),
        json.dumps(list(positions)),
    )
    for position, index, status, text in rows:
        grades = grades_from_json(text)
        for tally in counting(position, index):
            count_grades(tally, status, grades)


def _count_details(
    store: Store, run: RunRecord, positions: set[int], counting: Callable[[int, int], list[Tally]]
) -> None:
    """Count the wrong labels and the wrong fields of these cases, from the grades of their failed trials."""
    rows = store.query(
        "SELECT position, trial, grades FROM trial"
        " WHERE run = ? AND status = 'failed' AND position IN (SELECT value FROM json_each(?))",
        store.number_of(run),
        json.dumps(list(positions)),
    )
    for position, index, text in rows:
        for at, grade in enumerate(grades_from_json(text)):
            for tally in counting(position, index) if grade.detail else ():
                tally.details = tally.details or {}
                tally.details.setdefault(at, Counter())[tuple(grade.detail)] += 1


def _count_replay(store: Store, run: RunRecord, counting: Callable[[int, int], list[Tally]]) -> None:
    """Add up each case's model calls, and list those of its trials that follow an original."""
    for position, index, status, marks, calls in totals_of(store, run):
        for tally in counting(position, index):
            case = tally.case
            tally.replay = tally.replay + calls if tally.replay else calls
            if case.followed and index < len(case.followed["patterns"]):
                pattern = pattern_of(marks, status, len(case.checks))
                tally.following = tally.following or []
                tally.following.append(FollowingTrial(index, pattern, calls.replayed > 0 and not calls.live))


@lru_cache(maxsize=4096)
def _status_by_check(names: tuple[str, ...], marks: str, status: Status) -> dict[str, Status]:
    """Return each check's status. Those that share a name count as one. If none ran, all have `status`."""
    if not marks:
        return dict.fromkeys(names, status)
    by_name = dict.fromkeys(names, "")
    for name, mark in zip(names, marks, strict=True):
        by_name[name] += mark
    return {name: _worst(own) for name, own in by_name.items()}


def _worst(marks: str) -> Status:
    if FAILED in marks:
        return "failed"
    return "ungraded" if UNGRADED in marks else "passed"
