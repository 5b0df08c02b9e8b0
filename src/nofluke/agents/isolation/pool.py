"""Starting the worker processes of an isolated agent, and sending them trials."""

import asyncio
import os
import pickle
import sys
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from nofluke.agents.sdks.waits import note_wait
from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.data import NotData, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import learn_secrets
from nofluke.core.trace import ToolCall
from nofluke.core.waiting import off_the_clock
from nofluke.processes.child import Child
from nofluke.processes.guard import OWNER
from nofluke.processes.launch import launch
from nofluke.processes.platform import require_posix, suite_folders
from nofluke.processes.watchdog import Death

IMPORTING = "NOFLUKE_WORKER_IMPORTING"  # Set while a worker imports the agent.
FIXTURE_FIX = "have the fixture yield a path or a URL that the agent opens, or leave out `isolate`"
_EXIT_SECONDS = 2.0  # For a worker's own exit handlers, at the end of the run.


class IsolatedCall:
    """A function and its `params`, to be called in a worker process. Raises if they cannot be sent there."""

    def __init__(self, target: Any, params: dict[str, Any], tool_calls_at: str | None, workspace: Workspace):
        address = _address_of(target)
        self._pool = workspace.once(("workers", address), lambda: WorkerPool(address, workspace))
        self._settings = {"params": params, "tool_calls_at": tool_calls_at}
        _pickled(params, "`params`")

    def admit(self, argument: Any, case: Case) -> None:
        _pickled(argument, f"the input of case {case.id!r}")

    async def answer(self, argument: Any, context: TrialContext) -> None:
        try:
            to_data(context.trial.fixture)
        except NotData as error:
            problem = f"the fixture yielded {error}, which cannot be shared with an isolated agent"
            raise NoflukeError(problem, FIXTURE_FIX) from None
        case = {"input" if context.case.messages is None else "messages": argument}
        request = _pickled((self._settings, case, context.trial, context.timeout), "the trial")
        await self._pool.answer(request, context)


def _address_of(target: Any) -> str:
    """Return the "module:name" or "file.py:name" by which another process can import the function."""
    require_posix("`isolate`")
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
        raise NoflukeError(f"`isolate` needs a function that another process can import, not {name}", fix)
    importable = module.__name__ != "__main__" and PathFinder.find_spec(module.__name__.partition(".")[0])
    return f"{module.__name__ if importable else Path(file).resolve()}:{name}"


def _pickled(value: Any, what: str) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception as error:
        fix = "pass plain data and make the object inside the agent, or leave out `isolate`"
        raise NoflukeError(f"{what} cannot be sent to an isolated agent: {describe(error)}", fix) from None


class WorkerPool:
    """One worker process for each trial in flight. Workers are reused, one trial at a time."""

    def __init__(self, address: str, workspace: Workspace) -> None:
        self._address, self._workspace = address, workspace
        self._idle: list[Child] = []
        self._all: set[Child] = set()

    async def answer(self, request: bytes, context: TrialContext) -> None:
        # One worker gets every turn of a conversation, since the agent may keep state in memory.
        memory = {} if context.memory is None else context.memory
        worker = memory.pop("worker", None) or await self._take(context)
        try:
            failure = await _ask(worker, request, context)
        except BaseException:
            await self._end(worker, 0)
            raise
        memory["worker"] = worker
        if context.after_turns is None:
            self._release(memory)
        else:
            context.after_turns.callback(self._release, memory)
        if failure is not None:
            raise failure

    def _release(self, memory: dict[str, Any]) -> None:
        if worker := memory.pop("worker", None):
            self._idle.append(worker)

    async def _take(self, context: TrialContext) -> Child:
        """Return an idle worker that is still alive, or else start one."""
        while self._idle:
            if (worker := self._idle.pop()).is_alive:
                return worker
            await self._end(worker, 0)
        try:
            with off_the_clock(context):
                async with asyncio.timeout(limits.FIXTURE_SECONDS):
                    return await self._start()
        except (Death, TimeoutError) as error:
            how = f"its process {error}" if isinstance(error, Death) else "it took too long"
            problem = f"a worker could not import {self._address}: {how}"
            raise NoflukeError(problem, "make the file safe to import in several processes at once") from None
        except OSError as error:
            raise Ungraded(f"a worker process could not be started: {describe(error)}") from None

    async def _start(self) -> Child:
        worker = await Child.of(launch("nofluke.agents.isolation.worker:serve"))
        if not self._all:
            self._workspace.cleanup.push_async_callback(self._close)
        self._all.add(worker)
        worker.send((self._address, self._workspace.folder.resolve(), suite_folders))
        if (failure := await _receive(worker)) is not None:
            raise NoflukeError(f"in a worker process, {failure[0]}", failure[1])
        return worker

    async def _end(self, worker: Child, grace_seconds: float) -> None:
        await worker.end(grace_seconds)
        self._all.discard(worker)

    async def _close(self) -> None:
        idle, self._idle = self._idle, []
        endings = [self._end(worker, _EXIT_SECONDS if worker in idle else 0) for worker in self._all]
        await asyncio.gather(*endings)


async def _ask(worker: Child, request: bytes, context: TrialContext) -> Exception | None:
    """Have a worker answer. Return the agent's failure, or raise if the worker cannot be used again."""
    environment = {name: value for name, value in os.environ.items() if name != OWNER}
    worker.send((request, environment, context.trial.made_folder or Path.cwd()))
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
    _, context.trace, waited, warnings, failure = message
    context.waited += waited
    context.outage = None
    for warning in warnings:
        context.workspace.warn(warning)
    return failure  # type: ignore[no-any-return]


async def _receive(worker: Child) -> Any:
    secrets, message = await worker.receive()
    learn_secrets(secrets)
    return message
