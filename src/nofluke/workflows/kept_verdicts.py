"""Decides which of an earlier run's verdicts a regrade may keep, so that the judge is not paid twice."""

from dataclasses import dataclass

from nofluke.agents.judge import SuiteJudge
from nofluke.core.fingerprints import same_content
from nofluke.core.plan import Plan, PlannedCase, PlannedCheck
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.core.verdicts import EarlierVerdicts
from nofluke.store.store import Store
from nofluke.store.trials import one_trial


@dataclass
class JudgedCase:
    """A case in a run that the same judge graded."""

    store: Store
    run: RunRecord
    position: int
    unchanged: list[int]  # The positions of the checks that would put the same questions as they did then.


def verdicts_in(cases: list[JudgedCase], index: int) -> EarlierVerdicts:
    """Return the verdicts that the trials with this index got."""
    verdicts = EarlierVerdicts()
    for case in cases:
        if trial := one_trial(case.store, case.run, case.position, index):
            verdicts.add(trial, case.unchanged)
    return verdicts


def has_same_judge(run: RunRecord, plan: Plan) -> bool:
    """Tell whether a plan's judge has the settings, the code and the prompt files that a run's had."""
    judge = plan.workspace.judge
    if not isinstance(judge, SuiteJudge) or not run.judge:
        return False
    if run.judge.get("content") != judge.record["content"]:
        return False
    return all(run.sources.get(name, now) == now for name, now in judge.sources.items())


def unchanged_checks(case: CaseRecord, planned: PlannedCase) -> list[int]:
    """Return the positions of a stored case's checks that would show the judge the same as they did then."""
    if "input" not in case.fingerprints or not same_content(case.fingerprints, planned.fingerprints):
        return []
    today = {check.fingerprint for check in planned.checks if _has_one_output(check)}
    return [position for position, then in enumerate(case.check_fingerprints) if then in today]


def _has_one_output(check: PlannedCheck) -> bool:
    """Tell whether a check looks at no second output, which its fingerprint would not cover."""
    return not check.against_baseline and all(question.calls < 2 for question in check.questions)
