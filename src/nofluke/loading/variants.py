"""Builds a variant's agent and simulated user: the suite's own, with some of their keys changed."""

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
    changes = like(changes, {key: value for key, value in changes.items() if key != "user"})
    if not changes and "user" in variants[variant]:
        return agent
    agent = as_mapping(agent)
    another_kind = not isinstance(agent, dict) or any(kind in changes and kind not in agent for kind in KINDS)
    return changes if another_kind else _merged(agent, changes)


def user_of(loaded: LoadedSuite, variant: str | None) -> tuple[Any, str | None]:
    """Return the settings of a variant's simulated user, or None if it has none, and their place."""
    user, changes = loaded.suite.user, loaded.suite.variants.get(variant or "")
    if not isinstance(changes, dict) or "user" not in changes:
        return user, loaded.place("user")
    user, changes = ({"agent": one} if callable(one) else one for one in (user, changes["user"]))
    if isinstance(user, dict) and isinstance(changes, dict) and changes.keys() & {"model", "agent"}:
        same_model = "model" in changes and "model" in user
        user = like(user, {key: user[key] for key in user if same_model or key in ("goal", "max_turns")})
    return _merged(user, changes), loaded.place("variants", variant, "user")


def _merged(base: Any, changes: Any) -> Any:
    """Merge mappings at any depth, so that a variant can change one of `params` and keep the others."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    merged = like(changes, {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}})
    if isinstance(base, Located) and isinstance(changes, Located):
        kept = {key: text for key, text in base.typed.items() if key not in changes}
        merged.lines, merged.typed = {**base.lines, **changes.lines}, {**kept, **changes.typed}
    return merged
