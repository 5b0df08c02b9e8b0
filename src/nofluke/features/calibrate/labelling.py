"""Asking a person about a run's trials, and keeping the answers."""

from collections.abc import Iterable, Iterator, Sequence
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

SAMPLE = 40  # How many of each judge check's verdicts to label.

LabelKey = tuple[str, int, str]  # A case's id, a trial's index and a check's name.


@dataclass(frozen=True, kw_only=True)
class LabelRequest:
    """What a person is shown. The judge's verdict is no part of it."""

    case: str
    trial: int
    check: str
    question: str  # Yes is True.
    input: Any
    files: list[str]  # The names of the case's files.
    expected: Any
    output: Any  # What the check looks at.
    other: str | None  # For a pairwise check, the output that it is set against.
    context: str | None  # For a grounding check, what the output's claims are held against.
    trace: Trace
    holdout: bool
    answer: bool | None  # One that was given earlier.


def questions(
    store: Store, run: RunRecord, check: str | None = None, count: int = SAMPLE, *, answered: bool = False
) -> list[LabelKey]:
    """Return what to ask next: all that `human` checks wait for, then `count` verdicts of each judge check.

    With `answered`, those that have a label come first.
    """
    cases = store.cases(run)
    names = list(dict.fromkeys(question.name for case in cases for question in case.questions))
    if not names:
        fix = "add a `human:` or `judge:` check to the suite"
        raise NoflukeError(f"run {run.id} has nothing to label", fix)
    if check is not None and check not in names:
        raise NoflukeError(f"run {run.id} has no `human` or `judge` check {check!r}", suggest(check, names))
    ratings, labelled = ratings_of(store, run, cases), {label[1:4] for label in labels_of(store, run)}

    def keys(some: Iterable[Rating]) -> list[LabelKey]:
        wanted = (one for one in some if check in (None, one.question.name))
        return [(*key_of(one, cases), one.question.name) for one in wanted]

    people = sorted(chain(*ratings.given_by("person").values()), key=lambda one: (one.trial, one.case))
    waiting = keys(one for one in people if one.passed is None)
    done = keys(one for one in people if one.passed is not None)
    samples = []
    for verdicts in ratings.given_by("judge").values():
        order = keys(offered(strata_of(verdicts, cases, run.seed), cases))
        done += [key for key in order if key in labelled]
        samples.append([key for key in order if key not in labelled][:count])
    return [*(done if answered else ()), *waiting, *filter(None, chain(*zip_longest(*samples)))]


def offered(strata: dict[Stratum, list[Rating]], cases: Sequence[CaseRecord]) -> list[Rating]:
    """Order the ratings by taking from each stratum in turn, shuffled in blocks to hide the verdicts."""
    rounds = [[rating for rating in row if rating] for row in zip_longest(*strata.values())]
    blocks = (list(chain(*rounds[start : start + 5])) for start in range(0, len(rounds), 5))
    return [one for block in blocks for one in sorted(block, key=lambda one: digest(key_of(one, cases)))]


class Labelling:
    """Looks up one run's questions, and stores a person's answers to them."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        self.store, self.run = store, run
        self._cases = {case.id: (position, case) for position, case in enumerate(store.cases(run))}
        self._answers = {label[1:4]: label.passed for label in labels_of(store, run)}

    def question(self, key: LabelKey) -> LabelRequest:
        case, question, trial, judgement = self.find(key)
        grade = trial.grades[question.position]
        return LabelRequest(
            case=case.id,
            trial=trial.index,
            check=question.name,
            question=judgement.get("question", question.text),
            input=case.variations[trial.variation],
            files=[file["name"] for file in case.files],
            expected=case.expected,
            output=judgement.get("subject", trial.trace.output),
            other=judgement.get("other"),
            context=judgement.get("context"),
            trace=trial.trace,
            holdout=case.holdout,
            answer=None if question.by == "person" and grade.passed is None else self._answers.get(key),
        )

    def save(self, answers: dict[LabelKey, bool]) -> None:
        """Store the answers in one transaction, and update the trials whose `human` checks they decide."""
        people = {key: answer for key, answer in answers.items() if self.find(key)[1].by == "person"}
        labels = [Label(self.run.id, *key, answer) for key, answer in answers.items()]
        put_labels(self.store, self.run, labels, self._settled(people))
        self._answers |= answers

    def _settled(self, answers: dict[LabelKey, bool]) -> Iterator[TrialRecord]:
        for key, answer in answers.items():
            case, question, trial, judgement = self.find(key)
            passed, asked = answer != question.negated, judgement.get("question", question.text)
            reason = f"a person said {'yes' if answer else 'no'}: {asked}"
            at = question.position
            trial.grades[at] = trial.grades[at]._replace(passed=passed, value=float(passed), reason=reason)
            trial.status, trial.score, trial.reason, _grades = outcome_of(trial.grades, case.weights)
            yield trial

    def find(self, key: LabelKey) -> tuple[CaseRecord, Question, TrialRecord, dict[str, Any]]:
        """Return what a key names, with the stored judgement. Refuse one that this run never asked."""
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
        grades = trial.grades if trial else []
        judgement = grades and judgement_of(question, grades[question.position].judgements)
        if not trial or not judgement:
            problem = f"the check {name} was not asked in trial {index} of case {case_id!r}"
            raise NoflukeError(problem, "label only the trials that `nofluke label` offers")
        return case, question, trial, judgement


def label_weights(store: Store, run: RunRecord) -> dict[LabelKey, float]:
    """Return how many verdicts each label stands for, by how it was sampled in the run it was given on."""
    labels = labels_of(store, run)
    weights: dict[LabelKey, float] = {}
    for run_id in {label.run for label in labels}:
        source = store.find_run(run_id)
        cases = store.cases(source)
        for name, ratings in ratings_of(store, source, cases).given_by("judge").items():
            own = {(one.case, one.trial) for one in labels if (one.run, one.check) == (run_id, name)}
            for stratum in strata_of(ratings, cases, source.seed).values():
                sample = drawn(stratum, own, cases)
                picked = sum(key_of(rating, cases) in own for rating in stratum) - len(sample)
                for rating in sample:
                    weights[*key_of(rating, cases), name] = (len(stratum) - picked) / len(sample)
    return weights
