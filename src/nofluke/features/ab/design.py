"""What is asked of a production experiment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # Of its column.
    lower_is_better: bool = False
    summed: bool = False  # A unit's value is the sum of its events, not their mean.


@dataclass(kw_only=True)
class Design:
    arm: str  # Columns.
    unit: str | None
    metrics: list[Metric]
    control: str | None = None
    split: str | None = None  # As typed.
    final: bool = False
    detect: float | None = None  # The smallest change that matters, as a share of the control's mean.
