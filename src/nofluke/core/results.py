"""The records of a run, its cases and its trials, and the tallies that the store adds them up into."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nofluke.core.case import Kind
from nofluke.core.questions import Question
from nofluke.core.score import CheckResult
from nofluke.core.trace import Trace

Status = Literal["passed", "failed", "error", "ungraded"]
Verdict = Literal["passed", "failed", "undecided"]

STATUSES: tuple[Status, ...] = ("passed", "failed", "error", "ungraded")
STATES = ("broken", "flaky", "ungraded", "skipped", "unfinished", "passed")  # Of a case, worst first.
COMMIT_KIND = "commit"  # The RunKind of a run of the agent as it was at a commit.
METRICS = ("score", "cost", "tokens", "seconds")


@dataclass(slots=True)
class ReplayTotals:
    """Model calls, counted by whether they were replayed, and what the replayed ones would have used up."""

    replayed: int = 0
    live: int = 0
    cost: float = 0.0
    unpriced: int = 0  # The replayed calls that `cost` leaves out.
    tokens: int = 0
    seconds: float = 0.0
    diverged: int = 0  # Trials that went live at a request that differs from the recorded one.
    difference: dict[str, Any] | None = None  # The earliest of those; see runner/differences.py.
    live_cost: float = 0.0
    live_unpriced: int = 0  # The live calls that `live_cost` leaves out.

    def __add__(self, other: "ReplayTotals") -> "ReplayTotals":
        differences = [one for one in (self.difference, other.difference) if one]
        return ReplayTotals(
            self.replayed + other.replayed,
            self.live + other.live,
            self.cost + other.cost,
            self.unpriced + other.unpriced,
            self.tokens + other.tokens,
            self.seconds + other.seconds,
            self.diverged + other.diverged,
            min(differences, key=lambda one: one["call"], default=None),
            self.live_cost + other.live_cost,
            self.live_unpriced + other.live_unpriced,
        )


class StoredCalls(NamedTuple):
    """A trial's model calls, as the store keeps them."""

    totals: ReplayTotals
    log: bytes  # See store/call_logs.py.


@dataclass(slots=True)
class TrialRecord:
    case: int  # The case's position in the run.
    index: int
    variation: int
    status: Status
    score: float | None
    reason: str  # Why it did not pass: the check or the kind of error, a colon, and the detail.
    grades: list[CheckResult]  # One for each check of the case, or none if no check ran.
    trace: Trace
    calls: StoredCalls | None = None  # Read from the store only by those who need it.


class Graded(NamedTuple):
    """A trial's check results, without its trace."""

    case: int
    trial: int
    grades: list[CheckResult]


class Label(NamedTuple):
    """A person's answer to one check's question about one trial."""

    run: str  # Where it was given. It holds for every regrade of the same answers.
    case: str
    trial: int
    check: str
    passed: bool


@dataclass(slots=True, kw_only=True)
class CaseRecord:
    id: str
    trials: int  # As planned so far.
    fixed: int | None = None  # With `trials: auto`, how many of them were fixed in advance.
    skipped: bool = False
    tags: list[str] = field(default_factory=list)
    kind: Kind | None = None
    holdout: bool = False
    description: str | None = None
    variations: list[Any] = field(default_factory=list)  # Each form of the input.
    expected: Any = None
    meta: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)  # Their names. The next two lists match this one.
    check_fingerprints: list[str] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    baseline_checks: list[int] = field(default_factory=list)  # Positions of the checks that use `$baseline`.
    baseline_forms: list[Any] = field(default_factory=list)  # Those checks, as a suite would write them.
    skipped_checks: list[str] = field(default_factory=list)  # Names of checks with nothing to compare with.
    baseline: dict[str, Any] | None = None  # Its entry in the baseline file.
    fingerprints: dict[str, str] = field(default_factory=dict)  # Of its input, expected value and so on.
    quarantine: str | None = None  # The reason, if the run's gate ignores this case.
    origin: list[str] | None = None  # As in PlannedCase.
    gate: dict[str, Any] | None = None  # A pytest test's own gate, which replaces the run's.
    label: tuple[int, str] | None = None  # With `classification`: the position of its check, and the class.
    # The position of each `matches` check, and its fields.
    fields: list[tuple[int, list[str]]] = field(default_factory=list)
    opening: Any = None  # The first message of a conversation, whose `variations` hold only the last.
    messages: list[dict[str, Any]] | None = None  # Its `messages` as written, if it has several.
    # Those of its `files` that the store holds. Each has `name`, `type`, `bytes` and `hash`.
    files: list[dict[str, Any]] = field(default_factory=list)
    # With replay, the trials that its own follow: their `run`, the fingerprints of the `checks` that graded
    # them, and the pattern of each, by index, under `patterns`.
    followed: dict[str, Any] | None = None

    @property
    def pairwise_checks(self) -> list[int]:
        """Return the positions of the pairwise checks against the baseline or another variant."""
        return [question.position for question in self.questions if question.against]


