"""A trace to a trial's status and score."""

from dataclasses import replace

from nofluke.core.data import clip
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.outcome import TrialResult, outcome_of
from nofluke.core.parts import Template
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.score import CheckResult, DetailedScore
from nofluke.processes.activity import current_activity


async def grade(
    checks: list[PlannedCheck], context: TrialContext, grades: dict[int, CheckResult] | None = None
) -> TrialResult:
    """`grades` is filled in, by position, as each check ends."""
    if context.trace.error is not None:
        context.trace.error = clip(context.trace.error, 4000)
        return TrialResult("error", 0.0, context.trace.error, [])
    if context.trace.meta:
        context.case = replace(context.case, meta={**context.case.meta, **context.trace.meta})
    grades, lost = {} if grades is None else grades, False
    grades.update(context.carried or ())
    in_turn = sorted(enumerate(checks), key=lambda item: item[1].order) if checks[1:] else enumerate(checks)
    for position, planned in in_turn:
        if position not in grades and lost and Needs.SKIP_IF_FAILED in planned.needs:
            grades[position] = not_asked(planned)
        elif position not in grades:
            if activity := current_activity.get():
                activity.begin(position, context.timeout)
            given = await _grade_one(planned, context)
            if context.judgements:
                given, context.judgements = given._replace(judgements=context.judgements), ()
            if context.printed:
                given, context.printed = given._replace(printed=context.printed), ""
            grades[position] = given
        lost = lost or (grades[position].passed is False and not planned.questions)
    return outcome_of([grades[position] for position in range(len(checks))], [one.weight for one in checks])


def not_asked(check: PlannedCheck) -> CheckResult:
    return CheckResult(check.name, None, 0.0, "not asked, as the trial had already failed")


async def _grade_one(planned: PlannedCheck, context: TrialContext) -> CheckResult:
    check = planned.check
    try:
        if isinstance(check, Template):
            try:
                check = check.bind(context.workspace, context.case, context.trial)
            except NoflukeError as error:  # A value that only this trial could supply is absent or unfit.
                raise Ungraded(error.problem) from None
        score = await check.evaluate(context)
    except Ungraded as error:
        return CheckResult(planned.name, None, None, clip(str(error) or "the check gave no answer", 2000))
    except RecursionError:
        return CheckResult(planned.name, False, 0.0, "the output is nested too deeply to check")
    detail = score.detail if isinstance(score, DetailedScore) else ()
    return CheckResult(planned.name, score.passed, score.value, score.reason, (), detail)
