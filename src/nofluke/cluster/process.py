"""A trial process. It loads one run's suite beside a Dask worker, and runs the trials that it is sent.

The worker does not load the suite itself, because it outlives the run and would keep stale modules.
"""

import asyncio
import pickle
import traceback
from contextlib import AsyncExitStack
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from nofluke.cluster.bundle import RunBundle
from nofluke.cluster.messages import Finished, RateLimitRequest, Reply, TrialRequest, refusal
from nofluke.core import limits
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord
from nofluke.core.secrets import redact
from nofluke.core.trace import Trace
from nofluke.files.descriptors import make_room_for
from nofluke.processes.link import Link
from nofluke.runner.loop import run_to_end
from nofluke.runner.stalls import StallWatch
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.runner.trials import Trials, run_number

_request: ContextVar[TrialRequest] = ContextVar("nofluke_order")


def serve(link: Link) -> None:
    pickled, root = link.receive()
    make_room_for(limits.CONCURRENCY)
    bundle: RunBundle = pickle.loads(pickled)
    try:
        plans = bundle.open(Path(root))
    except NoflukeError as error:
        link.send(refusal(error))
    else:
        link.send(None)
        run_to_end(_Server(link, plans).run())


class _Server:
    def __init__(self, link: Link, plans: dict[str, tuple[Plan, RunRecord]]) -> None:
        self._link = link
        self._workspaces = {run_number(run): plan.workspace for plan, run in plans.values()}
        self._trials = {run_number(run): Trials(plan, run) for plan, run in plans.values()}
        for planned in (planned for plan, _ in plans.values() for planned in plan.cases):
            planned.original_at = lambda index: _request.get().original
        self._executors: list[SyncExecutor] = []
        self._running: set[asyncio.Task[None]] = set()
        self._turns: dict[int, asyncio.Event] = {}
        self._numbers = count()
        self._hung_up = asyncio.Event()
        self._timeout = max(plan.suite.timeout for plan, _ in plans.values())
        self._crowded = False  # Two trials have run at once, so one could hold up another.

    async def run(self) -> None:
        self._link.deliver_to(asyncio.get_running_loop(), self._take, self._hung_up)
        async with AsyncExitStack() as stack:
            self._stalls = stack.enter_context(StallWatch(self._timeout))
            for workspace in self._workspaces.values():
                workspace.reference_trace, workspace.pace = _reference_trace, self._pace
                await stack.enter_async_context(workspace.cleanup)
            await self._hung_up.wait()
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    def _take(self, number: int, request: TrialRequest | None) -> None:
        if request is None:
            self._turns.pop(number).set()
        else:
            self._running.add(task := asyncio.create_task(self._answer(number, request)))
            task.add_done_callback(self._running.discard)
            self._crowded |= len(self._running) > 1

    async def _answer(self, number: int, request: TrialRequest) -> None:
        _request.set(request)
        executor = self._executors.pop() if self._executors else SyncExecutor()
        executor.alone = not self._crowded
        run, position, index = request.key
        reply: Reply
        try:
            record = await self._trials[run].run(position, index, executor, request.charges)
            stalled = self._stalls.warnings() if self._crowded else []
            reply = Finished.of(record, [*self._workspaces[run].warnings, *stalled])
        except NoflukeError as error:
            reply = refusal(error)
        except Exception:
            reply = RuntimeError(f"on a Dask worker:\n{redact(traceback.format_exc())}")
        self._executors.append(executor)
        self._link.send((number, reply))

    async def _pace(self, server: str, per_minute: float) -> None:
        number = next(self._numbers)
        turn = self._turns[number] = asyncio.Event()
        self._link.send((number, RateLimitRequest(digest([server, per_minute]), 60 / per_minute)))
        await turn.wait()


async def _reference_trace(case_id: str, index: int) -> Trace | None:
    if isinstance(reference_trace := _request.get().reference_trace, str):
        raise Ungraded(reference_trace)
    return reference_trace