@dataclass
class RunKind:
    """Marks a run that a feature made, and that needs the feature to be read or planned again."""

    name: str  # A key of RUN_KINDS, in loading/run_kinds.py.
    path: str | None = None  # What it was made from besides the suite. In a RunRecord, relative to the store.
    details: dict[str, Any] = field(default_factory=dict)  # JSON that only the feature reads.


@dataclass(kw_only=True)
class RunRecord:
    id: str
    suite: str
    started: str | None = None  # ISO 8601, UTC.
    name: str | None = None
    finished: bool = False
    seed: int = 0
    path: str | None = None  # Of the suite file, relative to the store.
    git_commit: str | None = None
    kind: RunKind | None = None  # None for an ordinary run.
    regraded_from: str | None = None  # The run that called the agent.
    variant: str | None = None
    group: list[str] = field(default_factory=list)  # The runs of the variants that ran together, in order.
    reference_run: str | None = None  # The first variant's run, or its regrade. None in that run itself.
    regraded_group: list[str] = field(default_factory=list)  # For a regrade, the `group` of `regraded_from`.
    baseline: dict[str, Any] | None = None  # Where the baseline came from. `digest` is None if it is missing.
    judge: dict[str, Any] | None = None  # Its `name`, `fingerprint` and `calibration`.
    rounds: list[int] | None = None  # With `trials: auto`: the fields of stats.decision.Rounds.
    holdout_look: int = 0  # How many runs of the suite have had held-out cases, counting this one.
    gate: dict[str, Any] = field(default_factory=dict)
    selection: dict[str, Any] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # A hash of each code and prompt file, by path.
    warnings: list[str] = field(default_factory=list)
    # What a large run's first page shows, saved because adding up takes seconds. See reports/overview.py.
    overview: dict[str, Any] | None = None
    # False for an old run that compared only whole cases. It is still judged so, to keep its verdict.
    by_check: bool = True
    classification: dict[str, Any] | None = None  # The whole suite's `classes`, and `ignore_case`.
    # With `--race`, its `place`. A finalist also has the number of `finalists`. A dropped run has the
    # variant that it was `behind`, and `after` how many trials a case.
    race: dict[str, Any] | None = None
    # With replay: the `label` of what it follows, and the `run` if --replay named one.
    replay: dict[str, Any] | None = None

    @property
    def is_of_commit(self) -> bool:
        """Tell whether it ran the agent as it was at a commit, and so says nothing of today's."""
        return self.kind is not None and self.kind.name == COMMIT_KIND

    @property
    def variants_run(self) -> int:
        """Return how many variants gave their answers together, this one included."""
        return len(self.group or self.regraded_group) or 1

    @property
    def place(self) -> Literal["won", "tied", "dropped"] | None:
        """Return how a race ended for this run. None if it is still racing, or never was."""
        return self.race["place"] if self.race else None

    @property
    def is_finalist(self) -> bool:
        return self.place in ("won", "tied")

    @property
    def was_dropped(self) -> bool:
        return self.place == "dropped"

    @property
    def is_over(self) -> bool:
        """Tell whether the run will get no more trials, so that there is nothing to resume."""
        return self.finished or self.was_dropped

    @property
    def is_first_variant(self) -> bool:
        """Tell whether the other variants that ran with this one are compared with it."""
        return self.group[:1] == [self.id] or self.regraded_group[:1] == [self.regraded_from]


