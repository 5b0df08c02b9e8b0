"""What an audit found: each probe's floor, the cases and checks that let it through, and the verdict."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

from nofluke.core.data import count
from nofluke.core.results import StatusCounts, Verdict
from nofluke.core.score import CheckResult
from nofluke.features.audit.probes import PROBES
from nofluke.features.audit.suggestions import Suggestion

# "right" is a probe that passed and is what the case asks for. "open" is one that no check failed, though
# some could not run.
Outcome = Literal["caught", "fooled", "right", "open"]


@dataclass
class CaseFindings:
    id: str
    outcomes: dict[str, Outcome]  # By probe. One that does not apply to the case is absent.
    agent: StatusCounts
    answers: dict[str, str] = field(default_factory=dict)  # The start of each probe that fooled it.
    suggestions: list[Suggestion] = field(default_factory=list)

    def probes(self, outcome: Outcome) -> list[str]:
        return [name for name, own in self.outcomes.items() if own == outcome]

    @property
    def passes_all(self) -> bool | None:
        """Tell whether every wrong answer passes. None if that rests on a check that did not run."""
        if self.probes("caught"):
            return False
        return None if self.probes("open") or not self.probes("fooled") else True


@dataclass
class CheckFindings:
    """How one check of the suite graded the wrong answers, in all the cases that have it."""

    name: str
    place: str | None
    is_guard: bool  # It only forbids or limits something, which no probe sets out to do.
    grades: Counter[str] = field(default_factory=Counter)  # By status.
    why_not_run: str = "no wrong answer got as far as this check"

    def add(self, result: CheckResult) -> None:
        self.grades[result.status] += 1
        if result.status == "ungraded" and self.grades["ungraded"] == 1:
            self.why_not_run = result.reason

    @property
    def state(self) -> Literal["can_fail", "never_failed", "not_run"]:
        if self.grades["failed"]:
            return "can_fail"
        return "not_run" if self.grades["ungraded"] or not self.grades["passed"] else "never_failed"


class Floor(NamedTuple):
    """How a probe did on the cases that it applies to."""

    caught: int
    fooled: int
    right: int
    open: int

    @property
    def cases(self) -> int:
        return sum(self)

    @property
    def passed(self) -> int:
        return self.fooled + self.right

    @property
    def bounds(self) -> tuple[float, float]:
        """Return its pass rate if the checks that did not run all failed it, and if they all passed it."""
        return self.passed / self.cases, (self.passed + self.open) / self.cases

    @property
    def rate(self) -> float | None:
        return None if self.open else self.bounds[0]


@dataclass
class JudgeUse:
    calls_needed: int = 0  # At most, to grade the probes that no free check fails.
    was_asked: bool = False
    calls: int = 0
    cost: float | None = 0.0


@dataclass(kw_only=True)
class Findings:
    suite: str
    run: str | None  # The stored run that the agent's answers came from.
    cases: list[CaseFindings]
    checks: list[CheckFindings]
    judge: JudgeUse
    gate_rate: float | None  # The gate's `pass_rate`.
    held_out: int  # The number of cases that were left out for this reason, as is the next.
    quarantined: int
    warnings: list[str]

    @cached_property
    def floors(self) -> dict[str, Floor]:
        """Return the floor of each probe that applies to any case."""
        seen = Counter(pair for case in self.cases for pair in case.outcomes.items())
        outcomes: tuple[Outcome, ...] = ("caught", "fooled", "right", "open")
        floors = {name: Floor(*(seen[name, outcome] for outcome in outcomes)) for name in PROBES}
        return {name: floor for name, floor in floors.items() if floor.cases}

    @cached_property
    def agent(self) -> StatusCounts:
        return sum((case.agent for case in self.cases), StatusCounts())

    @cached_property
    def agent_rate(self) -> float | None:
        """Return the mean of the cases' pass rates, as a run reports it."""
        rates = [case.agent.passed / case.agent.total for case in self.cases if case.agent.total]
        return round(fmean(rates), 12) if rates else None

    @cached_property
    def verdict(self) -> Verdict:
        answers = {case.passes_all for case in self.cases}
        if True in answers:
            return "failed"
        return "undecided" if None in answers else "passed"

    @property
    def reason(self) -> str:
        if self.verdict == "failed":
            ids = [case.id for case in self.cases if case.passes_all]
            return f"Every wrong answer passes {count(len(ids), 'case')}: {some_of(ids)}."
        if self.verdict == "undecided":
            ids = [case.id for case in self.cases if case.passes_all is None]
            cases = f"{count(len(ids), 'case')} ({some_of(ids)})"
            if not any(case.probes("open") for case in self.cases):
                return f"Every probe is a right answer to {cases}, so there was no wrong one to try."
            return f"No wrong answer failed in {cases}, but some checks did not run."
        reason = "Every case fails at least one wrong answer."
        if fooled := sum(bool(case.probes("fooled")) for case in self.cases):
            return f"{reason} Others still pass in {count(fooled, 'case')}."
        if any(floor.open for floor in self.floors.values()):
            return f"{reason} Others could not be graded."
        return "Every case fails every wrong answer."


def some_of(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
