"""The agent that `regrade` and `accept` use: it returns stored traces, so that they can be graded again."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nofluke.core.errors import Ungraded
from nofluke.core.plan import PlannedCase, PlannedCheck
from nofluke.core.protocols import Agent, Needs, TrialContext
from nofluke.core.results import TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import is_blanked
from nofluke.core.verdicts import EarlierVerdicts


@dataclass
class StoredAnswers(Agent):
    """Returns the stored traces of one case, with the earlier grades that still hold."""

    key = main = "stored"
    is_recorded = True
    planned: PlannedCase
    trial_at: Callable[[int], TrialRecord | None]
    graded_by: list[str]  # The fingerprint of the check behind each of a trial's grades.
    run: str  # The id of the run that has the trials.
    _: KW_ONLY
    edited: bool = False  # The case's `expected` or `meta` has changed, and any check may read those.
    keeps_grades: bool = False  # An unchanged check keeps its grade, and does not run again.
    verdicts_at: Callable[[int], EarlierVerdicts] | None = None  # Those that a judge need not give again.

    async def answer(self, context: TrialContext) -> None:
        trial = self.trial_at(context.trial.index)
        if trial is None:
            raise Ungraded(f"run {self.run} holds no answer for this trial")
        context.trace, context.stored_calls = trial.trace, trial.calls
        if trial.status == "ungraded" and not trial.grades:
            raise Ungraded(trial.reason)
        context.carried, impossible = self._carried(trial)
        context.carried |= impossible
        if self.verdicts_at:
            context.earlier_verdicts = self.verdicts_at(context.trial.index)

    def can_grade(self, trial: TrialRecord) -> bool:
        """Tell whether each check has an earlier grade, or all that it needs to give a new one."""
        return not trial.grades or not self._carried(trial)[1]

    def _carried(self, trial: TrialRecord) -> tuple[dict[int, CheckResult], dict[int, CheckResult]]:
        """Return the earlier grades to keep, and an ungraded result for each check that cannot run.

        A grade is kept if a person gave it, or if the trace no longer has all that the check saw.
        """
        earlier = dict(zip(self.graded_by, trial.grades, strict=False))
        redacted, carried, impossible = is_blanked(trial.trace), {}, {}
        for position, check in enumerate(self.planned.checks):
            if check.skipped and self.keeps_grades:
                continue
            obstacle = _obstacle(check, redacted)
            old = earlier.get(check.fingerprint) or earlier.get(check.former)
            if old and self._still_holds(old, check, has_obstacle=bool(obstacle)):
                free = [_unpaid(judgement) for judgement in old.judgements]
                carried[position] = old._replace(check=check.name, judgements=free)
            elif obstacle:
                impossible[position] = CheckResult(check.name, None, None, f"{obstacle}; run the suite")
        return carried, impossible

    def _still_holds(self, old: CheckResult, check: PlannedCheck, *, has_obstacle: bool) -> bool:
        by_person = any(question.by == "person" for question in check.questions)
        if old.passed is not None and (self.keeps_grades or by_person):
            return True
        return has_obstacle and old.status != "skipped" and not self.edited


def _unpaid(judgement: dict[str, Any]) -> dict[str, Any]:
    kept = {"kept": True} if judgement["replies"] and judgement["passed"] is not None else {}
    return {**judgement, "cost": 0.0, "tokens": 0, **kept}


def _obstacle(check: PlannedCheck, redacted: bool) -> str | None:
    """Return why a check cannot run on a stored trace, or None if it can."""
    for need, what in ((Needs.FOLDER, "folder"), (Needs.FIXTURE, "fixture")):
        if need in check.needs:
            return f"it needs the {what}, which is gone"
    return "a secret was blanked out of this trace" if redacted else None
