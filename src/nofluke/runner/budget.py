"""Enforces `--max-cost`."""

import asyncio
from dataclasses import dataclass, field

from nofluke.core.errors import NoflukeError
from nofluke.core.results import TrialRecord
from nofluke.core.score import CheckResult


def judge_costs(grades: list[CheckResult]) -> list[float | None]:
    return [judgement["cost"] for grade in grades for judgement in grade.judgements]


@dataclass
class CostLimit:
    """Admits trials while there is money left.

    A running trial counts at the mean cost so far. The first trial runs alone, and each finished one makes
    room for one more, so that a high concurrency cannot overshoot the limit before any cost is known.
    """

    limit: float
    spent: float = 0.0
    saved: float = 0.0  # What the replayed calls would have cost.
    priced: int = 0
    pays_agent: bool = True  # False if the answers are recorded, and only the judge costs anything.
    _in_flight: int = 0
    _room: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)

    async def admit(self) -> bool:
        """Wait until another trial may start. Return False if the limit has been reached."""
        await self._room.acquire()
        if self.spent + self._in_flight * self._mean >= self.limit - 1e-12:
            self._room.release()
            return False
        self._in_flight += 1
        return True

    @property
    def _mean(self) -> float:
        """The cost of a trial if all of its calls are live, as those of the next one may be."""
        return (self.spent + self.saved) / self.priced if self.priced else 0.0

    def leave(self) -> None:
        """Give back a place that `admit` granted."""
        self._in_flight -= 1
        self._room.release()

    def charge(self, trial: TrialRecord) -> None:
        """Add the cost of a finished trial, and make room for two new ones."""
        self._pay(trial)
        self.leave()
        self._room.release()

    def credit(self, replayed: float) -> None:
        """Take the cost of replayed calls back out of what has been spent."""
        self.spent -= replayed
        self.saved += replayed

    def _pay(self, trial: TrialRecord) -> None:
        judged, own = judge_costs(trial.grades), trial.trace.cost if self.pays_agent else 0.0
        if None in judged:
            fix = "set the judge's `price`, or drop the flag"
            raise NoflukeError("--max-cost cannot be kept, because the judge's cost is unknown", fix)
        simulated = trial.trace.user["cost"] if self.pays_agent and trial.trace.user else 0.0
        if simulated is None and trial.grades:
            fix = "set the user's `price`, have it return a Trace with `cost`, or drop the flag"
            raise NoflukeError("--max-cost cannot be kept, because the simulated user's cost is unknown", fix)
        self.spent += simulated or 0.0
        if self.pays_agent and trial.calls:
            self.credit(min(trial.calls.totals.cost, (own or 0.0) + (simulated or 0.0)))
        if own is None and not self.priced:
            if trial.grades:
                fix = "set `capture`, `price` or `cost_at`, return a Trace with `cost`, or drop the flag"
                raise NoflukeError("--max-cost cannot be kept, because the agent's cost is unknown", fix)
            return
        # A trial with no known cost, such as one that timed out, counts at the mean.
        self.spent += self._mean if own is None else own + sum(filter(None, judged))
        self.priced += 1
