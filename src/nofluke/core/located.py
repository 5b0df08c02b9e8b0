"""Dicts and lists that remember their file and lines, so that an error can name the place."""

from collections.abc import Iterable, Mapping
from typing import Any


class Located:
    file: str = ""
    line: int = 0
    lines: Mapping[Any, int] = {}  # By key or index.
    typed: Mapping[Any, str] = {}  # How values such as `True` and `~` were spelt, by key or index.


class LocatedMap(Located, dict[str, Any]):
    pass


class LocatedList(Located, list[Any]):
    pass


def place_of(container: Any, path: Iterable[Any] = ()) -> str | None:
    """Return `file:line` of the deepest value on `path` whose place is known."""
    if not path and isinstance(container, Located) and container.file:  # As for each row of a file.
        return f"{container.file}:{container.line}" if container.line else container.file
    place = None
    key: Any
    for key in (*path, None):
        if isinstance(container, Located) and container.file:
            line = container.lines.get(key) or (0 if place else container.line)
            place = f"{container.file}:{line}" if line else place or container.file
        try:
            container = container[key] if isinstance(container, Mapping | list) else None
        except (LookupError, TypeError):
            break
    return place


def like(source: Any, content: Any) -> Any:
    """Return `content`, a new dict or list, with the file and lines of `source`."""
    if not isinstance(source, Located):
        return content
    copy = LocatedMap(content) if isinstance(content, dict) else LocatedList(content)
    vars(copy).update(vars(source))
    return copy


def rekeyed(source: Mapping[str, Any], names: Mapping[str, str]) -> Any:
    """Return a copy of `source` with some keys renamed. Each key keeps its line."""
    copy = like(source, {names.get(key, key): value for key, value in source.items()})
    if isinstance(source, Located):
        copy.lines = {names.get(key, key): line for key, line in source.lines.items()}
        copy.typed = {names.get(key, key): text for key, text in source.typed.items()}
    return copy
