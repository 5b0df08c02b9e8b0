"""Turning a test with `@pytest.mark.nofluke` into a case, with its trials, gate and fingerprints."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from textwrap import dedent
from typing import Annotated, Any

import pytest
from pydantic import Field

from nofluke.core import limits
from nofluke.core.case import KIND_TRIALS, Kind
from nofluke.core.config import NUMERIC, validated
from nofluke.core.data import count, digest, text_of, to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.gate import Gate, Thresholds
from nofluke.core.results import CaseRecord
from nofluke.core.secrets import redact_configured
from nofluke.core.suite import DEFAULT_TRIALS
from nofluke.store.records import gate_to_stored

CHECK = "test"  # The one check of every marked test: its body.


@dataclass(kw_only=True)
class Marker(Thresholds):
    trials: Annotated[int, Field(ge=1, le=limits.TRIALS), NUMERIC] | None = None
    kind: Kind | None = None
    confidence: Annotated[float, Field(ge=0.5, lt=1), NUMERIC] | None = None


def case_of(item: pytest.Function, forced_trials: int | None) -> CaseRecord:
    """Return the case for a marked test. `forced_trials`, from `--nofluke-trials`, overrides its marker."""
    with placed(f"@pytest.mark.nofluke on {item.nodeid}"):
        marker = validated(Marker, _keywords(item))
        fewest = KIND_TRIALS[marker.kind] if marker.kind else 1
        trials = forced_trials or max(marker.trials or DEFAULT_TRIALS, fewest)
        gate = _gate(marker, trials)
    params = item.callspec.params if hasattr(item, "callspec") else {}
    # An object may be a client that holds a key, so its fields are hashed, and only its type is stored.
    shown = _as_data(params, lambda value: f"<{type(value).__name__}>")
    asked = _as_data(params, partial(to_data, lenient=True))
    marks = {"input": digest(asked), "checks": _body_digest(item.function)}
    return CaseRecord(
        id=redact_configured(item.nodeid),
        trials=trials,
        kind=marker.kind,
        gate=gate_to_stored(gate),
        description=inspect.getdoc(item.function),
        variations=[shown or None],
        checks=[CHECK],
        weights=[1],
        check_fingerprints=[marks["checks"]],
        fingerprints=marks,
    )


def _keywords(item: pytest.Function) -> dict[str, Any]:
    """Merge the markers of the module, the class and the function. The closest one wins for each key."""
    keywords: dict[str, Any] = {}
    for node in item.listchain():
        for mark in node.own_markers:
            if mark.name == "nofluke" and mark.args:
                raise NoflukeError("it takes only keywords", "write it as nofluke(trials=20, pass_rate=0.9)")
            keywords |= mark.kwargs if mark.name == "nofluke" else {}
    return keywords


def _gate(marker: Marker, trials: int) -> Gate:
    for name, threshold in (("pass_at_k", marker.pass_at_k), ("pass_all_k", marker.pass_all_k)):
        if threshold and threshold.k > trials:
            problem = f"{name} has k = {threshold.k}, but the test has {count(trials, 'trial')}"
            raise NoflukeError(problem, f"run at least {threshold.k} trials, or lower k")
    if marker.confidence is not None and not marker.has_threshold:
        raise NoflukeError("`confidence` has no threshold to apply to", "add `pass_rate=`")
    return Gate(
        pass_rate=marker.pass_rate if marker.has_threshold or marker.kind else 1,
        pass_at_k=marker.pass_at_k,
        pass_all_k=marker.pass_all_k,
        confidence=marker.confidence,
    )


def _body_digest(function: Any) -> str:
    """Hash the test's statements, so that a new comment, docstring or decorator leaves it the same test."""
    try:
        (tree,) = ast.parse(dedent(inspect.getsource(function))).body
    except (OSError, TypeError, ValueError, SyntaxError):
        return digest(getattr(function, "__qualname__", ""))
    if not isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
        return digest(ast.unparse(tree))
    return digest([ast.unparse(line) for line in tree.body[ast.get_docstring(tree) is not None :]])


def _as_data(value: Any, other: Callable[[Any], Any], depth: int = 0) -> Any:
    """Convert a value to JSON data, calling `other` on each object that is not plain data."""
    if isinstance(value, str | int | float | None) or depth > limits.NESTING:
        return to_data(value, lenient=True, depth=depth)
    if isinstance(value, dict):
        return {str(key): _as_data(item, other, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_as_data(item, other, depth + 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=text_of)
    return other(value)
