"""Validating API keys and headers without quoting them in errors, and registering them as secrets."""

import os
import re
from collections.abc import Mapping
from typing import Any

from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.references import STAND_IN, VALIDATION_TRIAL
from nofluke.core.secrets import hide, hide_in_value
from nofluke.core.trial import current_trial

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)


def read_key(written: str | None, variable: str | None = None) -> str:
    """Return the agent's `api_key`, or else the variable's value, or else an empty string."""
    key = (written or os.environ.get(variable or "", "")).strip()
    if not (key.isprintable() and key.isascii()):
        raise NoflukeError("the API key holds a line break or another odd character", "copy it again")
    if written and key != STAND_IN:
        hide(key)
    return key


def read_headers(written: Any) -> dict[str, str]:
    """Return the user's headers as text, and register the secrets in them."""
    if not isinstance(written, Mapping):
        fix = 'write them like {Authorization: "Bearer ${TOKEN}"}'
        raise NoflukeError("the headers should be a mapping of names to values", fix)
    headers = {}
    for name, value in written.items():
        if not _HEADER_NAME.fullmatch(str(name)):
            raise NoflukeError("a header's name holds a space or a colon", "write each as `Name: value`")
        text = text_of(value).strip()
        if value is None or not text.isprintable():
            raise NoflukeError(f"the header {name} is empty or holds a line break", "give one line of text")
        # A trial's id is not a secret, even as an Idempotency-Key.
        if text not in (STAND_IN, VALIDATION_TRIAL.id, (current_trial.get() or VALIDATION_TRIAL).id):
            hide_in_value(str(name), text)
        headers[str(name)] = text
    return headers
