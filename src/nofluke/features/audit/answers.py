"""The agent's own answers, from a stored run or a recording, as today's checks grade them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from nofluke.agents.recorded import Recording
from nofluke.core.case import Case
from nofluke.core.data import digest
from nofluke.core.fingerprints import USER, differs, match_cases, same_content
from nofluke.core.plan import PlannedCase
from nofluke.core.results import CaseRecord, RunRecord, Status, StatusCounts, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redact_data
from nofluke.core.seeds import case_key, new_trial
from nofluke.core.trace import Trace, is_blanked
from nofluke.core.trial import Trial
from nofluke.runner.trials import origin_of
from nofluke.store.store import Store
from nofluke.store.trials import trials_of_case


@dataclass
class Answer:
    """An answer to a case, which the agent gave or the audit made up."""

    case: Case  # In the variation that was asked.
    trial: Trial
    trace: Trace
    grades: dict[int, CheckResult] = field(default_factory=dict)  # Those known so far, by position.
    status: Status | None = None  # Set if no check needs to run.


class Answers(Protocol):
    def of(self, planned: PlannedCase) -> Iterator[Answer]:
        """Yield the agent's answers to a case."""


class RunAnswers:
    """The answers in a stored run. A check that has not been edited keeps its grades."""

    def __init__(self, store: Store, run: RunRecord, cases: list[PlannedCase]) -> None:
        self._store, self._run = store, run
        stored = {case.id: (position, case) for position, case in enumerate(store.cases(run))}
        before = {case.id: case.fingerprints for _, case in stored.values()}
        ids = match_cases(before, {planned.id: planned.fingerprints for planned in cases})
        self._stored = {today: stored[then] for today, then in ids.items()}

    def of(self, planned: PlannedCase) -> Iterator[Answer]:
        if planned.id not in self._stored:
            return
        position, case = self._stored[planned.id]
        if any(differs(case.fingerprints, planned.fingerprints, part) for part in ("input", USER)):
            return
        origin = origin_of(self._run, case)
        for trial in trials_of_case(self._store, self._run, position):
            if case.fixed is not None and trial.index >= case.fixed:
                return  # The rest were added because the case looked worse, so they would bias its rate.
            variation = planned.variations[trial.variation % len(planned.variations)]
            answer = Answer(variation, new_trial(origin[0], origin[1], trial.index), trial.trace)
            answer.grades = _grades_that_hold(trial, case, planned)
            answer.status = None if trial.grades else trial.status
            yield answer


def _grades_that_hold(trial: TrialRecord, case: CaseRecord, planned: PlannedCase) -> dict[int, CheckResult]:
    earlier = dict(zip(case.check_fingerprints, trial.grades, strict=False))
    is_same, grades = same_content(case.fingerprints, planned.fingerprints), {}
    for position, check in enumerate(planned.checks):
        old = earlier.get(check.fingerprint) or earlier.get(check.former)
        if is_same and old and old.passed is not None:
            grades[position] = old._replace(judgements=())
        elif is_blanked(trial.trace):
            grades[position] = CheckResult(check.name, None, None, "a secret was blanked out of this trace")
    return grades


@dataclass
class RecordedAnswers:
    """The answers of a `recorded` agent."""

    recording: Recording

    def of(self, planned: PlannedCase) -> Iterator[Answer]:
        index = 0
        while trace := self.recording.trace(planned.id, index):
            variation = planned.variations[index % len(planned.variations)]
            status: Status | None = "ungraded" if (planned.id, index) in self.recording.outages else None
            yield Answer(variation, stand_in_trial(planned, index), trace, status=status)
            index += 1


def stand_in_trial(planned: PlannedCase, index: int = 0) -> Trial:
    return new_trial("audit", case_key(0, planned.id), index)


@dataclass
class AgentRecord:
    """How the agent did on one case."""

    outcomes: StatusCounts = field(default_factory=StatusCounts)
    first: Answer | None = None  # The first that is no error.
    passing: Answer | None = None  # The first that passed, and has no secret.
    passed_trials: set[int] = field(default_factory=set)
    passed_digests: set[str] = field(default_factory=set)

    def add(self, answer: Answer, status: Status) -> None:
        self.outcomes.add(status, 1)
        if answer.status is not None or status == "error":
            return
        self.first = self.first or answer
        if status == "passed":
            self.passed_trials.add(answer.trial.index)
            self.passed_digests.add(digest_of(answer.trace))
            if self.passing is None and not _has_secret(answer.trace):
                self.passing = answer

    @property
    def example(self) -> Answer | None:
        """Return an answer that shows what the agent's look like."""
        return self.passing or self.first


def _has_secret(trace: Trace) -> bool:
    """Tell whether a trace has lost a secret, or holds one, which nothing would recognise once edited."""
    said = [trace.output, trace.messages]
    return is_blanked(trace) or redact_data(said) != said


def digest_of(trace: Trace) -> str:
    """Return a hash of what an answer says and does."""
    return digest([trace.output, [[call.name, call.args] for call in trace.tool_calls or []]])
