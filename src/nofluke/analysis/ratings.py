"""What judges said in a run, trial by trial, without the long texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, Graded
from nofluke.core.score import CheckResult


class Rating(NamedTuple):
    """One opinion on one trial."""

    case: int
    trial: int
    question: Question
    passed: bool | None  # The answer to the opinion's question. None if there is none yet.
    decisive: bool  # Every other check passed, so this one decides the trial.
    outcome: str | None  # Of a pairwise judgement: won, tied or lost.
    rival: int  # Which of the rival's outputs it met.
    winners: tuple[str, ...]  # The position that the judge preferred, in each order.
    sound: bool = True  # No check failed or went ungraded, pairwise ones aside.


@dataclass
class Ratings:
    said: dict[str, list[Rating]] = field(default_factory=dict)  # By the opinion's name.
    calls: int = 0
    cost: float | None = 0.0
    tokens: int | None = 0
    models: list[str] = field(default_factory=list)  # The versions that answered.

    def of(self, by: str) -> dict[str, list[Rating]]:
        named = {name: [one for one in said if one.question.by == by] for name, said in self.said.items()}
        return {name: said for name, said in named.items() if said}

    def pay(self, judgement: dict[str, Any]) -> None:
        self.calls += len(judgement["replies"])
        cost, tokens = judgement["cost"], judgement["tokens"]
        self.cost = None if self.cost is None or cost is None else round(self.cost + cost, 12)
        self.tokens = None if self.tokens is None or tokens is None else self.tokens + tokens
        if judgement["model"] and judgement["model"] not in self.models:
            self.models = sorted([*self.models, judgement["model"]])


def ratings_in(cases: Sequence[CaseRecord], trials: Iterable[Graded]) -> Ratings:
    found = Ratings()
    for position, index, grades in trials:
        for grade in grades:
            for paid in grade.judgements:
                found.pay(paid)
        for question in cases[position].questions if grades else ():
            grade = grades[question.position]
            if (judgement := judgement_of(question, grade.judgements)) is None:
                continue
            passed = judgement["passed"]
            if question.by == "person" and grade.passed is not None:
                passed = grade.passed != question.negated
            decisive = all(other.passed for i, other in enumerate(grades) if i != question.position)
            sound = _is_sound(cases[position], grades, question) if question.against else decisive
            winners = tuple(item["winner"] for item in judgement["items"] if "winner" in item)
            outcome, rival = judgement.get("outcome"), judgement.get("saved_output", index)
            said = Rating(position, index, question, passed, decisive, outcome, rival, winners, sound)
            found.said.setdefault(question.name, []).append(said)
    return found


def _is_sound(case: CaseRecord, grades: Sequence[CheckResult], pairwise: Question) -> bool:
    """A trial is held to what its rival was held to, or one side would field only its winners.

    A saved output may have lost any pair, but a first variant's answer has not lost to the baseline.
    """
    aside = {one.position for one in case.questions if one.against in ("variant", pairwise.against)}
    return all(grade.passed for position, grade in enumerate(grades) if position not in aside)


def judgement_of(question: Question, judgements: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """None if it was not asked. Against several saved outputs, the last one asked settled it."""
    return next((one for one in reversed(judgements) if one["rubric"] == question.rubric), None)
