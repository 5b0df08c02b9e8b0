"""Reading YAML 1.2 into data that knows its file and line.

Only what JSON calls a number becomes one, so values such as `007` and `9:00` stay as they were typed.
"""

import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from nofluke.core import limits
from nofluke.core.data import Written
from nofluke.core.errors import NoflukeError
from nofluke.core.located import LocatedList, LocatedMap
from nofluke.files.text import read_text, shown

_KEYWORDS = {
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys(["null", "Null", "NULL", "~"]),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_STANDARD_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path) -> Any:
    text, file = read_text(path, limits.YAML_CHARS), shown(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            parser = YAML(typ="safe", pure=True)
            parser.max_depth = limits.NESTING
            documents = [node for node in parser.compose_all(text) if node.value != ""]
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"YAML cannot hold the character U+{error.character:04X}"
        raise NoflukeError(problem, "remove it, and save the file as UTF-8", f"{file}:{line}") from None
    except (YAMLError, RecursionError, AssertionError, ValueError) as error:
        raise NoflukeError(f"this is not valid YAML: {error}", "correct the syntax", file) from None
    builder = _Builder(file)
    if len(documents) > 1:
        raise builder.error(documents[1], "a second YAML document starts here", "remove the `---` above it")
    if not documents:
        return None
    builder.measure(documents[0], 0)
    return builder.build(documents[0])


def _syntax_error(error: MarkedYAMLError, text: str, file: str) -> NoflukeError:
    unclosed = error.context_mark and any(word in (error.context or "") for word in ("quoted", "flow"))
    mark = error.context_mark if unclosed else error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    problem = (error.problem or error.context or "").split("\n")[0]
    if "depth" in problem:
        problem, fix = f"it is nested over {limits.NESTING} deep", "flatten it"
    elif "\t" in line:
        fix = "use spaces, not tabs"
    elif "\xa0" in line:
        fix = "replace the no-break spaces on this line with ordinary ones"
    elif "escape" in problem:
        fix = "put text with backslashes in 'single quotes'"
    else:
        fix = "check the indentation and brackets, and put text that holds `: `, `{` or `[` in quotes"
    return NoflukeError(f"this is not valid YAML: {problem}", fix, f"{file}:{number + 1}")


def _join_surrogates(text: str) -> str:
    """Turn the pair of escapes with which JSON writes an emoji into one character."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


class _Builder:
    """Turns ruamel's nodes into lists and mappings that know their lines."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._sizes: dict[int, tuple[int, int, int]] = {}

    def error(self, node: Node, problem: str, fix: str) -> NoflukeError:
        return NoflukeError(problem, fix, f"{self.file}:{node.start_mark.line + 1}")

    def measure(self, node: Node, depth: int) -> tuple[int, int, int]:
        """Return a node's values, characters and levels with aliases expanded, and refuse too many.

        Nothing is expanded to count them, so a YAML bomb costs no memory.
        """
        if isinstance(node, ScalarNode):
            return 1, len(node.value), 0
        if id(node) not in self._sizes and depth <= limits.NESTING:
            inner = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
            sizes = zip((1, 0, 0), *(self.measure(item, depth + 1) for item in inner), strict=True)
            self._sizes[id(node)] = sum(next(sizes)), sum(next(sizes)), max(next(sizes)) + 1
        values, chars, levels = size = self._sizes.get(id(node), (0, 0, 0))
        if values > limits.YAML_VALUES or chars > limits.JSON_CHARS or depth + levels > limits.NESTING:
            most = f"{limits.YAML_VALUES:,} values, {limits.JSON_CHARS // limits.MB} MB"
            problem = f"this expands to over {most} or {limits.NESTING} levels"
            raise self.error(node, problem, "use fewer aliases, and none inside its own anchor")
        return size

    def build(self, node: Node) -> Any:
        if not str(node.tag).startswith(_STANDARD_TAG) or "python/" in str(node.tag):
            fix = "put text that starts with ! in quotes"
            raise self.error(node, f"the tag {node.tag} is not supported", fix)
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        built = self._mapping(node) if isinstance(node, MappingNode) else self._list(node)
        built.file, built.line = self.file, node.start_mark.line + 1
        return built

    def _scalar(self, node: ScalarNode) -> Any:
        text: str = node.value
        if node.style or str(node.tag) == f"{_STANDARD_TAG}str":
            return _join_surrogates(text)
        if text in _KEYWORDS:
            return _KEYWORDS[text]
        if _INTEGER.fullmatch(text):
            return int(text)
        return Written(text) if _DECIMAL.fullmatch(text) else text

    def _list(self, node: Node) -> LocatedList:
        built = LocatedList()
        lines, typed = {}, {}
        for index, item in enumerate(node.value):
            self._refuse_empty(item, item, "this list item")
            built.append(self.build(item))
            lines[index] = item.start_mark.line + 1
            if isinstance(built[-1], bool | None):
                typed[index] = item.value
        built.lines, built.typed = lines, typed
        return built

    def _mapping(self, node: MappingNode) -> LocatedMap:
        built = LocatedMap()
        lines: dict[str, int] = {}
        typed: dict[str, str] = {}
        merged: list[Any] = []
        for key_node, item in node.value:
            if not isinstance(key_node, ScalarNode):
                fix = "put text that starts with { in quotes"
                raise self.error(key_node, "YAML reads this as a mapping", fix)
            key = _join_surrogates(key_node.value)
            if key in lines:
                problem = f"duplicate key {key!r}, first on line {lines[key]}"
                raise self.error(key_node, problem, "keep one of them")
            self._refuse_empty(item, key_node, repr(key))
            value = self.build(item)
            if key == "<<" and not key_node.style:
                merged.extend(value if isinstance(value, list) else [value])
                continue
            built[key], lines[key] = value, key_node.start_mark.line + 1
            if isinstance(value, bool | None):
                typed[key] = item.value
        for other in merged:
            if not isinstance(other, LocatedMap):
                raise self.error(node, "`<<` merges only mappings", "point it at the anchor of a mapping")
            for key in [key for key in other if key not in built]:
                built[key], lines[key] = other[key], other.lines[key]
                if key in other.typed:
                    typed[key] = other.typed[key]
        built.lines, built.typed = lines, typed
        return built

    def _refuse_empty(self, node: Node, at: Node, what: str) -> None:
        # Most often `contains: #1234`, where YAML takes the text for a comment.
        if isinstance(node, ScalarNode) and not node.value and not node.style:
            fix = 'give it one or remove it. Write "" for empty text, and quote text that has a # or a comma'
            raise self.error(at, f"{what} has no value", fix)
