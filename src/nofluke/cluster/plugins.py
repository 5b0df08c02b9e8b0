"""The Dask plugins that a run installs on the scheduler and the workers while its client is connected."""

import asyncio
import time
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from nofluke.cluster.files import Files
from nofluke.cluster.host import Host
from nofluke.cluster.messages import RateLimitRequest, Reply, TrialRequest


class OnScheduler(SchedulerPlugin):
    """Enforces `requests_per_minute` across workers, and cleans up after a client that was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client
        self._next_turn: dict[str, float] = {}

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.handlers[self.name] = self._reserve

    def _reserve(self, limit: str, seconds: float) -> float:
        """Reserve the next free slot of a rate limit, and return the seconds until then."""
        now = time.monotonic()
        turn = max(now, self._next_turn.get(limit, now))
        self._next_turn[limit] = turn + seconds
        return turn - now

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        scheduler.log_event(self.name, worker)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            del scheduler.handlers[self.name]
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                self._clearing = asyncio.create_task(scheduler.unregister_worker_plugin(None, self.name))


class OnWorker(WorkerPlugin):
    """Gives a worker its Host. Dask also installs it on workers that join later."""

    def __init__(self, name: str, bundle: bytes, files: Files) -> None:
        self.name, self._bundle, self._files = name, bundle, files

    def setup(self, worker: Worker) -> None:
        async def wait_turn(pace: RateLimitRequest) -> None:
            while True:
                try:
                    return await asyncio.sleep(await getattr(worker.scheduler, self.name)(**pace._asdict()))
                except OSError:  # If the scheduler is gone for good, this worker closes.
                    await asyncio.sleep(1)

        # Dask removes its own folder even after a worker is killed, once the next one starts.
        self.host = Host(self._bundle, self._files, worker.local_directory, wait_turn)
        self.loop = asyncio.get_running_loop()

    async def teardown(self, worker: Worker) -> None:
        await self.host.close()


def run_trial(name: str, request: TrialRequest) -> Reply | None:
    """Run one trial as a Dask task. It holds one of the worker's threads, so Dask shares out the work."""
    plugin = get_worker().plugins.get(name)
    if not isinstance(plugin, OnWorker):
        return None
    return asyncio.run_coroutine_threadsafe(plugin.host.run(request), plugin.loop).result()
