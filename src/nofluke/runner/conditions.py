"""Evaluates a case's `when` condition, once the cases that it names have run."""

from dataclasses import replace
from typing import Any

from nofluke.core.conditions import Condition
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord, Tally
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of


def skip_unmet(plan: Plan, run: RunRecord, store: Store, positions: list[int]) -> set[int]:
    """Mark the cases at `positions` whose condition is false as skipped, and return their positions."""
    tallies = tallies_of(store, run).fixed
    by_id = {tally.case.id: tally for tally in tallies}
    unmet = set()
    for position in positions:
        condition = plan.cases[position].condition
        if condition and not _may_hold(condition, by_id):
            unmet.add(position)
    store.update_run(run, [(position, replace(tallies[position].case, skipped=True)) for position in unmet])
    return unmet


def _may_hold(condition: Condition, tallies: dict[str, Tally]) -> bool:
    """Tell whether the condition holds in the best or the worst case, so that an outage skips nothing."""
    named = {case_id: tallies[case_id] for case_id in condition.case_ids}
    if any(tally.case.skipped for tally in named.values()):
        return False
    return any(
        condition.holds({case_id: _results(tally, best_case) for case_id, tally in named.items()})
        for best_case in (False, True)
    )


def _results(tally: Tally, best_case: bool) -> dict[str, Any]:
    """Return what a condition can read of a case. In the best case, ungraded trials count as passes."""
    total, scores = tally.outcomes.total, tally.sums["score"]
    passed, score = tally.outcomes.passed, scores.total
    if best_case:
        passed += tally.outcomes.ungraded
        score += total - scores.known
    return {"score": round(score / total, 12), "pass_rate": passed / total, "passed": passed == total}
