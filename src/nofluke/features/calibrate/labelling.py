"""Asking a person about a run's trials, and keeping the answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from nofluke.analysis.ratings import Rating, judgement_of
from nofluke.analysis.sampling import Stratum, drawn, key_of, strata_of
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.outcome import outcome_of
from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, Label, RunRecord, TrialRecord
from nofluke.core.trace import Trace
from nofluke.features.calibrate.conversations import Conversation, conversation_before
from nofluke.loading.run_kinds import handler_for
from nofluke.store.labels import (
    labels_of,
    original_ids,
    put_labels,
    runs_of_same_answers,
    stored_only_last_messages,
)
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
    conversation: Conversation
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


class Asked(NamedTuple):
    """A question, as one trial put it."""

    case: CaseRecord
    question: Question
    trial: TrialRecord
    judgement: dict[str, Any]

    @property
    def key(self) -> LabelKey:
        return self.case.id, self.trial.index, self.question.name

    @property
    def text(self) -> str:
        return str(self.judgement.get("question", self.question.text))

    @property
    def subject(self) -> Any:
        return self.judgement.get("subject", self.trial.trace.output)

    @property
    def persons_answer(self) -> bool | None:
        """Return the answer that decides this `human` check, if it has one."""
        passed = self.trial.grades[self.question.position].passed
        return None if passed is None else passed != self.question.negated

    def settled(self, answer: bool) -> TrialRecord:
        """Grade this `human` check by a person's answer, and return the trial."""
        trial, at, passed = self.trial, self.question.position, answer != self.question.negated
        reason = f"a person said {'yes' if answer else 'no'}: {self.text}"
        trial.grades[at] = trial.grades[at]._replace(passed=passed, value=float(passed), reason=reason)
        trial.status, trial.score, trial.reason, _grades = outcome_of(trial.grades, self.case.weights)
        return trial


def asked_in(case: CaseRecord, trial: TrialRecord | None) -> list[Asked]:
    """Return the questions that a trial put. A check that was skipped put none."""
    if trial is None or not trial.grades:
        return []
    found = ((one, judgement_of(one, trial.grades[one.position].judgements)) for one in case.questions)
    return [Asked(case, question, trial, judgement) for question, judgement in found if judgement]


class Labelling:
    """Looks up one run's questions, and stores a person's answers to them."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        self.store, self.run = store, run
        self.cases = {case.id: (position, case) for position, case in enumerate(store.cases(run))}
        self._labels = {label[1:4]: label for label in labels_of(store, run)}

    def question(self, key: LabelKey) -> LabelRequest:
        case, question, trial, judgement = asked = self.find(key)
        return LabelRequest(
            case=case.id,
            trial=trial.index,
            check=question.name,
            question=asked.text,
            input=case.variations[trial.variation],
            conversation=self.conversation(asked),
            files=[file["name"] for file in case.files],
            expected=case.expected,
            output=asked.subject,
            other=judgement.get("other"),
            context=judgement.get("context"),
            trace=trial.trace,
            holdout=case.holdout,
            answer=self.answer_to(asked),
        )

    def conversation(self, asked: Asked) -> Conversation:
        return conversation_before(asked.case, asked.trial, self._is_old)

    @cached_property
    def _is_old(self) -> bool:
        return stored_only_last_messages(self.store, self.run)

    def answer_to(self, asked: Asked) -> bool | None:
        if asked.question.by == "person":
            return asked.persons_answer
        label = self._labels.get(asked.key)
        return label.passed if label else None

    def labelled(self) -> list[LabelKey]:
        """Return the keys of the labels on this run's cases and checks, the latest first."""
        checks = {(case.id, one.name) for _, case in self.cases.values() for one in case.questions}
        return [key for key in reversed(self._labels) if (key[0], key[2]) in checks]

    def save(self, answers: dict[LabelKey, bool]) -> None:
        """Store the answers in one transaction, and update the trials whose `human` checks they decide."""
        people = {key: answer for key, answer in answers.items() if self.find(key).question.by == "person"}
        labels = {}
        for key, answer in answers.items():
            # A corrected label still stands for the verdicts of the run whose sample it was drawn in.
            earlier = None if key in people else self._labels.get(key)
            labels[key] = Label(earlier.run if earlier else self.run.id, *key, answer)
        put_labels(self.store, self.run, labels.values(), self._settled(people))
        self._labels |= labels

    def catch_up(self) -> None:
        """Settle the waiting questions that were answered in another run of the same answers."""
        given_elsewhere = [key for key in self.labelled() if self._labels[key].run != self.run.id]
        answers = {}
        for key in given_elsewhere:
            asked = self.asked(key)
            if asked and asked.question.by == "person" and asked.persons_answer is None:
                known = (same.persons_answer for _, same in self._elsewhere(asked))
                if (answer := next((one for one in known if one is not None), None)) is not None:
                    answers[key] = answer
        if answers:
            settled = ((self.run, self.find(key).settled(answer)) for key, answer in answers.items())
            put_labels(self.store, self.run, [], settled)

    def _settled(self, answers: dict[LabelKey, bool]) -> Iterator[tuple[RunRecord, TrialRecord]]:
        for key, answer in answers.items():
            asked = self.find(key)
            yield self.run, asked.settled(answer)
            for run, same in self._elsewhere(asked):
                yield run, same.settled(answer)

    def _elsewhere(self, asked: Asked) -> Iterator[tuple[RunRecord, Asked]]:
        """Yield the same `human` question about the same answer, from each other run that puts it."""
        for other, ids in self._relatives:
            if (case_id := ids.get(asked.case.id)) is not None:
                for theirs in other.asked_in(case_id, asked.trial.index):
                    if _is_same_question(asked, theirs):
                        yield other.run, theirs

    @cached_property
    def _relatives(self) -> "list[tuple[Labelling, dict[str, str]]]":
        """Return the other runs of the same answers, each with the ids that this run's cases have there."""
        others = [Labelling(self.store, run) for run in runs_of_same_answers(self.store, self.run)]
        ours, found = self._by_original_id(), []
        for other in others:
            theirs = other._by_original_id()
            found.append((other, {ours[first]: theirs[first] for first in ours.keys() & theirs.keys()}))
        return found

    def _by_original_id(self) -> dict[str, str]:
        renamed = original_ids(self.store, self.run)
        kept = {case_id: case_id for case_id in self.cases if case_id not in renamed}
        return kept | {first: now for now, first in renamed.items()}

    def asked_in(self, case_id: str, index: int) -> list[Asked]:
        position, case = self.case(case_id)
        trial = one_trial(self.store, self.run, position, index) if 0 <= index < case.trials else None
        return asked_in(case, trial)

    def asked(self, key: LabelKey) -> Asked | None:
        return next((one for one in self.asked_in(key[0], key[1]) if one.key == key), None)

    def case(self, case_id: str) -> tuple[int, CaseRecord]:
        """Return a case's position, and the case."""
        if case_id not in self.cases:
            visible = [case.id for _, case in self.cases.values() if not case.holdout]
            raise NoflukeError(f"run {self.run.id} has no case {case_id!r}", suggest(case_id, visible))
        return self.cases[case_id]

    def find(self, key: LabelKey) -> Asked:
        """Return what a key names. Refuse a question that this run never asked."""
        case_id, index, name = key
        names = [question.name for question in self.case(case_id)[1].questions]
        if name not in names:
            raise NoflukeError(f"case {case_id!r} has no check {name!r} to label", suggest(name, names))
        if (asked := self.asked(key)) is None:
            problem = f"the check {name} was not asked in trial {index} of case {case_id!r}"
            raise NoflukeError(problem, "label only the trials that `nofluke label` offers")
        return asked


