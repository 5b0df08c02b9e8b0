"""Adding to a list in a YAML file, and leaving every other character of the file as it is."""

import io
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, UnixFileLock
from ruamel.yaml import YAML
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent, NodeEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.tokens import FlowEntryToken

from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.located import Located
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.files.yaml import read_yaml

_TAG = "tag:yaml.org,2002:"
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")  # Unless escaped.
_SHORT = 70  # A collection up to this long goes on one line.


def _yaml_text(value: Any) -> str:
    """Return YAML text that `read_yaml` reads back as `value`."""
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.width = 2**30
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.serialize(_node(value, None, depth=0), text)
    return text.getvalue()


def _node(value: Any, typed: str | None, depth: int) -> Node:
    if isinstance(value, str):
        # Only whole printable lines, with no space at either end of the text, are safe as a block.
        is_block = "\n" in value.strip() and value.replace("\n", "").isprintable()
        is_block = is_block and value.strip() == value.removesuffix("\n")
        # The writer would leave `?a` bare inside brackets, where the reader takes it for a key.
        may_be_bare = value.isprintable() and not value.startswith(("?", ":"))
        style = "|" if is_block else None if may_be_bare else '"'
        return ScalarNode(f"{_TAG}str", value, style=style)
    if not isinstance(value, dict | list):
        kind = {bool: "bool", int: "int", type(None): "null"}.get(type(value), "float")
        return ScalarNode(f"{_TAG}{kind}", typed or text_of(value))
    spellings = value.typed if isinstance(value, Located) else {}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    inner = {key: _node(item, spellings.get(key), depth + 1) for key, item in items}
    is_flat = all(isinstance(node, ScalarNode) and node.style != "|" for node in inner.values())
    is_pair = isinstance(value, dict) and len(value) == 1
    flow = depth > 0 and is_flat and not is_pair and len(text_of(value)) <= _SHORT
    if isinstance(value, list):
        return SequenceNode(f"{_TAG}seq", list(inner.values()), flow_style=flow)
    pairs = [(_node(key, None, depth), node) for key, node in inner.items()]
    return MappingNode(f"{_TAG}map", pairs, flow_style=flow)


def _json_text(value: Any) -> str:
    """Return JSON for an item of a list in brackets. Unlike `json.dumps`, it leaves 1.10 as typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json_text(key)}: {_json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else text_of(value)
    return _NOT_IN_YAML.sub(lambda match: json.dumps(match[0])[1:-1], text)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make commands that add to one file take turns. The lock is a second file, as the file is replaced."""
    real = path.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    try:
        real.parent.stat()  # filelock would make a folder that is missing.
        lock.acquire()
    except OSError as error:
        raise NoflukeError(f"cannot write {shown(path)}: {error.strerror}", "check its folder") from None
    try:
        yield
    finally:
        if isinstance(lock, UnixFileLock):  # Only this kind leaves its file. A waiter sees that it is gone.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def append_item(path: Path, key: str, item: Any, *, head: dict[str, Any]) -> None:
    """Add an item to the list under a top-level key. A file that does not exist yet starts with `head`.

    The file is replaced only if the new text reads back as the old data plus the item.
    """
    exists = os.path.exists(path)
    if exists and not os.access(path, os.W_OK):
        raise NoflukeError(f"{shown(path)} is read-only", "make it writable")
    before = read_yaml(path) if exists else head
    with atomic_write(path) as file:
        text = path.read_bytes().decode() if exists else _yaml_text(head)
        file.write(_with_item(text, key, item))
        file.flush()
        _verify(Path(file.name), {**before, key: [*before.get(key, []), item]}, path, key)


def _verify(written: Path, wanted: dict[str, Any], path: Path, key: str) -> None:
    cause = "that would change what the file says"
    try:
        if read_yaml(written) == wanted:
            return
    except NoflukeError as error:
        cause = error.problem
    fix = f"nothing was changed; write `{key}:` as a list with no anchor or alias, or choose a new file"
    raise NoflukeError(f"cannot add to `{key}`: {cause}", fix, shown(path))


