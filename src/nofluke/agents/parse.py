"""Parsing a suite's `agent`, written in YAML or Python, into a template to bind to each case."""

import os
import re
from collections.abc import Callable
from typing import Any

from nofluke.agents.kinds import KINDS, all_kinds, as_mapping, kind_of
from nofluke.core.config import field_names, refuse_unknown_keys
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import like, place_of, rekeyed
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent
from nofluke.core.references import with_references
from nofluke.core.secrets import hide
from nofluke.files.env_file import env_file
from nofluke.files.python.plugins import plugins

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")


def parse_agent(written: Any, place: str | None) -> Template[Agent]:
    if not isinstance(written, str) or ":" in written:  # Any other text is reported as it was written.
        written = as_mapping(written)
    with placed(place):
        cls = _class_of(written)
        return template_of(cls, written if cls.key in KINDS else rekeyed(written, {cls.key: cls.main}), place)


def template_of(cls: type[Agent], written: dict[str, Any], place: str | None) -> Template[Agent]:
    refuse_unknown_keys(cls, written)
    # Double the `$` of a leading `$${NAME}`, because reading references removes one.
    written = _map_text(written, None, lambda text, _: f"${text}" if text.startswith("$${") else text)
    return Template(cls, with_environment(with_references(written, place), place), place)


def _class_of(written: Any) -> type[Agent]:
    if not isinstance(written, dict) or not written:
        fix = 'write `agent: {python: "file.py:function"}`'
        raise NoflukeError(f"the agent is {quoted(written, 60)}", fix)
    kinds = [key for key in written if key in KINDS]
    if len(kinds) > 1:
        problem = f"the agent is both `{kinds[0]}` and `{kinds[1]}`"
        raise NoflukeError(problem, "keep one", place_of(written, [kinds[1]]))
    if kind := kind_of(written):
        return kind
    if from_plugins := [key for key in written if key in plugins("agents")]:
        from nofluke.agents.plugin import plugin_agent

        return plugin_agent(from_plugins[0])
    settings = {name for kind in all_kinds() for name in field_names(kind)}
    for key in written:
        if key not in settings:
            fix = suggest(str(key), [*KINDS, *plugins("agents")])
            raise NoflukeError(f"no kind of agent is named {key!r}", fix, place_of(written, [key]))
    raise NoflukeError("the agent does not say what kind it is", f"add one of: {', '.join(KINDS)}")


def with_environment(value: Any, place: str | None) -> Any:
    """Replace each `${NAME}` in nested settings by that variable's value, which becomes a secret."""

    def expand(text: str, place: str | None) -> str:
        def variable(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]  # `$${NAME}` stands for the text `${NAME}`.
            if not os.environ.get(match[2]):
                where = " or put it in .env beside the suite" if env_file.is_enabled else ""
                fix = f"export {match[2]}{where}, or write ${match[0]} for the text itself"
                raise NoflukeError(f"the environment variable {match[2]} is not set", fix, place)
            hide(os.environ[match[2]])
            return os.environ[match[2]]

        return _VARIABLE.sub(variable, text)

    return _map_text(value, place, expand)


def _map_text(value: Any, place: str | None, change: Callable[[str, str | None], str]) -> Any:
    if isinstance(value, dict):
        mapped = {key: _map_text(value[key], place_of(value, [key]) or place, change) for key in value}
        return like(value, mapped)
    if isinstance(value, list):
        return like(value, [_map_text(item, place, change) for item in value])
    return change(value, place) if isinstance(value, str) else value
