"""A suite: an agent, its cases and their gate."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from nofluke.core import limits
from nofluke.core.case import Kind
from nofluke.core.config import NUMERIC, Config, Name
from nofluke.core.gate import Gate
from nofluke.core.monitoring import Monitoring, Receivers

DEFAULT_TRIALS = 10

Trials = Annotated[int, Field(ge=1, le=limits.TRIALS), NUMERIC] | Literal["auto"]


@dataclass(kw_only=True)
class Suite(Config):
    """Takes the keys of a suite file. An agent, a judge, a check, `fixture` and `state` may be functions."""

    name: Name | None = None
    description: str | None = None
    agent: Any
    variants: dict[str, Any] = field(default_factory=dict)
    trials: Trials | None = None
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] = 120
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY), NUMERIC] = 8
    seed: Annotated[int, NUMERIC] | None = None
    kind: Kind | None = None
    vary: Literal["in_turn", "random"] = "in_turn"
    holdout: Annotated[float, Field(ge=0, lt=1), NUMERIC] = 0
    judge: Any = None
    fixture: Any = None
    state: Any = None
    checks: list[Any] = field(default_factory=list)
    cases: list[Any] = field(default_factory=list)
    gate: Gate = field(default_factory=Gate)
    alerts: Receivers = field(default_factory=list)
    monitor: Monitoring = field(default_factory=Monitoring)
