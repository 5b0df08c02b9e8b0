"""Settles which of a suite's files its judge sees, and makes that part of the fingerprints."""

from collections.abc import Iterable
from dataclasses import replace

from nofluke.agents.judge import SuiteJudge
from nofluke.agents.judge_files import JudgeFiles
from nofluke.agents.kinds import KINDS
from nofluke.core.case import Case, variations_of
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.parts import Template, Workspace, fingerprint
from nofluke.core.plan import PlannedCheck
from nofluke.core.references import leaves
from nofluke.core.suite import Suite
from nofluke.loading.cases import LoadedCase


def gives_files_to_models(suite: Suite) -> bool:
    """Tell whether a model is to get all of a case's `files`, text included.

    The answer is the same for every variant, so that one judge sees the same of them all.
    """
    return _setting(suite) is True or has_model_agent(suite)


def has_model_agent(suite: Suite) -> bool:
    agents = (agent for agent in (suite.agent, *suite.variants.values()) if isinstance(agent, dict))
    return any(agent.keys() & KINDS.keys() == {"model"} for agent in agents)


def show_judge_files(
    suite: Suite, cases: Iterable[LoadedCase], workspace: Workspace, place: str | None
) -> None:
    """Have the suite's judge see the cases' files. A calibration made without any no longer holds."""
    if not isinstance(judge := workspace.judge, SuiteJudge):
        return
    if not isinstance(setting := _setting(suite), bool | None):
        raise NoflukeError(f"the judge's `files` is {quoted(setting, 60)}", "write true or false", place)
    judge.note_inputs()
    judge.files = JudgeFiles(judge.sample, "all" if gives_files_to_models(suite) else "media", workspace)
    if setting is False:
        judge.files.wanted = "none"
    for loaded in cases:
        if any(map(_asks_judge, loaded.checks)):
            with placed(loaded.place):
                if _signature(judge.files, variations_of(loaded.case)):
                    judge.record["fingerprint"] = fingerprint([judge.record["fingerprint"], "files"])
                    return


def with_judge_files(
    checks: list[PlannedCheck], variations: list[Case], workspace: Workspace
) -> list[PlannedCheck]:
    """Return a case's checks, with new fingerprints for those whose judge sees a file."""
    judge = workspace.judge
    if not isinstance(judge, SuiteJudge) or not judge.files or not any(one.asks_judge for one in checks):
        return checks
    if not (seen := _signature(judge.files, variations)):
        return checks
    return [
        replace(one, fingerprint=fingerprint([one.fingerprint, seen]), former=fingerprint([one.former, seen]))
        if one.asks_judge
        else one
        for one in checks
    ]


def _setting(suite: Suite) -> object:
    return suite.judge.get("files") if isinstance(suite.judge, dict) else None


def _signature(files: JudgeFiles, variations: list[Case]) -> list[str]:
    return list(dict.fromkeys(name for case in variations for name in files.signature(case)))


def _asks_judge(check: object) -> bool:
    """Tell whether a check, or one inside it, is a `judge` check."""
    if not isinstance(check, Template):
        return False
    return check.cls.key in ("judge", "not_judge") or any(map(_asks_judge, leaves(check.fields)))
