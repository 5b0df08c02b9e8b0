"""The run's handle on the process in which an agent runs as it was at a commit. worker.py is its side."""

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

from nofluke.core import limits
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.secrets import learn_secrets
from nofluke.processes.child import Child
from nofluke.processes.launch import launch
from nofluke.processes.watchdog import Death
from nofluke.workflows.commits.messages import Loaded, RateLimitRequest, Reply, Request, Setup, Step

Pace = Callable[[str, float], Awaitable[None]]

_GRACE_SECONDS = 12.0  # For fixtures to tear down.


class AgentProcess:
    """Runs all the trials of one commit. If the process ends, the next trial starts another."""

    def __init__(self, setup: Setup, pace: Pace) -> None:
        self._setup, self._pace = setup, pace
        self._child: Child | None = None
        self._starting = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._numbers = count()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> Loaded:
        """Start the process and have it load the agent, or raise NoflukeError."""
        self._environment = dict(os.environ)
        self._child = child = await Child.of(launch("nofluke.workflows.commits.worker:serve", watched=True))
        self._waiting = {}
        try:
            child.send(self._setup)
            loaded = await asyncio.wait_for(_receive(child), limits.FIXTURE_SECONDS)
            if isinstance(loaded, NoflukeError):
                raise loaded
        except BaseException as error:
            await child.end(0)
            if isinstance(error, Death | TimeoutError):
                how = error if isinstance(error, Death) else "took too long"
                raise NoflukeError(f"the process that loads it {how}", "check that it runs there") from None
            raise
        self._spawn(self._listen(child, self._waiting))
        return loaded  # type: ignore[no-any-return]

    async def close(self) -> None:
        if self._child:
            await self._child.end(_GRACE_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def restart_if_ended(self) -> None:
        async with self._starting:
            if self._child is None or not self._child.is_alive:
                await self.start()

    async def ask(self, step: Step, request: Request) -> Reply:
        """Have the process take one step of a trial. Raise Ungraded if it ends first."""
        await self.restart_if_ended()
        reply = asyncio.get_running_loop().create_future()
        self._waiting[self.tell(step, request)] = reply
        return await reply  # type: ignore[no-any-return]

    def tell(self, step: Step, request: Request) -> int:
        """Send a step without waiting for it, and return its number."""
        assert self._child is not None
        names = self._environment.keys() | os.environ.keys()
        changes = {name: os.environ.get(name) for name in names}
        changes = {name: value for name, value in changes.items() if value != self._environment.get(name)}
        try:
            pickled = pickle.dumps(request._replace(environment=changes))
        except Exception as error:
            problem = f"the case or fixture cannot be sent to its process: {describe(error)}"
            raise NoflukeError(problem, "pass plain data") from None
        self._child.send((number := next(self._numbers), request.trial.id, step, pickled))
        return number

    async def _listen(self, child: Child, waiting: dict[int, asyncio.Future[Reply]]) -> None:
        try:
            while True:
                number, message = await _receive(child)
                if isinstance(message, RateLimitRequest):
                    self._spawn(self._give_turn(child, number, message))
                elif reply := waiting.pop(number, None):
                    with suppress(asyncio.InvalidStateError):  # Its trial was cancelled.
                        reply.set_result(message)
        except Death as death:
            # Not an error, which would count against the earlier agent and so in favour of today's.
            for reply in waiting.values():
                with suppress(asyncio.InvalidStateError):
                    reply.set_exception(Ungraded(f"the process of the earlier agent {death}"))

    async def _give_turn(self, child: Child, number: int, request: RateLimitRequest) -> None:
        await self._pace(*request)
        child.send((number, None, None, None))

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


async def _receive(child: Child) -> Any:
    secrets, message = await child.receive()
    learn_secrets(secrets)
    return message
