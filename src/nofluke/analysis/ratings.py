"""Collect the answers that judges and people gave in a run, without their long texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, Graded
from nofluke.core.score import CheckResult


class Rating(NamedTuple):
    """A judge's or a person's answer to one question about one trial."""

    case: int
    trial: int
    question: Question
    passed: bool | None  # None if there is no answer yet.
    decisive: bool  # Every other check passed, so this one decides the trial.
    outcome: str | None  # Of a pairwise judgement: won, tied or lost.
    reference: int  # Which of the reference outputs the trial was compared with.
    winners: tuple[str, ...]  # The position that the judge preferred, in each order.
    is_comparable: bool = True  # No check failed or went ungraded, pairwise ones aside.


@dataclass
class Ratings:
    """All the ratings of a run, and what its judge used to give them."""

    by_name: dict[str, list[Rating]] = field(default_factory=dict)  # By the question's name.
    calls: int = 0
    kept: int = 0  # Verdicts that were taken from an earlier run, with no call.
    cost: float | None = 0.0
    tokens: int | None = 0
    models: list[str] = field(default_factory=list)  # The versions that answered.

    def all(self) -> list[Rating]:
        return [rating for ratings in self.by_name.values() for rating in ratings]

    def given_by(self, rater: str) -> dict[str, list[Rating]]:
        """Return the ratings of the "judge" or of a "person", by the question's name."""
        found: dict[str, list[Rating]] = {}
        for rating in self.all():
            if rating.question.by == rater:
                found.setdefault(rating.question.name, []).append(rating)
        return found

    def add_usage(self, judgement: dict[str, Any]) -> None:
        if judgement.get("kept"):
            self.kept += 1
        else:
            self.calls += len(judgement["replies"])
        cost, tokens = judgement["cost"], judgement["tokens"]
        self.cost = None if self.cost is None or cost is None else round(self.cost + cost, 12)
        self.tokens = None if self.tokens is None or tokens is None else self.tokens + tokens
        if judgement["model"] and judgement["model"] not in self.models:
            self.models = sorted([*self.models, judgement["model"]])


def ratings_in(cases: Sequence[CaseRecord], trials: Iterable[Graded]) -> Ratings:
    found = Ratings()
    for position, index, grades in trials:
        if not grades:
            continue
        case = cases[position]
        for grade in grades:
            for paid in grade.judgements:
                found.add_usage(paid)
        for question in case.questions:
            grade = grades[question.position]
            if (judgement := judgement_of(question, grade.judgements)) is None:
                continue
            passed = judgement["passed"]
            if question.by == "person" and grade.passed is not None:
                passed = grade.passed != question.negated
            decisive = all(other.passed for i, other in enumerate(grades) if i != question.position)
            is_fair = _is_comparable(case, grades, question) if question.against else decisive
            winners = tuple(item["winner"] for item in judgement["items"] if "winner" in item)
            outcome, reference = judgement.get("outcome"), judgement.get("saved_output", index)
            rating = Rating(position, index, question, passed, decisive, outcome, reference, winners, is_fair)
            found.by_name.setdefault(question.name, []).append(rating)
    return found


def _is_comparable(case: CaseRecord, grades: Sequence[CheckResult], pairwise: Question) -> bool:
    """Tell whether a trial passed the checks that its reference had to pass, so that neither is favoured.

    A saved output may have lost any pair, but a first variant's answer has not lost to the baseline.
    """
    aside = {one.position for one in case.questions if one.against in ("variant", pairwise.against)}
    return all(grade.passed for position, grade in enumerate(grades) if position not in aside)


def judgement_of(question: Question, judgements: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the judgement that answers a question. Against several saved outputs, the last one does."""
    return next((one for one in reversed(judgements) if one["rubric"] == question.rubric), None)
