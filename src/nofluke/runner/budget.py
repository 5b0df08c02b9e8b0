"""`--max-cost`."""

import asyncio
from dataclasses import dataclass, field

from nofluke.core.errors import NoflukeError
from nofluke.core.results import TrialRecord
from nofluke.core.score import CheckResult


def judge_costs(grades: list[CheckResult]) -> list[float | None]:
    return [judgement["cost"] for grade in grades for judgement in grade.judgements]


@dataclass
class CostLimit:
    """Counts trials in flight at the mean cost so far, so that concurrency does not overshoot the limit."""

    limit: float
    spent: float = 0.0
    priced: int = 0
    pays_agent: bool = True  # False if the answers are recorded, and only the judge costs anything.
    _in_flight: int = 0
    _room: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)

    async def admit(self) -> bool:
        """Few trials say little of what the rest will cost, so each that finishes makes room for one more."""
        await self._room.acquire()
        if self.spent + self._in_flight * self._mean >= self.limit - 1e-12:
            self._room.release()
            return False
        self._in_flight += 1
        return True

    @property
    def _mean(self) -> float:
        return self.spent / self.priced if self.priced else 0.0

    def leave(self) -> None:
        self._in_flight -= 1
        self._room.release()

    def charge(self, trial: TrialRecord) -> None:
        self._pay(trial)
        self.leave()
        self._room.release()

    def _pay(self, trial: TrialRecord) -> None:
        judged, own = judge_costs(trial.grades), trial.trace.cost if self.pays_agent else 0.0
        if None in judged:
            fix = "set the judge's `price`, or drop the flag"
            raise NoflukeError("--max-cost cannot be kept, because the judge's cost is unknown", fix)
        if own is None and not self.priced:
            if trial.grades:
                fix = "set the agent's `price` or `cost_at`, return a Trace with `cost`, or drop the flag"
                raise NoflukeError("--max-cost cannot be kept, because the agent's cost is unknown", fix)
            return
        # A trial that timed out, say, has spent something too.
        self.spent += self._mean if own is None else own + sum(filter(None, judged))
        self.priced += 1
