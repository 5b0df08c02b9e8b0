"""A plan: a suite that has been read and validated, and is ready to run."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from nofluke.core.case import Case
from nofluke.core.conditions import Condition
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent, Grader, Needs, records_calls
from nofluke.core.questions import Question
from nofluke.core.results import RunKind
from nofluke.core.suite import Suite
from nofluke.core.users import EndsInTime, User, script_of

if TYPE_CHECKING:
    from nofluke.core.call_log import Original


@dataclass(kw_only=True)
class Selection:
    """The options that decide which trials a run holds. They are stored, for resume and regrade."""

    cases: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    trials: int | Literal["auto"] | None = None
    holdout: bool = False
    picked_from: str | None = None  # With --failed, the run in which the cases failed.

    @property
    def forced_trials(self) -> int | None:
        return self.trials if isinstance(self.trials, int) else None

    def matching(self, cases: Iterable["PlannedCase"]) -> set[str]:
        """Return the ids of the cases that match the selected ids and tags. There must be at least one."""
        ids, tags = set(self.cases), set(self.tags)
        found = {
            c.id for c in cases if (not ids or c.id in ids) and (not tags or tags.intersection(c.case.tags))
        }
        if not found:
            fix = "with both --case and --tag, a case must match both"
            raise NoflukeError("no case of this suite is selected", fix)
        return found


@dataclass(slots=True)
class PlannedCheck:
    """A check, bound to one case."""

    name: str
    weight: float
    fingerprint: str
    check: Grader | Template[Grader]  # A template if it differs from trial to trial.
    needs: Needs
    against_baseline: bool = False  # It uses `$baseline`.
    skipped: bool = False  # The baseline or variant that it compares with has no output for this case.
    questions: tuple[Question, ...] = ()  # What it asks a judge or a person.
    former: str = ""  # Its fingerprint in runs and baselines of format 1.
    sample: Grader | None = None  # The check with the case's values, and stand-ins for a trial's.
    order: int = field(init=False)  # Checks with a lower number run first.

    def __post_init__(self) -> None:
        if Needs.LAST in self.needs:  # It copies in hidden tests, which other checks must not see.
            self.order = 2
        elif self.questions:  # It costs money, so it waits to see whether a free check fails the trial.
            self.order = 1 if Needs.FOLDER in self.needs else 3
        else:
            self.order = 0

    @property
    def asks_judge(self) -> bool:
        return any(question.by == "judge" for question in self.questions)


@dataclass(slots=True, kw_only=True)
class PlannedCase:
    """A case, with its checks and agent bound to it."""

    id: str
    case: Case
    variations: list[Case]  # The case once for each phrasing of its input.
    trials: int
    checks: list[PlannedCheck]
    fingerprints: dict[str, str]  # Of its input, checks and so on. A part that is unknown has none.
    condition: Condition | None  # Its `when`.
    stage: int  # A case runs after every case of an earlier stage, so that its `when` can be decided.
    agent: Agent | Template[Agent] | None = None  # None in a plan that only grades.
    user: User | None = None
    files: dict[str, Path] | None = None  # What each trial's folder starts with. None if it needs no folder.
    fixed: int | None = None  # Under `trials: auto`, the trials that it gets whatever the results.
    baseline: dict[str, Any] | None = None  # Its entry in the baseline.
    # For stored answers: the run that got them, and the key that gave their seeds and variations. With
    # replay, the run is "", which means this one, and a third item is the `first_variation`.
    origin: list[str] | None = None
    followed: dict[str, Any] | None = None  # As in CaseRecord.
    original_at: "Callable[[int], Original | None] | None" = None  # With replay, by a trial's index.

    @property
    def agent_records_calls(self) -> bool:
        return self.agent is not None and records_calls(self.agent)

    @property
    def records_calls(self) -> bool:
        """Tell whether the model calls of its agent or its simulated user are recorded."""
        return self.agent_records_calls or bool(self.agent and self.user and self.user.records_calls)

    @property
    def written_checks(self) -> list[PlannedCheck]:
        """Return the checks that the suite wrote, without the one that a simulated user adds."""
        return [one for one in self.checks if not isinstance(one.check, EndsInTime)]

    @property
    def agent_calls(self) -> int:
        """Return how many calls to the agent one trial makes, at most."""
        if self.user:
            return self.user.max_turns
        return 0 if getattr(self.agent, "is_recorded", False) else len(self.case.turns or [1])

    @property
    def user_calls(self) -> int:
        """Return how many calls to the simulated user one trial makes, at most."""
        return self.user.max_turns - len(script_of(self.variations[0])) + 1 if self.user else 0

    @property
    def needs_first_variant(self) -> bool:
        """Tell whether a pairwise check compares its answers with those of the first variant."""
        return any(one.against == "variant" for check in self.checks for one in check.questions)


@dataclass(kw_only=True)
class Plan:
    """All that the runner needs for one run."""

    name: str
    variant: str | None
    suite: Suite
    path: Path | None
    workspace: Workspace
    selection: Selection
    cases: list[PlannedCase]
    fixture: Callable[..., Any] | None
    state: Callable[..., Any] | None
    fingerprints: dict[str, str]  # Of the settings that all cases share.
    around: Callable[[], AbstractAsyncContextManager[None]] | None = None  # Entered for as long as it runs.
    # These become the fields of the same names in the RunRecord.
    kind: RunKind | None = None
    baseline: dict[str, Any] | None = None
    rounds: list[int] | None = None
    replay: dict[str, Any] | None = None
    classification: dict[str, Any] | None = None
