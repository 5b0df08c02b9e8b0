"""Reading and replacing an agent's system prompt, whatever the kind of agent."""

from dataclasses import replace
from typing import Any

from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent
from nofluke.core.references import Reference, leaves
from nofluke.files.prompts import prompt_text

_HOLDERS = {"agentbase": "agentbase", "python": "params"}  # The key that `system` stands under.


def takes_system(agent: Template[Agent]) -> bool:
    """A Python function takes one only if the suite gives it one."""
    return agent.cls.key in ("model", "agentbase") or (
        agent.cls.key == "python" and "system" in _holder(agent)
    )


def system_of(agent: Template[Agent], workspace: Workspace) -> str:
    written = _holder(agent).get("system")
    with placed(agent.place):
        if any(isinstance(leaf, Reference) for leaf in leaves(written)):
            raise NoflukeError("`system` differs from case to case", "give every case the same one")
        setting = "params.system" if agent.cls.key == "python" else "system"
        return prompt_text(written, setting, workspace) or ""


def with_system(agent: Template[Agent], text: str) -> Template[Agent]:
    """The template is already parsed, so a `$input` or a `${NAME}` in `text` stays text."""
    changes: dict[str, Any] = {"system": text}
    if key := _HOLDERS.get(agent.cls.key):
        changes = {key: like(_holder(agent), {**_holder(agent), **changes})}
    return replace(agent, fields=like(agent.fields, {**agent.fields, **changes}))


def _holder(agent: Template[Agent]) -> dict[str, Any]:
    holder = agent.fields.get(key) if (key := _HOLDERS.get(agent.cls.key)) else agent.fields
    return holder if isinstance(holder, dict) else {}
