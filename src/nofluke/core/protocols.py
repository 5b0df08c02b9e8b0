"""The interfaces through which the runner calls an agent and a check."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import TYPE_CHECKING, Any, ClassVar

from nofluke.core.case import Case, input_of
from nofluke.core.config import Amount, Name
from nofluke.core.data import UNSET
from nofluke.core.errors import NoflukeError
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import Part, Template, Workspace
from nofluke.core.questions import Question
from nofluke.core.score import CheckResult, Score
from nofluke.core.trace import Trace
from nofluke.core.trial import Caller, Trial

if TYPE_CHECKING:
    from nofluke.core.model_calls import ModelCalls
    from nofluke.core.results import StoredCalls
    from nofluke.core.verdicts import EarlierVerdicts


@dataclass(slots=True)
class TrialContext:
    """The state of one trial, which the runner passes to its agent and then to its checks."""

    case: Case  # In this trial's variation. Trials share it, so copy what you pass to a user's code.
    trial: Trial
    workspace: Workspace
    call: Caller
    timeout: float
    trace: Trace = field(default_factory=Trace)
    waited: float = 0.0  # Seconds spent on rate limits and retries, which are not the agent's.
    # When a provider went silent. The timeout is paused until it is known whether that is the agent's time.
    waiting_since: float | None = None
    outage: str | None = None  # Why a timeout now would not be the agent's fault.
    memory: dict[str, Any] | None = None  # What the agent keeps from one of a case's `turns` to the next.
    earlier: Trace | None = None  # In a conversation, the turns so far.
    after_turns: ExitStack | None = None  # Closed when the conversation ends.
    carried: dict[int, CheckResult] | None = None  # Stored results to use in place of checks, by position.
    earlier_verdicts: "EarlierVerdicts | None" = None  # Kept where the judge would be asked the same.
    held_up: float = 0.0  # Seconds added to the timeout, as another trial or a debugger stopped this one.
    judgements: tuple[dict[str, Any], ...] = ()  # The questions asked by the check that is running.
    printed: str = ""  # The output of the commands that this check has run.
    model_calls: "ModelCalls | None" = None  # Set if the agent or the simulated user `records_calls`.
    stored_calls: "StoredCalls | None" = None  # Those calls, once the agent has answered.


class FieldRole(Enum):
    """What an agent's setting holds, for code that copies a suite or looks for the files that it uses."""

    FUNCTION = auto()  # A Python function, or its address "file.py:name".
    PATH = auto()  # A file, relative to the suite, if the value is text.
    COMMAND = auto()  # Command-line words, any of which may be a path.
    DATA = auto()  # The user's own data, whose keys mean nothing to nofluke.


@dataclass
class Agent(Part, ABC):
    """The base class of each kind of agent."""

    is_recorded: ClassVar[bool] = False  # True if it returns stored traces, and so is not timed.
    remote: ClassVar[bool] = False  # True if it cannot see the trial's folder.
    needs_folder: ClassVar[bool] = False
    in_process: ClassVar[bool] = True  # False if none of its code runs here, so that it can crash nothing.
    sends_messages: ClassVar[bool] = False  # True if it reads an input that is a list as a conversation.
    field_roles: ClassVar[dict[str, FieldRole]] = {}  # By key, at any depth of the agent's settings.

    @classmethod
    def system_path(cls, fields: dict[str, Any]) -> tuple[str, ...]:
        """Return the keys that lead to the system prompt in `fields`, or () if the agent has none."""
        return ()

    @classmethod
    def extras(cls, fields: dict[str, Any]) -> list[str]:
        """Return the optional extras that these settings need. They may be a variant's, and so partial."""
        return []

    @classmethod
    def records_calls(cls, fields: dict[str, Any]) -> bool:
        """Tell whether an agent with these settings passes its model calls to `context.model_calls`."""
        return False

    def recording(self) -> Any:
        """Return the `Recording` that holds the agent's cases and traces, if it `is_recorded`."""

    @abstractmethod
    async def answer(self, context: TrialContext) -> None:
        """Fill in `context.trace`. What is there when this raises or times out is kept.

        Raise AgentError if the agent failed, Ungraded if something else did, and NoflukeError
        to stop the whole run.

        A case with `turns` is answered once a turn, each time with a new trace, and with the
        conversation so far in `case.messages`.
        """

    def admit(self, case: Case) -> None:
        """Raise NoflukeError if this agent could not be given `case`."""
        if case.files and self.remote:
            problem = f"case {case.id!r} has `files`, which a `{self.key}` agent cannot see"
            raise NoflukeError(problem, "put their text in the input, or use a python or command agent")
        if input_of(case) is UNSET and not self.is_recorded:
            fix = "add `input:` or `messages:`"
            raise NoflukeError(f"case {case.id!r} has nothing to give the agent", fix)


def records_calls(agent: Agent | Template[Agent]) -> bool:
    if isinstance(agent, Template):
        return agent.cls.records_calls(agent.fields)
    return agent.records_calls(vars(agent))


class Needs(Flag):
    """What a check needs besides the trace, and when it should run."""

    NOTHING = 0
    FOLDER = auto()  # It reads the trial's folder, so it cannot run on a stored trace.
    AGENTS_FILES = auto()  # The agent must be one that can write to the folder.
    FIXTURE = auto()  # It reads the fixture, so it cannot run on a stored trace.
    LAST = auto()  # Run it after the other checks, because it changes the folder.
    SKIP_IF_FAILED = auto()  # Skip it once the trial has failed, because it costs money or a person's time.
    TIME = auto()  # It judges the trial's time, so a replay must keep the recorded pace.


@dataclass(kw_only=True)
class Grader(Part, ABC):
    """A check as the runner sees it. To write a check, extend `checks.Check`, which implements this."""

    name: Name | None = None
    weight: OrReference[Amount] = default(1)

    @abstractmethod
    async def evaluate(self, context: TrialContext) -> Score:
        """Return a score with `passed`, `value` and `reason` all set, or raise Ungraded."""

    def default_name(self) -> str:
        return self.key

    def needs(self) -> Needs:
        return Needs.NOTHING

    def questions(self) -> list[Question]:
        """Return what the check asks of a judge or a person."""
        return []

    def admit(self, case: Case) -> None:
        """Raise NoflukeError if this check could not be applied to `case`."""
