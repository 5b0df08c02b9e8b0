"""Runs trials on a Dask cluster. The client schedules and stores them, and each worker's child runs them."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from nofluke.core.errors import missing_extra
from nofluke.processes.platform import require_posix

if TYPE_CHECKING:  # Dask's scheduler imports this package, and does nothing else meanwhile.
    from nofluke.runner.progress import Job
    from nofluke.runner.trials import MakeTrials


def on_cluster(
    address: str, jobs: Sequence["Job"], store: Path, concurrency: int
) -> AbstractAsyncContextManager["MakeTrials"]:
    """Connect to the cluster, and yield the factory that the scheduler uses to run trials there."""
    require_posix("--dask")
    if find_spec("distributed") is None or (address == "local" and find_spec("cryptography") is None):
        raise missing_extra("--dask", "dask")
    from nofluke.cluster.client import connected

    return connected(address, jobs, store, concurrency)
