"""A plan: a suite that has been read and checked, and is ready to run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nofluke.core.case import Case
from nofluke.core.conditions import Condition
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent, Grader, Needs
from nofluke.core.questions import Question
from nofluke.core.results import RunKind
from nofluke.core.suite import Suite


@dataclass(kw_only=True)
class Selection:
    """The options that decide which trials a run holds. They are stored, for resume and regrade."""

    cases: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    trials: int | Literal["auto"] | None = None
    holdout: bool = False
    picked_from: str | None = None  # With --failed, the run in which the cases failed.


@dataclass(slots=True)
class PlannedCheck:
    name: str
    weight: float
    fingerprint: str
    check: Grader | Template[Grader]  # A template if it differs from trial to trial.
    needs: Needs
    against_baseline: bool = False
    skipped: bool = False  # It is against a baseline or a variant that has no output for this case.
    questions: list[Question] = field(default_factory=list)
    former: str = ""  # Its fingerprint in runs and baselines of format 1.
    order: int = field(init=False)  # Lower ones run first.

    def __post_init__(self) -> None:
        # Hidden tests are copied into the folder, so any check that looks there must come before them.
        costly = 1 if Needs.FOLDER in self.needs else 3
        self.order = 2 if Needs.LAST in self.needs else costly if self.questions else 0


@dataclass(slots=True, kw_only=True)
class PlannedCase:
    id: str
    case: Case
    variations: list[Case]
    trials: int
    checks: list[PlannedCheck]
    agent: Agent | Template[Agent] | None  # None in a plan for regrading.
    files: dict[str, Path] | None  # What its trials' folders start with. None if they need no folder.
    fingerprints: dict[str, str]  # Of its input, checks and so on. What is not known has none.
    condition: Condition | None
    stage: int  # A case runs after every case of an earlier stage, so that its `when` can be decided.
    fixed: int | None = None  # Set if `trials: auto` may add to its trials.
    baseline: dict[str, Any] | None = None  # Its figures there.
    # If its answers are replayed: the run that got them, and the key that their seeds and wordings came from.
    origin: list[str] | None = None

    @property
    def needs_first_variant(self) -> bool:
        """Whether a pairwise check compares its answers with those of the first variant."""
        return any(one.against == "variant" for check in self.checks for one in check.questions)


@dataclass(kw_only=True)
class Plan:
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
    kind: RunKind | None = None
    baseline: dict[str, Any] | None = None
    rounds: list[int] | None = None
