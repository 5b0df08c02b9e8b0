"""Asking a person about a run's trials, and keeping the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from nofluke.analysis.ratings import Rating, judgement_of
from nofluke.analysis.sampling import Stratum, drawn, key_of, strata_of
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.outcome import outcome_of
from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, Label, RunRecord, TrialRecord
from nofluke.core.trace import Trace
from nofluke.store.labels import labels_of, put_labels
from nofluke.store.store import Store
from nofluke.store.trials import one_trial
from nofluke.workflows.comparisons import ratings_of

SAMPLE = 40  # Of each judged check's verdicts.

LabelKey = tuple[str, int, str]  # A case's id, a trial's index and a check's name.


@dataclass(frozen=True, kw_only=True)
class LabelRequest:
    """What a person is shown. The judge's verdict is no part of it."""

    case: str
    trial: int
    check: str
    question: str  # Yes is True.
    input: Any
    expected: Any
    output: Any  # What the check looks at.
    other: str | None  # For a pairwise check, the output that it is set against.
    trace: Trace
    holdout: bool
    answer: bool | None  # One that was given earlier.


def questions(
    store: Store, run: RunRecord, check: str | None = None, count: int = SAMPLE, *, answered: bool = False
) -> list[LabelKey]:
    """What to ask next: all that `human` checks wait for, then `count` more of each check's verdicts.

    With `answered`, those that have a label come first.
    """
    cases = store.cases(run)
    names = list(dict.fromkeys(question.name for case in cases for question in case.questions))
    if not names:
        raise NoflukeError(
            f"run {run.id} has nothing to label", "add a `human:` or `judge:` check to the suite"
        )
    if check is not None and check not in names:
        raise NoflukeError(f"run {run.id} has no `human` or `judge` check {check!r}", suggest(check, names))
    questions, labelled = ratings_of(store, run, cases), {label[1:4] for label in labels_of(store, run)}

    def keys(said: Sequence[Rating]) -> list[LabelKey]:
        return [
            (*key_of(one, cases), one.question.name) for one in said if check in (None, one.question.name)
        ]

    people = sorted(chain(*questions.given_by("person").values()), key=lambda one: (one.trial, one.case))
    waiting, done = (keys([one for one in people if (one.passed is None) == side]) for side in (True, False))
    samples = []
    for said in questions.given_by("judge").values():
        order = keys(offered(strata_of(said, cases, run.seed), cases))
        done += [key for key in order if key in labelled]
        samples.append([key for key in order if key not in labelled][:count])
    return [*(done if answered else ()), *waiting, *filter(None, chain(*zip_longest(*samples)))]


def offered(strata: dict[Stratum, list[Rating]], cases: Sequence[CaseRecord]) -> list[Rating]:
    """Take from each stratum in turn. Each block is shuffled, or the order would give the verdicts away."""
    rounds = [[rating for rating in row if rating] for row in zip_longest(*strata.values())]
    blocks = (list(chain(*rounds[start : start + 5])) for start in range(0, len(rounds), 5))
    return [one for block in blocks for one in sorted(block, key=lambda one: digest(key_of(one, cases)))]


class Labelling:
    """One run's questions, by key."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        self.store, self.run = store, run
        self._cases = {case.id: (position, case) for position, case in enumerate(store.cases(run))}
        self._answers = {label[1:4]: label.passed for label in labels_of(store, run)}

    def question(self, key: LabelKey) -> LabelRequest:
        case, question, trial, judgement = self._find(key)
        grade = trial.grades[question.position]
        return LabelRequest(
            case=case.id,
            trial=trial.index,
            check=question.name,
            question=judgement.get("question", question.text),
            input=case.variations[trial.variation],
            expected=case.expected,
            output=judgement.get("subject", trial.trace.output),
            other=judgement.get("other"),
            trace=trial.trace,
            holdout=case.holdout,
            answer=None if question.by == "person" and grade.passed is None else self._answers.get(key),
        )

    def check(self, key: LabelKey) -> None:
        """Raises NoflukeError if this run never asked that."""
        self._find(key)

    def save(self, answers: dict[LabelKey, bool]) -> None:
        """All or none. A `human` check's trial gets its status, and the run its verdict, at once."""
        people = {key: answer for key, answer in answers.items() if self._find(key)[1].by == "person"}
        labels = [Label(self.run.id, *key, answer) for key, answer in answers.items()]
        put_labels(self.store, self.run, labels, self._settled(people))
        self._answers |= answers

    def _settled(self, answers: dict[LabelKey, bool]) -> Iterator[TrialRecord]:
        for key, answer in answers.items():
            case, question, trial, judgement = self._find(key)
            passed, asked = answer != question.negated, judgement.get("question", question.text)
            reason = f"a person said {'yes' if answer else 'no'}: {asked}"
            grade = trial.grades[question.position]
            trial.grades[question.position] = grade._replace(
                passed=passed, value=float(passed), reason=reason
            )
            trial.status, trial.score, trial.reason, _grades = outcome_of(trial.grades, case.weights)
            yield trial

    def _find(self, key: LabelKey) -> tuple[CaseRecord, Question, TrialRecord, dict[str, Any]]:
        case_id, index, name = key
        if case_id not in self._cases:
            visible = [case.id for _, case in self._cases.values() if not case.holdout]
            raise NoflukeError(f"run {self.run.id} has no case {case_id!r}", suggest(case_id, visible))
        position, case = self._cases[case_id]
        questions = {question.name: question for question in case.questions}
        if name not in questions:
            raise NoflukeError(f"case {case_id!r} has no check {name!r} to label", suggest(name, questions))
        question = questions[name]
        trial = one_trial(self.store, self.run, position, index) if 0 <= index < case.trials else None
        judgement = (
            trial and trial.grades and judgement_of(question, trial.grades[question.position].judgements)
        )
        if not trial or not judgement:
            problem = f"the check {name} was not asked in trial {index} of case {case_id!r}"
            raise NoflukeError(problem, "label only the trials that `nofluke label` offers")
        return case, question, trial, judgement


def label_weights(store: Store, run: RunRecord) -> dict[LabelKey, float]:
    """Each label is weighed by how it was drawn, on the run where it was given."""
    labels = labels_of(store, run)
    weights: dict[LabelKey, float] = {}
    for run_id in {label.run for label in labels}:
        source = store.find_run(run_id)
        cases = store.cases(source)
        for name, said in ratings_of(store, source, cases).given_by("judge").items():
            own = {
                (label.case, label.trial) for label in labels if (label.run, label.check) == (run_id, name)
            }
            for stratum in strata_of(said, cases, source.seed).values():
                sample = drawn(stratum, own, cases)
                picked = sum(key_of(rating, cases) in own for rating in stratum) - len(sample)
                for rating in sample:
                    weights[*key_of(rating, cases), name] = (len(stratum) - picked) / len(sample)
    return weights
