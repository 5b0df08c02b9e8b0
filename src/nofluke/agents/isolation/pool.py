"""Starting the worker processes of an isolated agent, and sending them trials."""

import asyncio
import os
import pickle
import sys
from dataclasses import dataclass, field
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nofluke.agents.sdks.waits import note_wait
from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.data import NotData, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import learn_secrets
from nofluke.core.trace import ToolCall, Trace
from nofluke.core.waiting import off_the_clock
from nofluke.processes.child import Child
from nofluke.processes.guard import OWNER
from nofluke.processes.launch import launch
from nofluke.processes.platform import require_posix, suite_folders
from nofluke.processes.watchdog import Death
from nofluke.traces.prices import Price

if TYPE_CHECKING:
    from nofluke.agents.capture.server import Line
    from nofluke.agents.python import PythonAgent

IMPORTING = "NOFLUKE_WORKER_IMPORTING"  # Set while a worker imports the agent.
_EXIT_SECONDS = 2.0  # For a worker's own exit handlers, at the end of the run.
_LEFT_RUNNING = (
    "the agent left a thread or a task running, so its worker process was replaced, which is slow; "
    "wait for that work before returning"
)


@dataclass
class Outcome:
    """What a worker reports when the agent has answered."""

    trace: Trace
    waited: float = 0.0
    failure: Exception | None = None
    stated: tuple[str, ...] = ()  # The fields of the trace that the agent gave itself.
    warnings: list[str] = field(default_factory=list)
    left_running: bool = False  # Its calls would be captured in the next trial's name.


@dataclass(eq=False)
class Worker:
    child: Child
    line: "Line | None"  # With `capture`, its way to the pass-through.
    is_spent: bool = False  # It must not be given another trial.


class IsolatedCall:
    """A function and its `params`, to be called in a worker process. Raises if they cannot be sent there."""

    def __init__(self, agent: "PythonAgent", params: dict[str, Any], workspace: Workspace):
        self._setting = setting = "capture" if agent.capture else "isolate"
        address = _address_of(agent.python, setting)
        self._pool = workspace.once(
            ("workers", address, setting), lambda: WorkerPool(address, setting, workspace)
        )
        self._settings = {"params": params, "tool_calls_at": agent.tool_calls_at}
        self._price = agent.price
        self._pickled(params, "`params`")

    def admit(self, argument: Any, case: Case) -> None:
        self._pickled(argument, f"the input of case {case.id!r}")

    async def answer(self, argument: Any, context: TrialContext) -> None:
        try:
            to_data(context.trial.fixture)
        except NotData as error:
            problem = f"the fixture yielded {error}, which cannot be shared with an isolated agent"
            raise NoflukeError(problem, fixture_fix(self._setting)) from None
        case = {"input" if context.case.messages is None else "messages": argument}
        request = self._pickled((self._settings, case, context.trial, context.timeout), "the trial")
        await self._pool.answer(request, self._price, context)

    def _pickled(self, value: Any, what: str) -> bytes:
        try:
            return pickle.dumps(value)
        except Exception as error:
            fix = f"pass plain data and make the object inside the agent, or leave out `{self._setting}`"
            problem = f"{what} cannot be sent to an isolated agent: {describe(error)}"
            raise NoflukeError(problem, fix) from None


def fixture_fix(setting: str) -> str:
    return f"have the fixture yield a path or a URL that the agent opens, or leave out `{setting}`"


