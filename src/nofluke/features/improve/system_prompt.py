"""Reads and replaces the system prompt of any kind of agent that has one."""

from dataclasses import replace
from typing import Any

from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent
from nofluke.core.references import Reference, leaves
from nofluke.files.prompts import prompt_text


def takes_system(agent: Template[Agent]) -> bool:
    return bool(agent.cls.system_path(agent.fields))


def system_of(agent: Template[Agent], workspace: Workspace) -> str:
    """Return the text of the agent's system prompt, or "" if the suite gives it none."""
    path = agent.cls.system_path(agent.fields)
    written: Any = agent.fields
    for key in path:
        written = written.get(key) if isinstance(written, dict) else None
    with placed(agent.place):
        if any(isinstance(leaf, Reference) for leaf in leaves(written)):
            raise NoflukeError("`system` differs from case to case", "give every case the same one")
        return prompt_text(written, ".".join(path), workspace) or ""


def with_system(agent: Template[Agent], text: str) -> Template[Agent]:
    """Return the agent with `text` as its system prompt. A `$input` or `${NAME}` in it stays plain text."""
    return replace(agent, fields=_with_value(agent.fields, agent.cls.system_path(agent.fields), text))


def _with_value(fields: Any, path: tuple[str, ...], value: str) -> Any:
    if not path:
        return value
    fields = fields if isinstance(fields, dict) else {}
    return like(fields, {**fields, path[0]: _with_value(fields.get(path[0]), path[1:], value)})
