"""The messages between a run and the process in which its agent runs as it was at a commit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nofluke.core.case import Case
from nofluke.core.trace import Trace
from nofluke.core.trial import Trial
from nofluke.files.git.checkout import Checkout

Step = Literal["open", "answer", "state", "close"]


class Hook(NamedTuple):
    """Where today's `fixture` or `state` function is defined."""

    file: Path
    package: str
    name: str


class Setup(NamedTuple):
    checkout: Checkout
    suite: Path | None  # The suite's file in the checkout, or None if the commit has none.
    variant: str | None
    agent: Any  # Today's settings of the agent, for a commit that has no suite.
    agent_fingerprint: str  # Of today's settings.
    case: Case  # To validate the agent with.
    has_fixture: bool
    hooks: dict[str, Hook | None]  # None for a function that another process cannot find.
    working_folder: Path
    env_file_variables: list[str] | None  # Those that came from today's `.env`. None if no `.env` is read.


class Loaded(NamedTuple):
    runs_hooks: bool  # The agent shares a process with the fixture, so that must run beside it.
    needs_folder: bool
    command: list[str]  # Its words, if it is a command.
    same_settings: bool
    is_from_commit: bool  # If not, it has yet to show that it uses any of the commit's files.
    warnings: list[str]


class Request(NamedTuple):
    """One step of a trial."""

    trial: Trial
    case: Case | None = None
    timeout: float = 0
    earlier: Trace | None = None  # In a conversation, the turns so far.
    environment: Mapping[str, str | None] = {}  # The variables that were set or removed since the start.
    threading: tuple[bool, bool] = (False, False)  # `alone` and `on_loop_thread` of its SyncExecutor.


class Reply(NamedTuple):
    trace: Trace
    waited: float  # Seconds that were not the agent's.
    failure: Exception | None
    fixture: bytes | None  # Its pickle, if it has one.
    thread_error: str | None
    warnings: list[str]


class RateLimitRequest(NamedTuple):
    server: str
    per_minute: float
