"""The schema of a suite's `alerts` and `monitor` keys.

Only `nofluke monitor` acts on them. They are declared here because every command that loads a suite
must validate them, and must hide a webhook's URL from the agent's output.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

from nofluke.core.config import PATH, Config, Name
from nofluke.core.errors import NoflukeError
from nofluke.core.located import place_of
from nofluke.core.secrets import hide

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?) *([smhdw]) *"
_LONGEST = 520 * _UNITS["w"]
_SHAPE = "write `webhook: URL` or `command: [program, argument]`"


def seconds_in(duration: str) -> float:
    """Parse a duration such as `1h30m`. The ValueError's text is worded to follow a key's name."""
    text = duration.strip()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 0 < seconds <= _LONGEST:
        raise ValueError("should be a time such as 90s, 15m, 1h30m, 30d or 2w, of at most ten years")
    return seconds


def retention_of(written: object) -> int | str:
    """Parse how many runs to keep, or for how long, as in `100` or `30d`."""
    if re.fullmatch("0*[1-9][0-9]{0,8}", text := str(written).strip()):
        return int(text)
    if re.fullmatch(r"[\d.]+ *m", text):  # Someone who means months would lose nearly everything.
        raise ValueError("should be in h, d or w, since m could be taken for months")
    try:
        seconds_in(text)
    except ValueError:
        raise ValueError("should be a number of runs above 0, or a time such as 12h or 30d") from None
    return text


def _duration(written: Any) -> Any:
    seconds_in(str(written))
    return written


Duration = Annotated[str, BeforeValidator(_duration)]


@dataclass(kw_only=True)
class Receiver(Config):
    """Where a JSON document is sent: in a POST to a webhook, or to a command's stdin."""

    webhook: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    command: list[str] = field(default_factory=list)

    @classmethod
    def _expand(cls, value: Any) -> Any:
        """Check the shape here, because the usual errors quote the value, which may be a secret."""
        value = {"webhook": value} if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            raise NoflukeError("each alert needs a `webhook` or a `command`", _SHAPE, place_of(value))
        if not isinstance(url := value.get("webhook") or "", str):
            raise NoflukeError("webhook should be one URL", "give each its own item", place_of(value))
        if not isinstance(value.get("headers", {}), Mapping):
            raise NoflukeError("headers should be a mapping", "write {NAME: VALUE}", place_of(value))
        # Hidden in every run of the suite, since its agent may print its environment.
        for secret in (url, *(os.environ.get(name, "") for name in re.findall(r"\$\{(\w+)\}", url))):
            hide("" if secret.startswith("${") else secret)
        if value.keys() <= {"webhook", "headers", "command"} and bool(url) == bool(value.get("command")):
            raise NoflukeError("give either a webhook or a command", _SHAPE, place_of(value))
        return value


Receivers = Annotated[
    list[Receiver], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


@dataclass(kw_only=True)
class Monitoring(Config):
    """The keys under `monitor`."""

    remind: Duration | None = None
    timeout: Duration = "2h"  # For one run.
    keep: Annotated[int | str, BeforeValidator(retention_of)] | None = None
    prometheus: Annotated[Name | None, PATH] = None
    post: Receiver | None = None
