"""Manages a run's trial processes on one Dask worker. process.py is their side."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from nofluke.cluster.files import Files
from nofluke.cluster.messages import GRACE_SECONDS, RateLimitRequest, Reply, TrialRequest
from nofluke.core import limits
from nofluke.core.errors import NoflukeError, describe
from nofluke.processes.board import AGENT, Entry, TrialKey
from nofluke.processes.child import Child
from nofluke.processes.launch import launch
from nofluke.processes.watchdog import Death

WaitTurn = Callable[[RateLimitRequest], Awaitable[None]]

_STDERR = 2  # What the agent prints goes there: under `--dask local`, standard output is the report's.
_RETRIED_AT_ONCE = 4


class Host:
    """Runs all of a worker's trials in one child process, which it starts on demand and after a crash."""

    def __init__(self, bundle: bytes, files: Files, scratch: str, wait_turn: WaitTurn) -> None:
        self._bundle, self._files, self._scratch, self._wait_turn = bundle, files, scratch, wait_turn
        self._root: TemporaryDirectory[str] | None = None
        self._shared: _Process | None = None
        self._alive: set[_Process] = set()
        self._starting, self._retrying = asyncio.Lock(), asyncio.Semaphore(_RETRIED_AT_ONCE)
        self._closed = False

    async def run(self, request: TrialRequest) -> Reply | None:
        """Run a trial. Return None if this worker is closing, so that the trial goes to another."""
        step: TrialRequest | Reply = request
        try:
            while isinstance(step, TrialRequest) and not self._closed:
                step = await self._attempt(step)
        except OSError as error:
            fix = "check its disk and limits"
            step = NoflukeError(f"the suite could not be started: {describe(error)}", fix)
        return None if self._closed or isinstance(step, TrialRequest) else step

    async def _attempt(self, request: TrialRequest) -> TrialRequest | Reply:
        """Return the reply or, if the process died during the trial, the request for the next process."""
        async with self._starting:
            if self._closed:
                return request
            if self._root is None:
                await asyncio.to_thread(self._unpack)
            if self._shared is None or not self._shared.takes_requests:
                self._shared = await self._start()
            shared = self._shared
        reply = await shared.ask(request)
        if not isinstance(reply, Death):
            if shared is not self._shared and not shared.requests:
                await shared.end()
            return reply
        shared.blaming = shared.blaming or asyncio.create_task(self._assign_blame(shared.requests, reply))
        return (await shared.blaming).get(request.key, request)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(process.end() for process in list(self._alive)))
        async with self._starting:
            if self._root is not None:
                await asyncio.to_thread(self._root.cleanup)

    def _unpack(self) -> None:
        root = TemporaryDirectory(prefix="nofluke-", dir=self._scratch, ignore_cleanup_errors=True)
        self._files.unpack(Path(root.name))
        self._root = root

    async def _start(self) -> "_Process":
        assert self._root is not None
        child = await Child.of(launch("nofluke.cluster.process:serve", watched=True, stdout=_STDERR))
        child.send((self._bundle, os.path.realpath(self._root.name)))
        process = _Process(child, self._wait_turn)
        self._alive.add(process)
        child.ended.add_done_callback(lambda _: self._alive.discard(process))
        if self._closed:
            await process.end()
        return process

    async def _assign_blame(
        self, requests: dict[TrialKey, TrialRequest], death: Death
    ) -> dict[TrialKey, TrialRequest | Reply]:
        """Find which trial to charge with a death, by the rule of `recovery.Blame`."""
        await asyncio.sleep(0.5)  # When a machine shuts down, this worker is next, and no agent is to blame.
        likeliest, *others = (suspect.key for suspect in death.suspects)
        others = [key for key in others if key in requests]
        steps = await asyncio.gather(*(self._alone(requests[key]) for key in others))
        found = dict(zip(others, steps, strict=True))
        if likeliest in requests and not any(isinstance(step, TrialRequest) for step in found.values()):
            found[likeliest] = requests[likeliest].charged_with(death)
        return found

    async def _alone(self, request: TrialRequest) -> TrialRequest | Reply:
        """Run one suspect in a process of its own, and charge it if that process dies too."""
        async with self._retrying:
            if self._closed:
                return request
            process = await self._start()
            reply = await process.ask(request)
            await process.end()
            return request.charged_with(reply) if isinstance(reply, Death) else reply


class _Process:
    """One trial process, and the requests that it has not answered yet."""

    def __init__(self, child: Child, wait_turn: WaitTurn) -> None:
        self.blaming: asyncio.Task[dict[TrialKey, TrialRequest | Reply]] | None = None
        self._child, self._wait_turn = child, wait_turn
        self._loaded = False
        self._refusal: NoflukeError | None = None
        self._asked: dict[int, tuple[TrialRequest, asyncio.Future[Reply | Death]]] = {}
        self._numbers = count()
        self._pacing: set[asyncio.Task[None]] = set()
        self._listening = asyncio.create_task(self._listen())

    @property
    def takes_requests(self) -> bool:
        """Tell whether it can take a request. One that refused the suite can, and repeats its refusal."""
        return bool(self._refusal) or (self._child.is_alive and not self._child.watchdog.spinning)

    @property
    def requests(self) -> dict[TrialKey, TrialRequest]:
        return {request.key: request for request, _ in self._asked.values()}

    async def ask(self, request: TrialRequest) -> Reply | Death:
        if self._refusal:
            return self._refusal
        number, reply = next(self._numbers), asyncio.get_running_loop().create_future()
        self._asked[number] = request, reply
        self._child.send((number, request))
        return await reply  # type: ignore[no-any-return]

    async def end(self) -> None:
        await self._child.end(GRACE_SECONDS if self._loaded else 0)
        await self._listening

    async def _listen(self) -> None:
        fix = "see the worker's log"
        try:
            self._refusal = await asyncio.wait_for(self._child.receive(), limits.FIXTURE_SECONDS)
            self._loaded = True
            while not self._refusal:
                self._take(*await self._child.receive())
        except TimeoutError:
            self._refusal = NoflukeError("loading the suite took too long", fix)
        except Death as death:
            if not self._loaded:
                self._refusal = NoflukeError(f"the process that loads the suite {death}", fix)
        await self._child.end(0)
        for task in self._pacing:
            task.cancel()
        ending = await self._child.ended
        # If it died between trials, one is still charged, or it could be restarted for ever.
        ending.suspects = ending.suspects or [Entry(0, key, AGENT, 0, 0, 0, False) for key in self.requests]
        for _, reply in self._asked.values():
            reply.set_result(self._refusal or ending)

    def _take(self, number: int, message: RateLimitRequest | Reply) -> None:
        if isinstance(message, RateLimitRequest):
            self._pacing.add(task := asyncio.create_task(self._give_turn(number, message)))
            task.add_done_callback(self._pacing.discard)
        else:
            self._asked.pop(number)[1].set_result(message)

    async def _give_turn(self, number: int, pace: RateLimitRequest) -> None:
        await self._wait_turn(pace)
        self._child.send((number, None))
