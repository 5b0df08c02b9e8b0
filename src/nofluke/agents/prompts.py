"""Filling a model's `prompt`."""

import re
from typing import Any

from nofluke.core.data import UNSET, structured, text_of
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.references import child_of
from nofluke.files.prompts import PLACEHOLDER


def fill(template: str, input: Any, case_id: str | None) -> str:
    """Each `{{name}}` filled from the input, in one pass, so that the input's own braces stay text."""

    def value_of(slot: re.Match[str]) -> str:
        first, *rest = slot[1].split(".")
        value = child_of(input, first) if isinstance(input, dict) else UNSET
        if value is UNSET:
            value = input if first == "input" else child_of(input, first)
        for step in rest:
            value = UNSET if value is UNSET else child_of(value, step)
        if value is UNSET:
            fields = structured(input)
            fix = suggest(slot[1], ["input", *(fields if isinstance(fields, dict) else ())])
            raise NoflukeError(f"`prompt` asks for {slot[0]}, which the input of case {case_id!r} lacks", fix)
        return text_of(value)

    return PLACEHOLDER.sub(value_of, template)
