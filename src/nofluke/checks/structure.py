"""Checks on JSON."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from nofluke.checks.base import AssertionResult, Missing, OutputCheck, Subject
from nofluke.checks.embedded import Unclear, json_among_words, the_only
from nofluke.checks.equality import difference
from nofluke.checks.text import FROM_CELL, expected_data
from nofluke.core import regexes
from nofluke.core.config import given
from nofluke.core.data import UNSET, clip, json_in, quoted, structured
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Workspace, fingerprint
from nofluke.core.protocols import TrialContext


@dataclass
class IsJson(OutputCheck):
    """Passes if the value is JSON: data, or text that parses, bare or as one code block with no prose."""

    key = "is_json"
    main = "wanted"
    wanted: bool = True

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        valid = True
        if isinstance(text := subject.value, str):
            fenced = re.fullmatch(r"```[ \t]*(?:json\w*)?(.*)```", text.strip(), re.I | re.S)
            valid = json_in(fenced[1] if fenced else text, fences=False) is not UNSET
        fact = f"{subject.label} is JSON" if valid else f"{subject.label} is not JSON: it is {quoted(text)}"
        return valid == self.wanted, fact


@dataclass
class Matches(OutputCheck):
    """Passes if the value includes these fields, at any depth. Lists must have the same length and order."""

    key = "matches"
    main = "fields"
    fields: Annotated[Any, FROM_CELL]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self.fields = expected_data(self.fields)
        if not isinstance(self.fields, dict | list) or self.fields == {}:
            fix = "write `matches: {field: value}`; for a pattern, use `regex`"
            raise NoflukeError(f"matches needs fields to look for, but has {quoted(self.fields)}", fix)

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        value = structured(subject.against(self.fields))
        if isinstance(value, str):
            try:
                found = [one for one in json_among_words(value) if type(one) is type(self.fields)]
                value = the_only(found) if found else value
            except Unclear as unclear:
                raise Missing(f"{subject.label} {unclear}: it is {quoted(value)}") from None
        if not isinstance(value, dict | list):
            raise Missing(f"{subject.label} is not a JSON object: it is {quoted(value)}")
        reason = difference(
            self.fields,
            value,
            subject.label,
            ignore_case=self.ignore_case,
            partial=True,
            forbidden=self.forbids,
        )
        return reason is None, reason or f"{subject.label} includes {quoted(self.fields)}"


@dataclass
class Schema(OutputCheck):
    """Passes if the value fits a JSON Schema, given inline or as a JSON or YAML file."""

    key = "schema"
    main = "schema"
    schema: Any

    def prepare(self, workspace: Workspace) -> None:
        from nofluke.files.json_schema import Validator

        super().prepare(workspace)
        source = structured(self.schema)
        self._validator = workspace.once(
            ("schema", fingerprint(source)), lambda: Validator(source, workspace)
        )

    def identity(self) -> Any:
        return {**given(self), "schema": self._validator.fingerprint}

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        value = self._instance(subject)
        error = await regexes.time_limited(partial(self._validator.worst_error, value), context.timeout)
        if error is None and self._validator.unchecked:
            raise Ungraded(self._validator.unchecked[0])
        if error is None:
            return True, f"{subject.label} fits the schema"
        where = ".".join([subject.label, *map(str, error.absolute_path)])
        message = error.message.replace(repr(error.instance), quoted(error.instance, 60))
        return False, f"{where} does not fit the schema: {clip(message, 200)}"

    def _instance(self, subject: Subject) -> Any:
        types = self._validator.types
        value = subject.matches if subject.matches and "array" in types else subject.value
        if not isinstance(value, str):
            return value
        if self.at is not None:  # A field that is text is text, unless it holds a whole document.
            return value if "string" in types else structured(value)
        parsed = json_in(value)
        if "string" in types:
            return parsed if isinstance(parsed, dict | list | str) else value
        # `required` and `properties` let through whatever is not an object, prose included.
        if parsed is UNSET or (types == {"object"} and not isinstance(parsed, dict)):
            raise Missing(
                f"{subject.label} is not {'JSON' if parsed is UNSET else 'an object'}: it is {quoted(value)}"
            )
        return parsed
