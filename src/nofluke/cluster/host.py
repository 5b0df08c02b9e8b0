"""A run's trial processes, as the Dask worker sees them. process.py is the other side."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from nofluke.cluster.files import Files
from nofluke.cluster.messages import GRACE_SECONDS, Order, Pace, Refused, Reply
from nofluke.core import limits
from nofluke.core.errors import describe
from nofluke.processes.board import AGENT, Entry, TrialKey
from nofluke.processes.child import Child
from nofluke.processes.launch import launch
from nofluke.processes.watchdog import Death

WaitTurn = Callable[[Pace], Awaitable[None]]

_STDERR = 2  # What the agent prints goes there: under `--dask local`, standard output is the report's.
_RETRIED_AT_ONCE = 4


class Host:
    """One process runs all of this worker's trials. It starts with the first, and again after a crash."""

    def __init__(self, bundle: bytes, files: Files, scratch: str, wait_turn: WaitTurn) -> None:
        self._bundle, self._files, self._scratch, self._wait_turn = bundle, files, scratch, wait_turn
        self._root: TemporaryDirectory[str] | None = None
        self._shared: _Process | None = None
        self._alive: set[_Process] = set()
        self._starting, self._retrying = asyncio.Lock(), asyncio.Semaphore(_RETRIED_AT_ONCE)
        self._closed = False

    async def run(self, order: Order) -> Reply | None:
        """None if the worker is closing, so that the trial has to go to another."""
        step: Order | Reply = order
        try:
            while isinstance(step, Order) and not self._closed:
                step = await self._attempt(step)
        except OSError as error:
            step = Refused(f"the suite could not be started: {describe(error)}", "check its disk and limits")
        return None if self._closed or isinstance(step, Order) else step

    async def _attempt(self, order: Order) -> Order | Reply:
        """Return the reply or, if the process died under the trial, the order to give to the next."""
        async with self._starting:
            if self._closed:
                return order
            if self._root is None:
                await asyncio.to_thread(self._unpack)
            if self._shared is None or not self._shared.takes_orders:
                self._shared = await self._start()
            shared = self._shared
        reply = await shared.ask(order)
        if not isinstance(reply, Death):
            if shared is not self._shared and not shared.orders:
                await shared.end()
            return reply
        shared.inquiry = shared.inquiry or asyncio.create_task(self._inquire(shared.orders, reply))
        return (await shared.inquiry).get(order.key, order)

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

    async def _inquire(self, orders: dict[TrialKey, Order], death: Death) -> dict[TrialKey, Order | Reply]:
        """Find which trial to charge with a death, by the rule of `recovery.Blame`."""
        await asyncio.sleep(0.5)  # When a machine shuts down, this worker is next, and no agent is to blame.
        likeliest, *others = (suspect.key for suspect in death.suspects)
        others = [key for key in others if key in orders]
        found = dict(
            zip(others, await asyncio.gather(*(self._alone(orders[key]) for key in others)), strict=True)
        )
        if likeliest in orders and not any(isinstance(step, Order) for step in found.values()):
            found[likeliest] = orders[likeliest].charged_with(death)
        return found

    async def _alone(self, order: Order) -> Order | Reply:
        async with self._retrying:
            if self._closed:
                return order
            process = await self._start()
            reply = await process.ask(order)
            await process.end()
            return order.charged_with(reply) if isinstance(reply, Death) else reply


class _Process:
    def __init__(self, child: Child, wait_turn: WaitTurn) -> None:
        self.inquiry: asyncio.Task[dict[TrialKey, Order | Reply]] | None = None
        self._child, self._wait_turn = child, wait_turn
        self._loaded = False
        self._refusal: Refused | None = None
        self._asked: dict[int, tuple[Order, asyncio.Future[Reply | Death]]] = {}
        self._numbers = count()
        self._pacing: set[asyncio.Task[None]] = set()
        self._listening = asyncio.create_task(self._listen())

    @property
    def takes_orders(self) -> bool:
        """One that refused the suite does, since it answers every order with its refusal."""
        return bool(self._refusal) or (self._child.is_alive and not self._child.watchdog.spinning)

    @property
    def orders(self) -> dict[TrialKey, Order]:
        """Those that it has not answered."""
        return {order.key: order for order, _ in self._asked.values()}

    async def ask(self, order: Order) -> Reply | Death:
        if self._refusal:
            return self._refusal
        number, reply = next(self._numbers), asyncio.get_running_loop().create_future()
        self._asked[number] = order, reply
        self._child.send((number, order))
        return await reply  # type: ignore[no-any-return]

    async def end(self) -> None:
        await self._child.end(GRACE_SECONDS if self._loaded else 0)
        await self._listening

    async def _listen(self) -> None:
        try:
            self._refusal = await asyncio.wait_for(self._child.receive(), limits.FIXTURE_SECONDS)
            self._loaded = True
            while not self._refusal:
                self._take(*await self._child.receive())
        except TimeoutError:
            self._refusal = Refused("loading the suite took too long", "see the worker's log")
        except Death as death:
            if not self._loaded:
                self._refusal = Refused(f"the process that loads the suite {death}", "see the worker's log")
        await self._child.end(0)
        for task in self._pacing:
            task.cancel()
        ending = await self._child.ended
        # It died between trials. One must pay all the same, or the same could happen for ever.
        ending.suspects = ending.suspects or [Entry(0, key, AGENT, 0, 0, 0, False) for key in self.orders]
        for _, reply in self._asked.values():
            reply.set_result(self._refusal or ending)

    def _take(self, number: int, message: Pace | Reply) -> None:
        if isinstance(message, Pace):
            self._pacing.add(task := asyncio.create_task(self._give_turn(number, message)))
            task.add_done_callback(self._pacing.discard)
        else:
            self._asked.pop(number)[1].set_result(message)

    async def _give_turn(self, number: int, pace: Pace) -> None:
        await self._wait_turn(pace)
        self._child.send((number, None))