@dataclass(slots=True)
class StatusCounts:
    """Trials counted by how they ended."""

    passed: int = 0
    failed: int = 0
    error: int = 0
    ungraded: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.error + self.ungraded

    def add(self, status: Status, trials: int) -> None:
        setattr(self, status, getattr(self, status) + trials)

    def __add__(self, other: "StatusCounts") -> "StatusCounts":
        passed, failed = self.passed + other.passed, self.failed + other.failed
        return StatusCounts(passed, failed, self.error + other.error, self.ungraded + other.ungraded)


@dataclass(slots=True)
class Cause:
    """The trials of a case that went wrong at one check, or with one kind of error."""

    trials: int
    example: int  # A trial's index.
    reason: str  # That trial's.


@dataclass(slots=True)
class Sums:
    """The count, sum and sum of squares of one metric, over the trials for which it is known."""

    known: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        self.known += 1
        self.total += value
        self.squares += value * value


class UserUsage(NamedTuple):
    """The sums over some trials of what their simulated user did."""

    trials: int
    turns: int
    calls: int
    seconds: float
    known_cost: float
    with_cost: int  # Trials.
    known_tokens: float
    with_tokens: int

    @property
    def cost(self) -> float | None:
        return round(self.known_cost, 12) if self.with_cost == self.trials else None

    @property
    def tokens(self) -> int | None:
        return round(self.known_tokens) if self.with_tokens == self.trials else None


class FollowingTrial(NamedTuple):
    """A trial of a replayed run that has an original."""

    number: int  # Its index, and its original's.
    pattern: str
    is_replayed: bool  # It made model calls, and none was live.


@dataclass(slots=True)
class Tally:
    """One case's finished trials, added up."""

    case: CaseRecord
    outcomes: StatusCounts = field(default_factory=StatusCounts)
    by_variation: dict[int, StatusCounts] = field(default_factory=dict)
    by_check: dict[str, StatusCounts] = field(default_factory=dict)
    patterns: dict[str, int] = field(default_factory=dict)  # Trials, by pattern (see core/patterns.py).
    # The values of each check that gave more than plain 1s and 0s, by position.
    check_values: dict[int, Sums] = field(default_factory=dict)
    causes: dict[tuple[Status, str], Cause] = field(default_factory=dict)
    sums: dict[str, Sums] = field(default_factory=lambda: {metric: Sums() for metric in METRICS})
    graded: bool = False  # A trial passed with a score below 1.
    without_pairwise: StatusCounts | None = None  # The outcomes if pairwise losses are not failures.
    # For the checks in `case.label` and `case.fields`, by position: the failures that had each detail.
    details: dict[int, Counter[tuple[str, ...]]] | None = None
    user: UserUsage | None = None
    replay: ReplayTotals | None = None  # None in a run without replay.
    following: list[FollowingTrial] | None = None  # In order.

    @property
    def state(self) -> str:
        """Return the word of STATES that sums up the case."""
        if self.case.skipped:
            return "skipped"
        if self.outcomes.failed or self.outcomes.error:
            return "flaky" if self.outcomes.passed else "broken"
        if self.outcomes.ungraded:
            return "ungraded"
        return "passed" if self.outcomes.total >= self.case.trials else "unfinished"

    @property
    def has_recovered(self) -> bool:
        """Tell whether the case is quarantined, and yet passed every trial."""
        return bool(self.case.quarantine) and self.state == "passed"


def user_usage(tallies: Iterable[Tally]) -> UserUsage | None:
    """Add up the simulated user's share of these cases. Return None if none of their trials had one."""
    used = [tally.user for tally in tallies if tally.user]
    return UserUsage._make(map(sum, zip(*used, strict=True))) if used else None


class Tallies(NamedTuple):
    """A run's cases, counted in three ways that differ only under `trials: auto`."""

    whole: list[Tally]  # All trials, including the top-ups of cases that looked worse.
    fixed: list[Tally]  # The trials that were fixed in advance, which give unbiased rates.
    common: list[Tally]  # Those, and the later rounds that every case had.
