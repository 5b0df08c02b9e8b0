"""Sending trials to the workers. The runner still decides which and how many, and stores what comes back."""

import asyncio
import pickle
import secrets
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import CancelledError as DaskCancelled
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, SchedulerPlugin, WorkerPlugin

from nofluke.cluster.bundle import bundle_for
from nofluke.cluster.connection import LOCAL, client_of, scheduler_lost, wait_for_workers, watch
from nofluke.cluster.files import Files
from nofluke.cluster.messages import GRACE_SECONDS, Fault, Order, Refused, Reply
from nofluke.cluster.plugins import OnScheduler, OnWorker, run_trial
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord, TrialRecord
from nofluke.core.trace import Trace
from nofluke.processes.board import AGENT
from nofluke.processes.recovery import Charges
from nofluke.runner.schedule import Job
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.runner.trials import MakeTrials, Trials, run_number


@asynccontextmanager
async def connected(
    address: str, jobs: Sequence[Job], store: Path, concurrency: int
) -> AsyncIterator[MakeTrials]:
    def worker_left(_: object) -> None:
        for job in jobs:
            job.plan.workspace.warn("a Dask worker left during the run; any trials it had begun ran again")

    bundle, files = bundle_for(jobs, store, in_place=address == LOCAL)
    async with client_of(address, concurrency) as client:
        await wait_for_workers(client, address)
        cluster = _Cluster(client, address)
        try:
            await cluster.install(pickle.dumps(bundle), files)
            client.subscribe_topic(cluster.name, worker_left)
            yield partial(_RemoteTrials, cluster)
        finally:
            await cluster.uninstall()


class _Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self.name = f"nofluke-{secrets.token_hex(8)}"
        self._client, self._address = client, address
        self._numbers = count()
        self._unsent: dict[tuple[str, int], Order] = {}
        self._sent: dict[tuple[str, int], Future[Reply | None]] = {}
        self._watching = asyncio.create_task(watch(client, address))

    async def install(self, bundle: bytes, files: Files) -> None:
        plugins: dict[str, SchedulerPlugin | WorkerPlugin] = {
            "scheduler": OnScheduler(self.name, self._client.id),
            "workers": OnWorker(self.name, bundle, files),
        }
        for where, plugin in plugins.items():
            try:
                await self._client.register_plugin(plugin)
            except Exception as error:
                fix = "install this version of nofluke[dask] on the scheduler and on every worker"
                raise NoflukeError(f"Dask's {where} cannot take the run: {describe(error)}", fix) from None

    async def uninstall(self) -> None:
        """Waits for the workers' fixtures to tear down. Should this fail, the scheduler sees to it."""
        if self._watching.cancel() and self._client.status == "running":
            with suppress(Exception):
                await asyncio.wait_for(self._client.unregister_worker_plugin(self.name), GRACE_SECONDS + 3)

    async def ask(self, order: Order) -> Reply:
        while not self._watching.done():
            future = await self._submit(order)
            waiting: asyncio.Future[Reply | None] = asyncio.ensure_future(future)
            try:
                either: list[asyncio.Future[Any]] = [waiting, self._watching]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if waiting.done() and (reply := waiting.result()) is not None:
                    return reply
            except (DaskCancelled, OSError):
                raise scheduler_lost(self._address) from None
            finally:
                waiting.cancel()
                future.release()
            await asyncio.sleep(0.1)
        raise self._watching.result()

    async def _submit(self, order: Order) -> "Future[Reply | None]":
        """Orders that come together go as one graph, which halves the work of client and scheduler."""
        self._unsent[key := (self.name, next(self._numbers))] = order
        await asyncio.sleep(0)
        if key in self._unsent:
            keys, orders = list(self._unsent), list(self._unsent.values())
            self._unsent.clear()
            if self._client.status == "running":
                futures = self._client.map(run_trial, [self.name] * len(keys), orders, key=keys)
                self._sent.update(zip(keys, futures, strict=True))
        if key not in self._sent:
            raise scheduler_lost(self._address)
        return self._sent.pop(key)


@dataclass
class _RemoteTrials:
    cluster: _Cluster
    plan: Plan
    record: RunRecord

    async def run(self, position: int, index: int, executor: SyncExecutor, charges: Charges) -> TrialRecord:
        order = Order((run_number(self.record), position, index), await self._rival(position, index), charges)
        try:
            reply = await self.cluster.ask(order)
        except KilledWorker as killed:
            reason = f"its Dask worker died: so did all {killed.allowed_failures + 1} that tried it"
            return await Trials(self.plan, self.record).run(position, index, executor, {AGENT: reason})
        if isinstance(reply, Refused):
            raise NoflukeError(f"on a Dask worker, {reply.problem}", reply.fix, reply.place)
        if isinstance(reply, Fault):
            raise RuntimeError(f"on a Dask worker:\n{reply.traceback}")
        for warning in reply.warnings:
            self.plan.workspace.warn(warning)
        return reply.record(order)

    async def _rival(self, position: int, index: int) -> Trace | str | None:
        """Awaited here: on a worker it would hold a thread, which the first variant's trial may need."""
        planned, find = self.plan.cases[position], self.plan.workspace.reference_trace
        if find and planned.needs_first_variant:
            try:
                return await find(planned.id, index)
            except Ungraded as error:
                return str(error)
        return None