def _address_of(target: Any, setting: str) -> str:
    """Return the "module:name" or "file.py:name" by which another process can import the function."""
    require_posix(f"`{setting}`")
    if IMPORTING in os.environ:
        fix = 'put the call of nofluke.run under `if __name__ == "__main__":`'
        raise NoflukeError("importing the agent's file in a worker starts another run", fix)
    if isinstance(target, str):
        return target
    name = getattr(target, "__qualname__", None) or f"a {type(target).__name__}"
    module = sys.modules.get(getattr(target, "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    found = reduce(lambda parent, step: getattr(parent, step, None), name.split("."), module)
    if module is None or found != target or not Path(file).is_file():
        fix = 'define it at the top level of a file, or name it as "file.py:name"; pass settings as `params`'
        raise NoflukeError(f"`{setting}` needs a function that another process can import, not {name}", fix)
    importable = module.__name__ != "__main__" and PathFinder.find_spec(module.__name__.partition(".")[0])
    return f"{module.__name__ if importable else Path(file).resolve()}:{name}"


class WorkerPool:
    """One worker process for each trial in flight. Workers are reused, one trial at a time.

    `setting` is what asked for them: "isolate" or "capture".
    """

    def __init__(self, address: str, setting: str, workspace: Workspace) -> None:
        self._address, self._setting, self._workspace = address, setting, workspace
        self._idle: list[Worker] = []
        self._all: set[Worker] = set()

    async def answer(self, request: bytes, price: Price | None, context: TrialContext) -> None:
        # One worker gets every turn of a conversation, since the agent may keep state in memory.
        memory = {} if context.memory is None else context.memory
        if "worker" not in memory:
            memory["worker"] = await self._take(context)
            if context.after_turns is not None:
                context.after_turns.callback(self._release, memory["worker"])
        worker = memory["worker"]
        try:
            if worker.line is None:
                outcome = await self._ask(worker, request, context)
                _raise_failure(outcome)
            else:
                await self._ask_with_capture(worker, request, price, context)
        finally:
            if context.after_turns is None:
                self._release(worker)

    async def _ask_with_capture(
        self, worker: Worker, request: bytes, price: Price | None, context: TrialContext
    ) -> None:
        from nofluke.agents.capture.trial import captured

        async with captured(context, price, worker.line) as capture:
            capture.stated = ()  # A worker that dies has reported only some of its tool calls.
            outcome = await self._ask(worker, request, context)
            capture.stated, worker.is_spent = outcome.stated, outcome.left_running
            _raise_failure(outcome)

    async def _ask(self, worker: Worker, request: bytes, context: TrialContext) -> Outcome:
        try:
            return await _outcome_of(worker, request, context)
        except BaseException:
            await self._end(worker, 0)
            raise

    def _release(self, worker: Worker) -> None:
        if worker not in self._all:
            return
        if worker.is_spent:
            self._workspace.warn(_LEFT_RUNNING)
            worker.child.kill()
        self._idle.append(worker)

    async def _take(self, context: TrialContext) -> Worker:
        """Return an idle worker that can be used again, or else start one."""
        try:
            with off_the_clock(context):
                while self._idle:
                    if (worker := self._idle.pop()).child.is_alive and not worker.is_spent:
                        return worker
                    await self._end(worker, 0)
                async with asyncio.timeout(limits.FIXTURE_SECONDS):
                    return await self._start()
        except (Death, TimeoutError) as error:
            how = f"its process {error}" if isinstance(error, Death) else "it took too long"
            problem = f"a worker could not import {self._address}: {how}"
            raise NoflukeError(problem, "make the file safe to import in several processes at once") from None
        except OSError as error:
            raise Ungraded(f"a worker process could not be started: {describe(error)}") from None

    async def _start(self) -> Worker:
        line = None
        if self._setting == "capture":
            from nofluke.agents.capture.server import open_line

            line = await open_line(self._workspace)
        variables = line.variables(os.environ) if line else {}
        worker = Worker(await Child.of(launch("nofluke.agents.isolation.worker:serve")), line)
        if not self._all:
            self._workspace.cleanup.push_async_callback(self._close)
        self._all.add(worker)
        worker.child.send(
            (self._address, self._workspace.folder.resolve(), suite_folders, self._setting, variables)
        )
        if (failure := await _receive(worker)) is not None:
            raise NoflukeError(f"in a worker process, {failure[0]}", failure[1])
        return worker

    async def _end(self, worker: Worker, grace_seconds: float) -> None:
        if worker.line:
            worker.line.close()
        await worker.child.end(grace_seconds)
        self._all.discard(worker)

    async def _close(self) -> None:
        idle, self._idle = self._idle, []
        endings = [self._end(worker, _EXIT_SECONDS if worker in idle else 0) for worker in self._all]
        await asyncio.gather(*endings)


async def _outcome_of(worker: Worker, request: bytes, context: TrialContext) -> Outcome:
    """Have a worker answer, and fill in the trace. Raise if the worker cannot be used again."""
    environment = {name: value for name, value in os.environ.items() if name != OWNER}
    if worker.line:
        environment |= worker.line.variables(environment)
    worker.child.send((request, environment, context.trial.made_folder or Path.cwd()))
    calls: dict[int, ToolCall] = {}
    try:
        while (message := await _receive(worker))[0] != "done":
            if message[0] == "call":  # Keep it, in case the worker never finishes.
                calls[message[1]] = message[2]
                context.trace.tool_calls = list(calls.values())
            elif message[1] == context.trial.id:  # Ignore a late report about the previous trial.
                note_wait(context, message[2])
    except Death as death:
        raise AgentError(f"the agent's process {death}") from None
    outcome: Outcome = message[1]
    context.trace = outcome.trace
    context.waited += outcome.waited
    context.outage = None
    for warning in outcome.warnings:
        context.workspace.warn(warning)
    return outcome


def _raise_failure(outcome: Outcome) -> None:
    if outcome.failure is not None:
        raise outcome.failure


async def _receive(worker: Worker) -> Any:
    secrets, message = await worker.child.receive()
    learn_secrets(secrets)
    return message