def _with_item(text: str, key: str, item: Any) -> str:
    if text.startswith("\ufeff"):
        return "\ufeff" + _with_item(text[1:], key, item)
    root, *_, root_end = events = _shallow_events(text)
    starts = [index for index, event in enumerate(events[1:], 1) if isinstance(event, NodeEvent)]
    values = {events[name].value: value for name, value in zip(starts[::2], starts[1::2], strict=True)}
    if key not in values:
        if root.flow_style:
            return _into_brackets(text, root_end, f'"{key}": [{_json_text(item)}]')
        margin = " " * root.start_mark.column
        section = f"{margin}{key}:\n{_block(item, margin + '  ')}"
        return _inserted(text, _end_of_block(text, root_end), section)
    start, end = events[values[key] : values[key] + 2]
    if not isinstance(start, CollectionStartEvent):
        return text  # An alias. To add to it would add to its anchor too.
    opening, closing = start.start_mark.index, end.end_mark.index
    if start.flow_style and not root.flow_style and re.fullmatch(r"\[ *\]", text[opening:closing]):
        before = text[:opening].rstrip(" ")
        text, margin = before + text[closing:], " " * (root.start_mark.column + 2)
        return _inserted(text, text.find("\n", len(before)) + 1 or len(text), _block(item, margin))
    if start.flow_style:
        return _into_brackets(text, end, _json_text(item))
    first = re.compile(r"^( *)-\s", re.M).search(text, text.rfind("\n", 0, opening) + 1)
    assert first is not None
    is_spaced = re.search(rf"\n\r?\n{first[1]}-\s", text[first.end() : closing]) is not None
    return _inserted(text, _end_of_block(text, end), "\n" * is_spaced + _block(item, first[1]))


def _shallow_events(text: str) -> list[Any]:
    """Return the events that start and end the top mapping, and each of its keys and values."""
    events, depth = [], 0
    with warnings.catch_warnings(action="ignore"):
        for event in YAML(typ="safe", pure=True).parse(text):
            depth -= isinstance(event, CollectionEndEvent)
            if depth == 1 or (depth == 0 and isinstance(event, CollectionStartEvent | CollectionEndEvent)):
                events.append(event)
            depth += isinstance(event, CollectionStartEvent)
    return events


def _end_of_block(text: str, end: Any) -> int:
    """Return the index where a block ends. Blank lines and unindented comments belong to the next."""
    index: int = end.start_mark.index
    lines = text[: index if index == len(text) else text.rfind("\n", 0, index) + 1].splitlines(keepends=True)
    # Unless a text ends with `|+`, which owns its blank lines.
    last = [token for token in _tokens(text[: sum(map(len, lines))]) if hasattr(token, "style")][-1]
    owned = last.end_mark.line if last.style and last.style in "|>" and last.value.endswith("\n\n") else 0
    while len(lines) > owned and (not lines[-1].strip() or lines[-1].startswith("#")):
        lines.pop()
    return sum(map(len, lines))


def _into_brackets(text: str, end: Any, addition: str) -> str:
    last = [token for token in _tokens(text) if token.start_mark.index < end.start_mark.index][-1]
    index = last.end_mark.index
    comma = "" if isinstance(last, FlowEntryToken) or last.id == "[" else ","
    return f"{text[:index]}{comma} {addition}{text[index:]}"


def _tokens(text: str) -> Iterator[Any]:
    return YAML(typ="safe", pure=True).scan(text)  # type: ignore[no-any-return]


def _block(item: Any, margin: str) -> str:
    first, *rest = _yaml_text(item).removesuffix("\n").split("\n")
    return "".join([f"{margin}- {first}\n", *(f"{margin}  {line}\n" if line else "\n" for line in rest)])


def _inserted(text: str, index: int, lines: str) -> str:
    lines = lines if text[:index].endswith("\n") else f"\n{lines}"
    return text[:index] + (lines.replace("\n", "\r\n") if "\r\n" in text else lines) + text[index:]
