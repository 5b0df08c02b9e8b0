"""A suite's `classification`, which treats the agent's answers as class labels."""

from dataclasses import dataclass
from typing import Any

from nofluke.core.config import Config, Name


@dataclass(kw_only=True)
class Classification(Config):
    """Where to find each case's true class, and the label in the agent's output."""

    expected: Name = "$expected"
    at: Name | None = None
    extract: str | None = None
    ignore_case: bool = False

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {} if value is True else value
