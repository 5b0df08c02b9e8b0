"""Report the calls and the cost that a run would take, for `--dry-run`."""

from dataclasses import dataclass
from typing import Any

from nofluke.core.data import count
from nofluke.core.secrets import redact_data
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import dollars


@dataclass(frozen=True, kw_only=True)
class Estimate:
    suite: str
    variant: str | None
    cases: int
    trials: int
    calls: int
    judge_calls: int  # At most, if no reply is asked for again.
    judge_cost: float | None
    user_calls: int  # At most. If there are any, `calls` is an upper limit too.
    user_cost: float | None
    conditional: int  # Trials that run only if their case's `when` holds.
    top_ups: int  # The most that `trials: auto` could add.
    cost: float | None
    priced_by: str | None  # The run that the cost is estimated from.
    replayable: int  # Trials that follow a recording.
    warnings: list[str]

    @property
    def sentence(self) -> str:
        name = f"{self.suite} ({self.variant})" if self.variant else self.suite
        trials, calls = count(self.trials, "trial"), count(self.calls, "agent call")
        calls = f"up to {calls}" if self.user_calls else calls
        parts = [f"{count(self.cases, 'case')}, {trials}, {calls}"]
        if self.conditional:
            parts.append(f"`when` may skip {count(self.conditional, 'trial')}")
        if self.top_ups:
            parts.append(f"`trials: auto` may add up to {count(self.top_ups, 'trial')}")
        if self.cost is None:
            parts.append("cost unknown")
        else:
            parts.append(f"about {dollars(self.cost)}, based on run {self.priced_by}")
        if self.replayable:
            parts.append(f"less with replay, as {count(self.replayable, 'trial')} may reuse recorded replies")
        for noun, most, cost in (
            ("simulated user call", self.user_calls, self.user_cost),
            ("judge call", self.judge_calls, self.judge_cost),
        ):
            if most:
                price = "cost unknown" if cost is None else f"about {dollars(cost)}"
                parts.append(f"up to {count(most, noun)}, {price}")
        return f"{name}: {'; '.join(parts)}. Nothing was called."

    def document(self) -> dict[str, Any]:
        planned = {"cases": self.cases, "trials": self.trials, "most_trials": self.trials + self.top_ups}
        return {
            "format": FORMAT,
            "run": None,
            "suite": self.suite,
            "variant": self.variant,
            "dry_run": True,
            "verdict": "undecided",
            "reason": self.sentence,
            "calls": self.calls,
            "estimated_cost": self.cost,
            "judge_calls": self.judge_calls,
            "estimated_judge_cost": self.judge_cost,
            "user_calls": self.user_calls,
            "estimated_user_cost": self.user_cost,
            "replayable_trials": self.replayable,
            "planned": planned,
            "warnings": redact_data(self.warnings),
        }
