"""Gates: the rules that a run must meet. Its verdict is the worst of their results."""

from dataclasses import dataclass

from nofluke.core.results import Verdict


@dataclass(frozen=True)
class GateResult:
    verdict: Verdict
    reason: str  # A clause, with no capital or full stop.
    within_luck: bool = False  # The threshold was missed, but by no more than chance explains.
    blamed: frozenset[str] = frozenset()  # The ids of the gate's cases that fell short.
    check: str | None = None  # The name of the check that the gate is about, if it is about one.
