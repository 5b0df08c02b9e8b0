"""Decides which cases run, and which must wait for others because of their `when`."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from nofluke.core.conditions import Condition, parse_condition
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.plan import PlannedCase, Selection
from nofluke.loading.cases import LoadedCase

if TYPE_CHECKING:
    from nofluke.loading.planning import Planner


def refuse_unknown_selection(planners: Sequence["Planner"], selection: Selection) -> None:
    """Refuse a selected id or tag that is in none of the suites."""
    if not selection.cases and not selection.tags:
        return
    cases = [case for planner in planners for case in planner.cases]
    ids, tags = {case.id for case in cases}, {tag for case in cases for tag in case.case.tags}
    held_out = {case.id for case in cases if case.case.holdout}  # Never suggested: an id may quote the input.
    place = planners[0].loaded.place() if len(planners) == 1 else None
    for noun, wanted, known in (("id", selection.cases, ids), ("tag", selection.tags, tags)):
        for name in wanted:
            if name not in known:
                raise NoflukeError(f"no case has the {noun} {name!r}", suggest(name, known - held_out), place)


def select(cases: Sequence[PlannedCase], selection: Selection) -> list[PlannedCase]:
    """Return the selected cases, together with every case that their conditions name."""
    if not (selection.cases or selection.tags or any(planned.case.holdout for planned in cases)):
        return list(cases)
    by_id = {planned.id: planned for planned in cases}
    matching = selection.matching(cases)
    chosen = {key for key in matching if selection.holdout or not by_id[key].case.holdout}
    if not chosen or (selection.cases and chosen != matching):
        raise NoflukeError("the selected cases are held out", "only `nofluke run --holdout` runs them")
    waiting = list(chosen)
    while waiting:
        if condition := by_id[waiting.pop()].condition:
            waiting.extend(condition.case_ids - chosen)
            chosen |= condition.case_ids
    return [planned for planned in cases if planned.id in chosen]


def conditions_of(cases: Sequence[LoadedCase]) -> dict[str, Condition]:
    """Return the parsed `when` of each case that has one, by case id."""
    ids, conditions = {case.id for case in cases}, {}
    for case in cases:
        if case.case.when is not None:
            with placed(case.place):
                conditions[case.id] = parse_condition(case.case.when)
            if unknown := min(conditions[case.id].case_ids - ids, default=None):
                problem = f"`when` names the case {unknown!r}, which does not exist"
                raise NoflukeError(problem, suggest(unknown, ids), case.place)
    return conditions


def stages_of(cases: Sequence[LoadedCase], conditions: dict[str, Condition]) -> dict[str, int]:
    """Return the stage of each case that has a `when` or is named in one. The rest are in stage 0."""
    needs = {case_id: condition.case_ids for case_id, condition in conditions.items()}
    stages: dict[str, int] = {}
    try:
        for case_id in TopologicalSorter(needs).static_order():
            stages[case_id] = max((stages[needed] + 1 for needed in needs.get(case_id, ())), default=0)
    except CycleError as error:
        cycle = error.args[1]
        problem = f"these cases wait for each other: {' -> '.join(cycle)}"
        place = next(case.place for case in cases if case.id == cycle[0])
        raise NoflukeError(problem, "remove one `when`", place) from None
    return stages
