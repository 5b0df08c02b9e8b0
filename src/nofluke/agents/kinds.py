"""The table of agent kinds. To add a kind, write a subclass of `Agent` and give it a line here."""

from pkgutil import resolve_name
from typing import Any

from nofluke.core.protocols import Agent, FieldRole

# By the key that a suite writes. A kind's module is imported only when a suite uses it.
KINDS = {
    "python": "nofluke.agents.python:PythonAgent",
    "model": "nofluke.agents.model:ModelAgent",
    "command": "nofluke.agents.command:CommandAgent",
    "http": "nofluke.agents.http:HttpAgent",
    "agentbase": "nofluke.agents.agentbase:AgentbaseAgent",
    "recorded": "nofluke.agents.recorded:RecordedAgent",
}


def all_kinds() -> list[type[Agent]]:
    """Import and return the class of every built-in kind."""
    return [resolve_name(address) for address in KINDS.values()]


def as_mapping(written: Any) -> Any:
    """Expand the short form of an agent, which is a function or its address."""
    return {"python": written} if callable(written) or isinstance(written, str) else written


def kind_of(written: Any) -> type[Agent] | None:
    """Return the class of the agent that a suite wrote, or None if it names no built-in kind."""
    if isinstance(written := as_mapping(written), dict):
        return next((resolve_name(KINDS[key]) for key in written if key in KINDS), None)
    return None


def is_recorded(written: Any) -> bool:
    """Tell whether the agent that a suite wrote returns recorded traces instead of running."""
    kind = kind_of(written)
    return kind is not None and kind.is_recorded


def field_roles_of(written: dict[str, Any]) -> dict[str, FieldRole]:
    """Return the roles of an agent's fields. A plugin or a variant may use those of any kind."""
    if kind := kind_of(written):
        return kind.field_roles
    return {key: role for kind in all_kinds() for key, role in kind.field_roles.items()}
