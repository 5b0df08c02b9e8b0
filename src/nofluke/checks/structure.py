"""Checks on the structure of JSON output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any

from nofluke.checks.base import OutputCheck, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.checks.embedded import AmbiguousJson, json_among_words, the_only
from nofluke.checks.equality import Equality
from nofluke.checks.text import AS_DATA, FROM_CELL
from nofluke.core import regexes
from nofluke.core.config import given
from nofluke.core.data import UNSET, clip, json_in, quoted, structured, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import Workspace, fingerprint
from nofluke.core.score import DetailedScore, Score
from nofluke.files.rows import read_document

if TYPE_CHECKING:
    from nofluke.files.json_schema import Validator

__all__ = ["IsJson", "Matches", "NotIsJson", "NotMatches", "NotSchema", "Schema"]


@dataclass
class IsJson(OutputCheck):
    """Passes if the output is data, or JSON text that is bare or in one code block with no prose."""

    wanted: OrReference[bool] = default(True)

    def grade(self, context: CheckContext) -> Score:
        valid = True
        if isinstance(text := context.output, str):
            fenced = re.fullmatch(r"```[ \t]*(?:json\w*)?(.*)```", text.strip(), re.I | re.S)
            valid = json_in(fenced[1] if fenced else text, fences=False) is not UNSET
        fact = f"{context.label} is JSON" if valid else f"{context.label} is not JSON: it is {quoted(text)}"
        return Score(passed=valid == self.wanted, reason=fact)


@dataclass
class Matches(OutputCheck):
    """Passes if the output includes these fields, at any depth. Lists must match in length and order."""

    fields: Annotated[Any, FROM_CELL, AS_DATA]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        if not isinstance(self.fields, dict | list) or self.fields == {}:
            fix = "write `matches: {field: value}`; for a pattern, use `regex`"
            raise NoflukeError(f"matches needs fields to look for, but has {quoted(self.fields)}", fix)

    def grade(self, context: CheckContext) -> Score:
        value = structured(context.to_compare_with(self.fields))
        if isinstance(value, str):
            try:
                found = [one for one in json_among_words(value) if type(one) is type(self.fields)]
                value = the_only(found) if found else value
            except AmbiguousJson as problem:
                raise Missing(f"{context.label} {problem}: it is {quoted(value)}") from None
        if not isinstance(value, dict | list):
            raise Missing(f"{context.label} is not a JSON object: it is {quoted(value)}")
        difference = Equality(self.ignore_case, self.forbids, allows_extra_fields=True).difference
        if (reason := difference(self.fields, value, context.label)) is None:
            return Score(passed=True, reason=f"{context.label} includes {quoted(self.fields)}")
        wrong = [name for name, alone in self._each_field() if difference(alone, value, "")]
        return DetailedScore(passed=False, reason=reason, detail=wrong)

    def field_names(self) -> list[str]:
        """Return the dotted name of each field whose accuracy is reported."""
        return [] if self.negated else [name for name, _ in self._each_field()]

    def _each_field(self) -> Iterator[tuple[str, Any]]:
        if isinstance(self.fields, dict):
            yield from _single_fields(self.fields, f"{self.at}." if self.at else "")


def _single_fields(fields: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each innermost field's name, and `fields` with only that one left. A list is one field."""
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            yield from ((name, {key: alone}) for name, alone in _single_fields(value, f"{prefix}{key}."))
        else:
            yield f"{prefix}{key}", {key: value}


@dataclass
class Schema(OutputCheck):
    """Passes if the output fits a JSON Schema, given inline or as a JSON or YAML file."""

    schema: Any

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        source = structured(self.schema)
        key = "schema", fingerprint(source)
        self._validator = workspace.once(key, lambda: _load_schema(source, workspace))

    def identity(self) -> Any:
        return {**given(self), "schema": self._validator.fingerprint}

    async def grade(self, context: CheckContext) -> Score:
        validate = partial(self._validator.worst_error, self._value_to_validate(context))
        error = await regexes.time_limited(validate, context.runner.timeout)
        if error is None and self._validator.unchecked:
            raise Ungraded(self._validator.unchecked[0])
        if error is None:
            return Score(passed=True, reason=f"{context.label} fits the schema")
        where = ".".join([context.label, *map(str, error.absolute_path)])
        message = error.message.replace(repr(error.instance), quoted(error.instance, 60))
        return Score(passed=False, reason=f"{where} does not fit the schema: {clip(message, 200)}")

    def _value_to_validate(self, context: CheckContext) -> Any:
        """Return the output, parsed as JSON unless the schema asks for plain text."""
        types = self._validator.types
        value = context.matches if context.matches and "array" in types else context.output
        if not isinstance(value, str):
            return value
        if self.at is not None:  # A field that is text is text, unless it holds a whole document.
            return value if "string" in types else structured(value)
        parsed = json_in(value)
        if "string" in types:
            return parsed if isinstance(parsed, dict | list | str) else value
        # `required` and `properties` let through whatever is not an object, prose included.
        if parsed is UNSET or (types == {"object"} and not isinstance(parsed, dict)):
            wanted = "JSON" if parsed is UNSET else "an object"
            raise Missing(f"{context.label} is not {wanted}: it is {quoted(value)}")
        return parsed


def _load_schema(source: Any, workspace: Workspace) -> "Validator":
    from nofluke.files.json_schema import Validator

    is_file = isinstance(source, str | PathLike)
    path = workspace.folder / (source if is_file else "inline")
    schema = to_data(read_document(path) if is_file else source, lenient=True)
    if not isinstance(schema, dict) or not schema:
        fix = "start with `type: object`"
        raise NoflukeError(f"a schema needs keywords, but this is {quoted(schema)}", fix)
    validator = Validator(schema, "this", path=path, checks_formats=True)
    for warning in validator.unchecked:
        workspace.warn(warning)
    return validator


NotIsJson = negated(IsJson)
NotMatches = negated(Matches)
NotSchema = negated(Schema)
