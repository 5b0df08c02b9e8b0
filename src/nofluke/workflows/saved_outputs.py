"""A run as a baseline: the outputs that it keeps of each case, and the counts that go with them."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from nofluke.analysis.sides import Side
from nofluke.checks.baseline import BestMatch
from nofluke.checks.parse import parse_check
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError
from nofluke.core.live import Trial
from nofluke.core.parts import Workspace
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Context
from nofluke.core.results import CaseRecord, Outcomes, Status, TrialRecord
from nofluke.core.secrets import redact_data
from nofluke.loading.binding import Binder
from nofluke.reports.result import Result
from nofluke.runner.grading import grade
from nofluke.runner.lane import Lane
from nofluke.runner.loop import run_to_end
from nofluke.workflows.records import from_store
from nofluke.workflows.results import side_with_examples

_OUTPUTS = 5  # Saved for each case.
_RIVALS = 10  # Likewise, for a pairwise judge.
_OUTPUT_CHARS = 2000  # A longer one is saved only if a check needs it.
_CHECK_SECONDS = 120
_DISTINCT = 200  # Outputs of one case that are counted, to find the commonest.


def side_to_save(result: Result) -> Side:
    """Saving a run says that its answers are right, whatever the old baseline made of them."""
    summary = result.summary
    if not summary.finished:
        fix = f"finish it with `nofluke run --resume {summary.run.id}`, or name another"
        raise NoflukeError(f"run {summary.run.id} has not finished", fix)
    side = side_with_examples(result.store, summary.run, summary.all_tallies)
    cases = [tally.case for tally in summary.tallies]
    seen: list[Counter[str]] = [Counter() for _ in cases]
    for trial in result.trials():
        case, counted = cases[trial.case], seen[trial.case]
        if case.checks and _status_otherwise(trial, case) == "passed":
            text = _text(trial)
            has_room = (
                counted.total() < _RIVALS if _duels(case) else text in counted or len(counted) < _DISTINCT
            )
            counted[text] += has_room and bool(case.baseline_checks or len(text) <= _OUTPUT_CHARS)
    for case, counted in zip(cases, seen, strict=True):
        side.cases[case.id].outputs = [] if case.holdout else list(map(json.loads, _kept(+counted, case)))
        if case.baseline_checks or case.skipped_checks:  # Its score is not one that a later run could match.
            side.cases[case.id].samples.pop("score", None)
            side.cases[case.id].graded = False
    if any(case.baseline_checks for case in cases):
        run_to_end(_recount(result, side, seen))
    return replace(
        side, cases={key: case for key, case in side.cases.items() if case.outcomes.total}, rounds=None
    )


def _text(trial: TrialRecord) -> str:
    """Return the output as JSON. It is blanked again, as a later trial may have given its secret away."""
    return json.dumps(redact_data(trial.trace.output), sort_keys=True)


def _duels(case: CaseRecord) -> bool:
    return any(opinion.rival == "baseline" for opinion in case.opinions)


def _kept(counted: Counter[str], case: CaseRecord) -> list[str]:
    if _duels(case):  # A fair sample, repeats and all, so that an unchanged agent wins as often as it loses.
        return sorted(counted.elements())
    commonest = sorted(counted, key=lambda text: (-counted[text], text))[:_OUTPUTS]
    # Any saved output will pass, so a rare slip must not be among them.
    least = max(counted.values(), default=0) / 2 if case.baseline_checks else 0
    return sorted(text for text in commonest if counted[text] >= least)


def _status_otherwise(trial: TrialRecord, case: CaseRecord) -> Status:
    """Leaving out the checks against a baseline or a rival."""
    apart = {*case.baseline_checks, *case.rival_checks}
    if not trial.grades or not apart:
        return trial.status
    marks = {one.passed for position, one in enumerate(trial.grades) if position not in apart}
    return "failed" if False in marks else "ungraded" if None in marks else "passed"


async def _recount(result: Result, side: Side, seen: list[Counter[str]]) -> None:
    """Count what the run would have passed against its own saved outputs.

    An agent that varies its words does not always match itself, and the gate must expect that.
    """
    run, store = result.summary.run, result.store.path
    workspace, lane = Workspace(from_store(run.path, store).parent if run.path and store else Path()), Lane()
    try:
        for position, tally in enumerate(result.summary.tallies):
            case, figures = tally.case, side.cases[tally.case.id]
            if not {*case.baseline_checks} - {*case.rival_checks} or case.holdout:
                continue
            checks, outcomes = _free_checks(case, figures.outputs, workspace), Outcomes()
            if checks is None and figures.outcomes.passed * 2 > figures.outcomes.total:
                continue  # How it did against the old baseline is the best guess that there is.
            for trial in list(result.trials(position))[: case.fixed]:
                status = _status_otherwise(trial, case)
                if status == "passed" and checks:
                    # An output that only this trial gave would match itself, and prove nothing.
                    own = [trial.trace.output] if seen[position][_text(trial)] == 1 else []
                    replayed = Trial(run.id, trial.index, trial.index)
                    context = Context(_case_of(case), replayed, workspace, lane, _CHECK_SECONDS, trial.trace)
                    status = (await grade([_without(own, check) for check in checks], context))[0]
                outcomes.add(status, 1)
            figures.outcomes = outcomes
            figures.failure = None if outcomes.passed == outcomes.total else figures.failure
    finally:
        lane.close()


def _case_of(case: CaseRecord) -> Case:
    return Case(id=case.id, input=case.wordings[0], expected=case.expected)


def _free_checks(case: CaseRecord, outputs: list[Any], workspace: Workspace) -> list[PlannedCheck] | None:
    """None if one needs what only a run has, such as a judge or a folder."""
    binder = Binder(workspace, has_fixture=False, recording=None)
    forms = zip(case.baseline_checks, case.baseline_forms, strict=True)
    try:
        checks = [
            binder.check_against_baseline(parse_check(form, None), _case_of(case), outputs)
            for position, form in forms
            if position not in case.rival_checks
        ]
    except NoflukeError:
        return None
    return None if any(check.needs for check in checks) else checks


def _without(outputs: list[Any], check: PlannedCheck) -> PlannedCheck:
    assert isinstance(check.check, BestMatch)
    others = [output for output in check.check.outputs if output not in outputs]
    return replace(check, check=replace(check.check, outputs=others))