def _is_same_question(ours: Asked, theirs: Asked) -> bool:
    """Tell whether a person's answer to one question also answers the other, in a check perhaps renamed."""
    if theirs.question.by != "person" or (ours.text, ours.subject) != (theirs.text, theirs.subject):
        return False
    here, there = ({question.name for question in one.case.questions} for one in (ours, theirs))
    was_renamed = ours.question.name not in there and theirs.question.name not in here
    return ours.question.name == theirs.question.name or was_renamed


Item = tuple[Labelling, LabelKey]  # A question, and the run that it is from.


def runs_to_label(store: Store, wanted: str) -> list[RunRecord]:
    """Return the run that a name stands for, or each of the variants that it does."""
    run = store.find_run(wanted)
    if run.group and (wanted not in (run.id, run.variant) or has_old_side(run)):
        return [store.find_run(run_id) for run_id in run.group]
    return [run]


def has_old_side(run: RunRecord) -> bool:
    """Tell whether a run was made with `--against`. Its verdict then waits for labels on both sides."""
    return bool(run.group) and handler_for(run).first_is_baseline


def round_of(
    labellings: Sequence[Labelling], check: str | None = None, count: int = SAMPLE, *, answered: bool = False
) -> list[Item]:
    """Return the `questions` of each run, taken in turn.

    Each turn is shuffled, so that neither a question's place nor a tiring labeller favours one variant.
    """
    lists = []
    for labelling in labellings:
        labelling.catch_up()
        keys = questions(labelling.store, labelling.run, check, count, answered=answered)
        lists.append([(labelling, key) for key in keys])
    turns = (filter(None, turn) for turn in zip_longest(*lists))
    return [item for turn in turns for item in sorted(turn, key=lambda one: digest([one[0].run.id, one[1]]))]


def label_weights(store: Store, run: RunRecord) -> dict[LabelKey, float]:
    """Return how many verdicts each label stands for, by how it was sampled in the run it was given on."""
    weights: dict[LabelKey, float] = {}
    ids_here = {first: now for now, first in original_ids(store, run).items()}
    for run_id in {label.run for label in labels_of(store, run)}:
        source = store.find_run(run_id)
        renamed = original_ids(store, source)
        for (case_id, trial, name), weight in _weights_in(store, source):
            first = renamed.get(case_id, case_id)
            weights[ids_here.get(first, first), trial, name] = weight
    return weights


def _weights_in(store: Store, run: RunRecord) -> Iterator[tuple[LabelKey, float]]:
    """Yield the weight of each label that was drawn in this run's sample."""
    cases, labels = store.cases(run), labels_of(store, run)
    for name, ratings in ratings_of(store, run, cases).given_by("judge").items():
        own = {(one.case, one.trial) for one in labels if (one.run, one.check) == (run.id, name)}
        for stratum in strata_of(ratings, cases, run.seed).values():
            sample = drawn(stratum, own, cases)
            picked = sum(key_of(rating, cases) in own for rating in stratum) - len(sample)
            for rating in sample:
                yield (*key_of(rating, cases), name), (len(stratum) - picked) / len(sample)
