"""The gate: what a run must reach to pass."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nofluke.core import limits
from nofluke.core.config import NUMERIC, PATH, Amount, Config, Name, Share
from nofluke.core.data import text_of
from nofluke.core.hints import Accepts, OrMapping, default


@dataclass(kw_only=True)
class ThresholdAtK(Config):
    k: Annotated[int, Field(ge=1, le=limits.TRIALS), NUMERIC]
    min: Share


@dataclass(kw_only=True)
class CheckThreshold(Config):
    pass_rate: Share | None = None
    mean: Share | None = None


@dataclass(kw_only=True)
class ClassThresholds(Config):
    precision: Share | None = None
    recall: Share | None = None
    f1: Share | None = None


def _keys_as_text(value: Any) -> Any:
    """Let a class be named by a number, a boolean or a member of an enum."""
    if not isinstance(value, dict):
        return value
    return {text_of(key.value if isinstance(key, Enum) else key): item for key, item in value.items()}


_ByClass = Annotated[dict[str, ClassThresholds], BeforeValidator(_keys_as_text)]


@dataclass(kw_only=True)
class Thresholds(Config):
    pass_rate: Share | None = None
    pass_at_k: OrMapping[ThresholdAtK | None] = default(None)
    pass_all_k: OrMapping[ThresholdAtK | None] = default(None)

    @property
    def has_threshold(self) -> bool:
        return (self.pass_rate, self.pass_at_k, self.pass_all_k) != (None, None, None)


@dataclass(kw_only=True)
class Drift(Config):
    """The share by which each metric may rise above the baseline's."""

    cost: Amount | None = None
    tokens: Amount | None = None
    seconds: Amount | None = None


@dataclass(kw_only=True)
class Gate(Thresholds):
    """What a run must reach to pass. It takes the keys of a suite file's `gate`."""

    tags: OrMapping[dict[str, Thresholds]] = default(factory=dict)
    checks: OrMapping[dict[str, CheckThreshold]] = default(factory=dict)
    classes: Accepts[_ByClass, Mapping[Any, Any]] = default(factory=dict)
    confidence: Annotated[float, Field(ge=0.5, lt=1), NUMERIC] | None = None
    baseline: Accepts[Annotated[Name | None, PATH], str | os.PathLike[str] | None] = default(None)
    replay: bool = False
    drift: OrMapping[Drift] = default(factory=Drift)
    calibrated: bool = False
    quarantine: dict[Name, Name] = field(default_factory=dict)  # The reason, by case id.
