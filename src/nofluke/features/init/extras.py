"""Finds the extras of nofluke that a suite needs. It reads only text, so none has to be installed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import all_kinds, as_mapping, field_roles_of
from nofluke.core.errors import NoflukeError
from nofluke.core.protocols import FieldRole
from nofluke.files.formats import row_format
from nofluke.files.text import read_lines

_BY_EMBEDDING = re.compile(r"""\bby["']*\s*:\s*["']*embedding\b""")
_INSTRUMENTED = re.compile(r"opentelemetry|openinference|logfire|traceloop|\binstrument(?:_all|\s*=)")


def extras_for(suite: dict[str, Any], folder: Path, root: Path) -> list[str]:
    """Return the extras for a suite as it is written. It is in `folder`, of the project at `root`."""
    judge = {"model": judge} if isinstance(judge := suite.get("judge"), str) else _expanded(judge)
    written = [suite.get("agent"), judge, judge.get("agent")]
    if isinstance(variants := suite.get("variants"), dict):
        written += variants.values()
    for user in [_expanded(_expanded(one).get("user")) for one in (suite, *written)]:
        written += [user, user.get("agent")]
    agents = [_expanded(one) for one in written]
    cases = suite.get("cases") if isinstance(suite.get("cases"), list) else []
    names = [entry.get("file") for entry in cases or () if isinstance(entry, dict)]
    names += _settings_in(agents, FieldRole.PATH)
    names += [gate.get("baseline")] if isinstance(gate := suite.get("gate"), dict) else []
    data = [folder / name for name in names if isinstance(name, str)]
    code = [folder / str(address).rpartition(":")[0] for address in _settings_in(agents, FieldRole.FUNCTION)]
    declared = [one / name for one in (folder, root) for name in ("requirements.txt", "pyproject.toml")]
    needed = {
        "embeddings": any(one.get("by") == "embedding" for one in _mappings(suite))
        or _mention(data, _BY_EMBEDDING),
        "otel": bool(code) and _mention([*code, *declared], _INSTRUMENTED),
    }
    needed |= {one.extra: True for one in map(row_format, data) if one and one.extra}
    by_agents = {extra for kind in all_kinds() for agent in agents for extra in kind.extras(agent)}
    return sorted(by_agents | {extra for extra, is_needed in needed.items() if is_needed})


def _expanded(agent: Any) -> dict[str, Any]:
    agent = as_mapping(agent)
    return agent if isinstance(agent, dict) else {}


def _settings_in(agents: list[dict[str, Any]], role: FieldRole) -> list[Any]:
    """Return the values of the agents' settings that have this role."""
    return [agent[key] for agent in agents for key in agent if field_roles_of(agent).get(key) is role]


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _mappings(item)


def _mention(paths: list[Path], pattern: re.Pattern[str]) -> bool:
    for path in paths:
        with suppress(NoflukeError):  # A file that is missing, or is not text, is the run's to report.
            if any(map(pattern.search, read_lines(path))):
                return True
    return False
