"""Builds a variant's agent: the suite's agent with some of its keys changed."""

from typing import Any

from nofluke.agents.kinds import KINDS, as_mapping
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import Located, like
from nofluke.loading.suites import LoadedSuite


def agent_of(loaded: LoadedSuite, variant: str | None) -> Any:
    """Return the settings of a variant's agent, as if the suite had written them out in full."""
    agent, variants = loaded.suite.agent, loaded.suite.variants
    if variant is None:
        return agent
    if variant not in variants:
        problem = f"the suite has no variant {variant!r}"
        raise NoflukeError(problem, suggest(variant, variants), loaded.place("variants"))
    changes = variants[variant]
    if not isinstance(changes, dict):
        return agent if changes is None else changes
    agent = as_mapping(agent)
    another_kind = not isinstance(agent, dict) or any(kind in changes and kind not in agent for kind in KINDS)
    return changes if another_kind else _merged(agent, changes)


def _merged(base: Any, changes: Any) -> Any:
    """Merge mappings at any depth, so that a variant can change one of `params` and keep the others."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    merged = like(changes, {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}})
    if isinstance(base, Located) and isinstance(changes, Located):
        kept = {key: text for key, text in base.typed.items() if key not in changes}
        merged.lines, merged.typed = {**base.lines, **changes.lines}, {**kept, **changes.typed}
    return merged
