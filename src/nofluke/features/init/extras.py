"""Which of nofluke's extras a suite needs, told from its text so that none has to be installed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nofluke.core.errors import NoflukeError
from nofluke.files.text import format_of, read_lines

_BY_EMBEDDING = re.compile(r"""\bby["']*\s*:\s*["']*embedding\b""")
_INSTRUMENTED = re.compile(r"opentelemetry|openinference|logfire|traceloop|\binstrument(?:_all|\s*=)")


def extras_for(suite: dict[str, Any], folder: Path, root: Path) -> list[str]:
    """Return the extras for a suite as it is written. It is in `folder`, of the project at `root`."""
    variants = suite.get("variants")
    judge = {"model": judge} if isinstance(judge := suite.get("judge"), str) else _expanded(judge)
    written = [
        suite.get("agent"),
        judge,
        judge.get("agent"),
        *(variants.values() if isinstance(variants, dict) else ()),
    ]
    agents = [_expanded(one) for one in written]
    cases = suite.get("cases") if isinstance(suite.get("cases"), list) else []
    names = [entry.get("file") for entry in cases or () if isinstance(entry, dict)]
    names += [agent.get("recorded") for agent in agents]
    names += [gate.get("baseline")] if isinstance(gate := suite.get("gate"), dict) else []
    data = [folder / name for name in names if isinstance(name, str)]
    code = [folder / str(agent["python"]).rpartition(":")[0] for agent in agents if "python" in agent]
    declared = [one / name for one in (folder, root) for name in ("requirements.txt", "pyproject.toml")]
    needed = {
        "embeddings": any(one.get("by") == "embedding" for one in _mappings(suite))
        or _mention(data, _BY_EMBEDDING),
        "mcp": any(agent.get("mcp") for agent in agents),
        "otel": bool(code) and _mention([*code, *declared], _INSTRUMENTED),
        "providers": any(_needs_provider(agent.get("model")) for agent in agents),
        "xlsx": any(format_of(path) == ".xlsx" for path in data),
    }
    return [extra for extra, is_needed in needed.items() if is_needed]


def _expanded(agent: Any) -> dict[str, Any]:
    if isinstance(agent, str):
        return {"python": agent}
    return agent if isinstance(agent, dict) else {}


def _needs_provider(model: Any) -> bool:
    """A model that comes from a variable may be any provider's."""
    return isinstance(model, str) and (":" in model or "${" in model) and not model.startswith("openai:")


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
