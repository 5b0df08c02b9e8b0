"""Loading the checks and agents that other packages add through entry points."""

import dataclasses
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from nofluke.core.config import type_adapter
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, describe, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PluginGroup = Literal["checks", "agents"]
_METHODS = {"checks": "grade", "agents": "answer"}


@cache
def plugins(group: PluginGroup) -> dict[str, "EntryPoint"]:
    """Return the installed plugins by name, without importing any of them."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"nofluke.{group}")}


def plugin_class(group: PluginGroup, name: str) -> Any:
    """Import a plugin and return its class."""
    point, fix = plugins(group)[name], "reinstall the package that provides it, or tell its author"
    try:
        cls = point.load()
    except Exception as error:
        problem = f"the plugin `{name}` ({point.value}) did not load: {describe(error)}"
        raise NoflukeError(problem, fix) from None
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls) and hasattr(cls, _METHODS[group])):
        raise NoflukeError(f"the plugin `{name}` is not a dataclass with a `{_METHODS[group]}` method", fix)
    return cls


def instantiate(cls: Any, name: str, settings: Any) -> Any:
    """Build a plugin's dataclass from a mapping of its fields, or from the value of its first field."""
    fields = [field.name for field in dataclasses.fields(cls) if field.init]
    given = dict(settings) if isinstance(settings, dict) else dict.fromkeys(fields[:1], settings)
    for key in given:
        if key not in fields:
            raise NoflukeError(f"`{name}` has no setting {key!r}", suggest(str(key), fields))
    try:
        return type_adapter(cls).validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join([name, *map(str, first["loc"])])
        problem, fix = f"{where}: {first['msg']}, in {quoted(settings, 60)}", "change the value"
    except Exception as error:
        problem, fix = f"the plugin `{name}` did not start: {describe(error)}", "check its settings"
    raise NoflukeError(problem, fix)
