"""Sends trials to Dask's workers. The local scheduler still picks them, and stores the results."""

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
from nofluke.cluster.messages import GRACE_SECONDS, Reply, TrialRequest
from nofluke.cluster.plugins import OnScheduler, OnWorker, run_trial
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord, TrialRecord
from nofluke.core.trace import Trace
from nofluke.processes.board import AGENT
from nofluke.processes.recovery import Charges
from nofluke.runner.progress import Job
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
    """One run's connection to a Dask cluster."""

    def __init__(self, client: Client, address: str) -> None:
        self.name = f"nofluke-{secrets.token_hex(8)}"
        self._client, self._address = client, address
        self._numbers = count()
        self._unsent: dict[tuple[str, int], TrialRequest] = {}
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
        """Remove the run's plugin, and wait for fixtures to tear down. Dask's scheduler is the fallback."""
        if self._watching.cancel() and self._client.status == "running":
            with suppress(Exception):
                await asyncio.wait_for(self._client.unregister_worker_plugin(self.name), GRACE_SECONDS + 3)

    async def ask(self, request: TrialRequest) -> Reply:
        """Have a worker run a trial. If that worker is closing, try another."""
        while not self._watching.done():
            future = await self._submit(request)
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

    async def _submit(self, request: TrialRequest) -> "Future[Reply | None]":
        """Submit a task. Requests that arrive together go as one graph, which halves Dask's overhead."""
        self._unsent[key := (self.name, next(self._numbers))] = request
        await asyncio.sleep(0)
        if key in self._unsent:
            keys, requests = list(self._unsent), list(self._unsent.values())
            self._unsent.clear()
            if self._client.status == "running":
                futures = self._client.map(run_trial, [self.name] * len(keys), requests, key=keys)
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
        key = (run_number(self.record), position, index)
        original_at = self.plan.cases[position].original_at
        original = original_at(index) if original_at else None
        request = TrialRequest(key, await self._reference_trace(position, index), charges, original)
        try:
            reply = await self.cluster.ask(request)
        except KilledWorker as killed:
            reason = f"its Dask worker died: so did all {killed.allowed_failures + 1} that tried it"
            return await Trials(self.plan, self.record).run(position, index, executor, {AGENT: reason})
        if isinstance(reply, NoflukeError):
            raise NoflukeError(f"on a Dask worker, {reply.problem}", reply.fix, reply.place)
        if isinstance(reply, RuntimeError):
            raise reply
        for warning in reply.warnings:
            self.plan.workspace.warn(warning)
        return reply.record(request)

    async def _reference_trace(self, position: int, index: int) -> Trace | str | None:
        """Return the first variant's trace for a pairwise check, or the reason why it has none.

        The client waits for it, because a waiting worker would hold a thread that the first variant may need.
        """
        planned, find = self.plan.cases[position], self.plan.workspace.reference_trace
        if find and planned.needs_first_variant:
            try:
                return await find(planned.id, index)
            except Ungraded as error:
                return str(error)
        return None
