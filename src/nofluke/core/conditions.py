"""Parses and evaluates `when`, a condition on the results of other cases."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nofluke.core.errors import NoflukeError, suggest

FIELDS = ("score", "pass_rate", "passed")

# An id may hold a hyphen, which Python would read as a minus, so mentions are replaced before parsing.
_MENTION = re.compile(r"""\bcases(?:\.([\w-]+)|\[\s*["'](.+?)["']\s*\])\.(\w+)""")
_ALLOWED = (
    *(ast.Expression, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Name, ast.Constant, ast.Load),
    *(ast.And, ast.Or, ast.Not, ast.USub, ast.Add, ast.Sub, ast.Mult),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_CONSTANTS = {"true": True, "false": False}
_EXAMPLE = "write it like `cases.ID.score > 0.8`, joined by and, or, not"


@dataclass(frozen=True)
class Condition:
    """A parsed `when`, in which each mention of a case's result has become a variable such as `_0`."""

    expression: str
    mentions: dict[str, tuple[str, str]]  # Each variable's case and field.

    @property
    def case_ids(self) -> set[str]:
        return {case_id for case_id, _ in self.mentions.values()}

    def holds(self, results: Mapping[str, Mapping[str, Any]]) -> bool:
        """Evaluate the condition. `results` has the FIELDS of each case that it names."""
        from simpleeval import simple_eval

        names = {name: results[case_id][field] for name, (case_id, field) in self.mentions.items()}
        return bool(simple_eval(self.expression, names={**_CONSTANTS, **names}, functions={}))

    def given(self, results: Mapping[str, Mapping[str, Any]]) -> "Condition":
        """Return the condition with the results of some cases filled in, so that it no longer names them."""

        def value(match: re.Match[str]) -> str:
            case_id, field = self.mentions[match[0]]
            return repr(results[case_id][field]) if case_id in results else match[0]

        left = {name: mention for name, mention in self.mentions.items() if mention[0] not in results}
        return Condition(re.sub(r"\b_\d+\b", value, self.expression), left)


def parse_condition(text: str) -> Condition:
    mentions: dict[str, tuple[str, str]] = {}

    def variable(match: re.Match[str]) -> str:
        if match[3] not in FIELDS:
            raise NoflukeError(f"`when` asks for {match[3]!r} of a case", suggest(match[3], FIELDS))
        name = f"_{len(mentions)}"
        mentions[name] = (match[1] or match[2], match[3])
        return name

    if len(text) > 2000:
        raise NoflukeError("`when` is over 2,000 characters long", "shorten it")
    expression = " ".join(_MENTION.sub(variable, text).split())
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        nodes = []
    if not mentions or not nodes or not all(_is_allowed(node, mentions) for node in nodes):
        raise NoflukeError(f"cannot read `when: {text}`", _EXAMPLE)
    return Condition(expression, mentions)


def _is_allowed(node: ast.AST, mentions: Mapping[str, Any]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in mentions or node.id in _CONSTANTS
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, _ALLOWED)
