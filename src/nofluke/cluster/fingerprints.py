"""Checks that a worker loaded the same suite as the client, since its results are stored as the client's."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import USER
from nofluke.core.parts import Template, fingerprint
from nofluke.core.plan import Plan
from nofluke.core.protocols import FieldRole
from nofluke.core.references import VALIDATION_TRIAL
from nofluke.core.secrets import MARK, is_secret_name

PartFingerprints = dict[str, str]  # By a description of the part, for the error message.


def part_fingerprints(plan: Plan, root: Path | None = None) -> PartFingerprints:
    """Return a fingerprint of each part of a plan. On a worker, `root` holds the client's files."""
    fingerprints = {
        "the list of cases": digest([planned.id for planned in plan.cases]),
        "the input of a case": digest([planned.fingerprints.get("input") for planned in plan.cases]),
        "an expected value": digest([planned.fingerprints["expected value"] for planned in plan.cases]),
        "the list of checks": digest([[check.name for check in planned.checks] for planned in plan.cases]),
        "the judge": digest(plan.workspace.judge and plan.workspace.judge.record["name"]),
    }
    if plan.path is not None:  # The functions of a Suite may have come without their source.
        fingerprints["a check"] = digest([planned.fingerprints["checks"] for planned in plan.cases])
        fingerprints["the simulated user"] = digest(
            [planned.fingerprints.get(USER) for planned in plan.cases]
        )
        fingerprints |= {f"the {hook}": plan.fingerprints[hook] for hook in ("fixture", "state")}
    for setting, value, is_code in _agent_settings(plan):
        if not is_code or "\n" in value:  # Code on one line is only the name of a function.
            what = "code" if is_code else f"`{setting}`"
            fingerprints[f"the agent's {what}"] = fingerprint(_portable(value, root))
    return fingerprints


def refuse_differences(ours: PartFingerprints, clients: PartFingerprints) -> None:
    for what, value in ours.items():
        if clients.get(what, value) != value:
            raise NoflukeError(
                f"{what} is not the same as on the client",
                "give both the same installed code, and the same environment variables apart from secrets",
            )


def _agent_settings(plan: Plan) -> list[tuple[str, Any, bool]]:
    """Return the name and value of each of the agent's settings, and whether it is Python code."""
    first = plan.cases[0]
    agent = first.agent
    if isinstance(agent, Template):
        with suppress(NoflukeError):  # It needs what a fixture yields.
            agent = agent.bind(plan.workspace, first.variations[0], VALIDATION_TRIAL)
    assert agent is not None
    if isinstance(agent, Template):
        functions = [key for key, role in agent.cls.field_roles.items() if role is FieldRole.FUNCTION]
        return [(key, value, False) for key, value in agent.fields.items() if key not in functions]
    identity = agent.identity()
    settings = identity if isinstance(identity, dict) else {agent.key: identity}
    return [(key, value, agent.field_roles.get(key) is FieldRole.FUNCTION) for key, value in settings.items()]


def _portable(value: Any, root: Path | None) -> Any:
    """Return a setting without what may differ between machines: the root folder and secrets."""
    if isinstance(value, dict):
        return {key: _portable(item, root) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item, root) for item in value]
    if not isinstance(value, str | Path):
        return value
    text = str(value).replace(str(root), "") if root else str(value)
    if "\n" not in text:  # Code and prompts are the same text everywhere, even if a placeholder is in it.
        secrets = [secret for name, secret in os.environ.items() if is_secret_name(name)]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, MARK) if len(secret) >= 6 else text
    return text
