"""A suite: an agent, its cases and their gate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import Field

from nofluke.core import limits
from nofluke.core.case import Case, Kind
from nofluke.core.checkout import CheckoutSettings
from nofluke.core.classification import Classification
from nofluke.core.config import NUMERIC, Config, Name
from nofluke.core.gate import Gate
from nofluke.core.hints import Accepts, AgentLike, CheckLike, OrMapping, default, typed_dataclass
from nofluke.core.monitoring import Monitoring, Receivers

DEFAULT_TRIALS = 10

TrialCount = Annotated[int, Field(ge=1, le=limits.TRIALS), NUMERIC] | Literal["auto"]


@typed_dataclass(kw_only=True)
class Suite(Config):
    """An agent, the cases to run it on, and a gate. It takes the keys of a suite file."""

    name: Name | None = None
    description: str | None = None
    agent: Accepts[Any, AgentLike]
    variants: dict[str, Any] = field(default_factory=dict)
    trials: TrialCount | None = None
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] = 120
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY), NUMERIC] = 8
    seed: Annotated[int, NUMERIC] | None = None
    kind: Kind | None = None
    vary: Literal["in_turn", "random"] = "in_turn"
    holdout: Annotated[float, Field(ge=0, lt=1), NUMERIC] = 0
    judge: Accepts[Any, AgentLike | None] = default(None)
    user: Accepts[Any, Mapping[str, Any] | Callable[..., Any] | None] = default(None)
    fixture: Accepts[Any, Callable[[Any], Any] | str | None] = default(None)
    state: Accepts[Any, Callable[[Any], Any] | str | None] = default(None)
    checks: Accepts[list[Any], Sequence[CheckLike]] = default(factory=list)
    classification: OrMapping[Classification | None] = default(None)
    cases: Accepts[list[Any], Sequence[Case | Mapping[str, Any]]] = default(factory=list)
    gate: OrMapping[Gate] = default(factory=Gate)
    checkout: OrMapping[CheckoutSettings] = default(factory=CheckoutSettings)
    alerts: Accepts[Receivers, Sequence[str | Mapping[str, Any]] | Mapping[str, Any]] = default(factory=list)
    monitor: OrMapping[Monitoring] = default(factory=Monitoring)
