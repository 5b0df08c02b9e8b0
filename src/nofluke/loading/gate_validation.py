"""Refuses a gate with a part that could never apply, since that part would pass unnoticed."""

from collections.abc import Sequence

from nofluke.core.config import given
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.plan import PlannedCase
from nofluke.loading.suites import LoadedSuite

ADD_BASELINE = "add `baseline: FILE` to the gate, and run `nofluke accept`"


def validate_gate(loaded: LoadedSuite, cases: Sequence[PlannedCase], *, has_baseline: bool) -> None:
    """Check the gate against `cases`, which are all of the suite's, selected or not."""

    def refusal(problem: str, fix: str, *keys: str) -> NoflukeError:
        return NoflukeError(problem, fix, loaded.place("gate", *keys))

    gate, ids = loaded.suite.gate, {planned.id for planned in cases}
    tags = {tag for planned in cases for tag in planned.case.tags}
    checks = {check.name for planned in cases for check in planned.checks}
    if given(gate.drift) and not has_baseline:
        raise refusal("`drift` needs a baseline", ADD_BASELINE, "drift")
    for tag, thresholds in gate.tags.items():
        if tag not in tags:
            problem = f"the gate names the tag {tag!r}, which no case has"
            raise refusal(problem, suggest(tag, tags), "tags", tag)
        if not thresholds.has_threshold:
            raise refusal(f"the gate on tag {tag!r} has no threshold", "add `pass_rate:`", "tags", tag)
    for name, threshold in gate.checks.items():
        if name not in checks:
            problem = f"the gate names the check {name!r}, which no case has"
            raise refusal(problem, suggest(name, checks), "checks", name)
        if threshold.pass_rate is None and threshold.mean is None:
            problem = f"the gate on check {name!r} has no threshold"
            raise refusal(problem, "add `pass_rate:` or `mean:`", "checks", name)
    if gate.classes and loaded.suite.classification is None:
        raise refusal("`classes` needs `classification`", "add `classification: {}` to the suite", "classes")
    if gate.calibrated and not any(check.asks_judge for planned in cases for check in planned.checks):
        raise refusal("no check uses a judge", "remove `calibrated`", "calibrated")
    for case_id in gate.quarantine:
        if case_id not in ids:
            problem = f"the gate quarantines the case {case_id!r}, which the suite does not have"
            raise refusal(problem, suggest(case_id, [planned.id for planned in cases]), "quarantine", case_id)
    if gate.quarantine and ids <= gate.quarantine.keys():
        problem = "every case is quarantined, so the gate would check nothing"
        raise refusal(problem, "take at least one out of `quarantine`", "quarantine")
