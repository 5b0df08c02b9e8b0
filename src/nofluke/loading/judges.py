"""Loading a suite's `judge`, and listing the questions that a case's checks ask."""

from collections import Counter
from dataclasses import replace
from typing import Any

from nofluke.agents.judge import SuiteJudge
from nofluke.agents.kinds import KINDS
from nofluke.agents.parse import parse_agent, template_of
from nofluke.core.case import Case
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like, place_of
from nofluke.core.parts import Template, Workspace, content_fingerprint, fingerprint
from nofluke.core.plan import PlannedCase, PlannedCheck
from nofluke.core.protocols import Agent, FieldRole, Needs
from nofluke.core.questions import Question
from nofluke.core.references import VALIDATION_TRIAL
from nofluke.core.secrets import redact
from nofluke.core.suite import Suite
from nofluke.files.prompts import prompt_text
from nofluke.files.python.dependencies import dependencies_of
from nofluke.files.python.loader import load_function
from nofluke.loading.calibrations import calibration_of

_OWN_KEYS = ("prompt", "calibration", "files")
# Where a model is reached does not make it another judge: a calibration must hold on any machine.
_NOT_BEHAVIOUR = ("url", "price")


def load_judge(written: Any, workspace: Workspace, place: str | None = None) -> None:
    """Set `workspace.judge`. A function stands for `{agent: ...}`, and text for `{model: ...}`."""
    if written is None:
        return
    with placed(place):
        if not isinstance(written, dict):
            written = {"agent" if callable(written) else "model": written}
        template = _template(like(written, {k: v for k, v in written.items() if k not in _OWN_KEYS}), place)
        case = Case(id="judge", input="judge", meta={"schema": {}})
        sample = template.bind(workspace, case, VALIDATION_TRIAL)
        named = getattr(sample, sample.main)
        with placed(place_of(written, ["calibration"])):
            calibration = calibration_of(written.get("calibration"), workspace)
        prompt = prompt_text(written.get("prompt"), "prompt", workspace)
        record = {
            "name": redact(named) if sample.key == "model" else f"{sample.key} agent",
            "fingerprint": fingerprint([sample.key, _portable_identity(sample)]),
            "content": content_fingerprint([sample.key, behaviour_of(sample, workspace), prompt]).now,
            "calibration": calibration,
        }
        workspace.judge = SuiteJudge(template if template.roots else sample, prompt, record, workspace)


def _portable_identity(agent: Agent) -> Any:
    if isinstance(identity := agent.identity(), dict):
        return {key: value for key, value in identity.items() if key not in _NOT_BEHAVIOUR}
    return identity


def behaviour_of(agent: Agent, workspace: Workspace) -> Any:
    """Return what identifies a judge or a user to a baseline. For a function, the code that it reaches."""
    identity = _portable_identity(agent)
    if agent.field_roles.get(agent.main) is not FieldRole.FUNCTION:
        return identity
    function = load_function(getattr(agent, agent.main), workspace)
    # The function is kept so that its id is not reused.
    _, code = workspace.once(("reaches", id(function)), lambda: (function, dependencies_of(function)))
    return {**identity, agent.main: code.fingerprint}


def _template(written: dict[str, Any], place: str | None) -> Template[Agent]:
    if "agent" in written:
        if extra := [key for key in written if key != "agent"]:
            fix = "put the agent's own keys inside `agent`; beside it go `prompt`, `calibration`, `files`"
            problem = f"the judge has both `agent` and `{extra[0]}`"
            raise NoflukeError(problem, fix, place_of(written, extra[:1]))
        return parse_agent(written["agent"], place)
    if "model" not in written and (not written or written.keys() & {*KINDS}):
        fix = 'write `judge: {model: "openai:NAME"}`, or `judge: {agent: {...}}` for any kind of agent'
        raise NoflukeError(f"the judge is {quoted(list(written), 60)}, with no `model` or `agent`", fix)
    from nofluke.agents.judge_model import JudgeModel

    return template_of(JudgeModel, written, place)


def questions_of(checks: list[PlannedCheck]) -> list[Question]:
    """Return the questions of a case's checks, each with its position and a unique name."""
    seen: Counter[str] = Counter()
    questions = []
    for position, check in enumerate(checks):
        for question in check.questions:
            seen[check.name] += 1
            name = check.name if seen[check.name] == 1 else f"{check.name}#{seen[check.name]}"
            questions.append(replace(question, position=position, name=name))
    return questions


def ask_where_scores_count(cases: list[PlannedCase], suite: Suite) -> None:
    """Have a costly check run even in a failed trial, if a gate or a `when` depends on its score."""
    mentions = [one for planned in cases if planned.condition for one in planned.condition.mentions.values()]
    scored = {case_id for case_id, field in mentions if field == "score"}
    for planned in cases:
        for position, check in enumerate(planned.checks):
            if check.questions and (check.name in suite.gate.checks or planned.id in scored):
                planned.checks[position] = replace(check, needs=check.needs & ~Needs.SKIP_IF_FAILED)
