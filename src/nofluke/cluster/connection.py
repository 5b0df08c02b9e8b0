"""Connects to a Dask cluster or starts a local one, and notices when it stops working."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster

from nofluke.core.errors import NoflukeError, describe

LOCAL = "local"
_POLL_SECONDS = 0.5
_BUSY_SECONDS = 30.0  # A scheduler that is only busy answers within this.


def patience() -> float:
    """Return how long a scheduler may be silent or without workers. This is Dask's own connect timeout."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


@asynccontextmanager
async def client_of(address: str, concurrency: int) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        target = await stack.enter_async_context(_local_cluster(concurrency)) if address == LOCAL else address
        try:
            client = Client(target, asynchronous=True, set_as_default=False, timeout=patience())
            stack.push_async_callback(_close, client)
            await asyncio.wait_for(client, patience() + 1)
        except (OSError, TimeoutError):
            fix = "check the address, and that `dask scheduler` is running there; or use --dask local"
            raise NoflukeError(f"no Dask scheduler answered at {address} in {patience():g} s", fix) from None
        except Exception as error:
            fix = "write its address like tcp://10.0.0.5:8786, or use --dask local"
            raise NoflukeError(f"cannot connect to Dask at {address}: {describe(error)}", fix) from None
        yield client


def _local_cluster(concurrency: int) -> LocalCluster:
    """Start a cluster in this process. Its workers only pass trials on to their child processes."""
    workers = min(CPU_COUNT, concurrency)
    return LocalCluster(
        host="127.0.0.1",
        protocol="tls://",  # The default for workers in one process looks up this machine's outside address.
        security=True,  # A throwaway certificate, or any user of the machine could run code on the workers.
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Off, it still takes port 8787 for its API.
        processes=False,
        n_workers=workers,
        threads_per_worker=math.ceil(concurrency / workers),
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )


async def _close(client: Client) -> None:
    with suppress(OSError, TimeoutError):
        await asyncio.wait_for(client.close(), 5)


def scheduler_lost(address: str) -> NoflukeError:
    return NoflukeError(f"the Dask scheduler at {address} stopped answering", "start it again")


async def wait_for_workers(client: Client, address: str) -> None:
    deadline = time.monotonic() + patience()
    while True:
        try:
            if await asyncio.wait_for(client.nthreads(), max(patience(), _BUSY_SECONDS)):
                return
        except (OSError, TimeoutError):
            raise scheduler_lost(address) from None
        if time.monotonic() > deadline:
            problem = f"the Dask scheduler at {address} has had no workers for {patience():g} s"
            raise NoflukeError(problem, f"start some with `dask worker {address}`")
        await asyncio.sleep(_POLL_SECONDS)


async def watch(client: Client, address: str) -> NoflukeError:
    """Return an error once the cluster has no scheduler or no workers. Dask itself would wait for ever."""
    try:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await wait_for_workers(client, address)
    except NoflukeError as error:
        return error
