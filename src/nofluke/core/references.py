"""References such as `$expected.total`, which stand for a part of the case or the trial."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nofluke.core.case import Case, conversation_of, input_of
from nofluke.core.data import UNSET, quoted, structured
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import like, place_of
from nofluke.core.trial import Trial

ROOTS = ("input", "messages", "expected", "meta", "trial", "baseline", "any")
_TRIAL_FIELDS = ("id", "index", "seed", "folder", "fixture")
_REFERENCE = re.compile(r"\$([^\W\d]\w*)((?:\.[^.\n]+)*)")


class StandIn(str):
    """The value of every reference to a fixture while a suite is validated, before any fixture has run."""


STAND_IN = StandIn("0.2718281828")  # It is valid as text and as a number.
# Stored fingerprints include these values, so they must not change.
VALIDATION_TRIAL = Trial("rehearsal", 1, 1, fixture=STAND_IN, made_folder=Path("rehearsal"))


class UnresolvedReference(NoflukeError):
    """A case, a trial or a saved output lacks what a reference names."""

    def __init__(self, root: str, problem: str, fix: str | None = None, place: str | None = None) -> None:
        super().__init__(problem, fix, place)
        self.root = root

    def __reduce__(self) -> tuple[Any, ...]:
        return NoflukeError, (self.problem, self.fix, self.place)


class FieldNotGiven(UnresolvedReference):
    """The case has no `input` or no `expected` at all."""


class Anything:
    """What `$any` stands for: present, with any value."""

    def __repr__(self) -> str:
        return "$any"


@dataclass(frozen=True)
class Reference:
    root: str
    path: tuple[str, ...]
    place: str | None
    narrow: Callable[[Any], Any] | None = None  # Applies the check's `at` and `extract` to `$baseline`.

    def __str__(self) -> str:
        return ".".join([f"${self.root}", *self.path])

    @property
    def needs_fixture(self) -> bool:
        return self.root == "trial" and self.path[:1] not in (("id",), ("index",), ("seed",), ("folder",))

    def value(self, case: Case, trial: Trial | None, saved: Any) -> Any:
        """Return what the reference stands for. `saved` is the output that `$baseline` names."""
        if trial is not None and isinstance(trial.fixture, StandIn) and self.needs_fixture:
            return str(trial.fixture)
        if self.root == "baseline" and saved is UNSET:
            raise NoflukeError("$baseline can stand only in a check", "remove it here", self.place)
        if self.narrow is not None:
            return self.narrow(saved)
        value = saved if self.root == "baseline" else self._root_value(case, trial)
        if value is UNSET:
            problem = f"{self} is used, but case {case.id!r} has no {self.root}"
            fix = f"give the case `{self.root}:`, or name its column with `columns: {{{self.root}: NAME}}`"
            raise FieldNotGiven(self.root, problem, fix, self.place)
        for step in self.path:
            parent, value = value, child_of(value, step)
            if value is UNSET:
                known = structured(parent)
                fix = suggest(step, known) if isinstance(known, Mapping) else f"it holds {quoted(parent, 60)}"
                problem = f"{self} does not exist in case {case.id!r}"
                raise UnresolvedReference(self.root, problem, fix, self.place)
        return value

    def _root_value(self, case: Case, trial: Trial | None) -> Any:
        if self.root == "any":
            return Anything()
        if self.root == "input":
            return input_of(case)
        if self.root == "messages":
            return conversation_of(case)
        if self.root != "trial":
            return getattr(case, self.root)
        assert trial is not None
        if self.path and self.path[0] not in _TRIAL_FIELDS:
            return trial.fixture
        folder = trial.folder if self.path[:1] == ("folder",) else trial.made_folder
        fields = {"id": trial.id, "index": trial.index, "seed": trial.seed}
        return {**fields, "folder": folder and str(folder), "fixture": trial.fixture}


def child_of(parent: Any, step: str) -> Any:
    """Return the key, item or attribute that one step of a reference names, or UNSET."""
    parent = structured(parent)
    if isinstance(parent, Mapping):
        if step in parent:
            return parent[step]
        # A spreadsheet's `Region` column answers to `$meta.region`.
        alike = [key for key in parent if str(key).casefold() == step.casefold()]
        return parent[alike[0]] if len(alike) == 1 else UNSET
    if isinstance(parent, list | tuple) and re.fullmatch(r"-?\d{1,9}", step):
        return parent[int(step)] if -len(parent) <= int(step) < len(parent) else UNSET
    if isinstance(parent, str | int | float | list | None) or step.startswith("_"):
        return UNSET
    return getattr(parent, step, UNSET)  # An object that a fixture yielded.


def with_references(value: Any, place: str | None = None) -> Any:
    """Return a copy of `value` in which each `$name` is a Reference."""
    if isinstance(value, dict):
        fields = {key: with_references(item, place_of(value, [key]) or place) for key, item in value.items()}
        return like(value, fields)
    if type(value) is tuple or isinstance(value, list):
        items = [with_references(item, place_of(value, [i]) or place) for i, item in enumerate(value)]
        return like(value, items)
    if not isinstance(value, str) or not value.startswith("$"):
        return value
    if value.startswith("$$"):
        return value[1:]
    match = _REFERENCE.fullmatch(value)
    if match is None:
        return value
    root, path = match.groups()
    if root not in ROOTS:
        fix = suggest(f"${root}", [f"${name}" for name in ROOTS])
        if root == "output":
            fix = f"a part of the output is named by its path alone, as in `{path[1:] or '$'}`."
        raise NoflukeError(f"${root} is not a reference", f"{fix} For the text itself, write ${value}", place)
    return Reference(root, tuple(path.split(".")[1:]), place)


def leaves(value: Any) -> Iterator[Any]:
    """Yield every value inside nested dicts and lists."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy of nested dicts and lists, with `function` applied to every value inside them."""
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(function, item) for item in value]
    return function(value)
