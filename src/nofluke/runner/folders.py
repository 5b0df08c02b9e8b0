"""A fresh folder around a trial."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from nofluke.core.errors import Ungraded, describe
from nofluke.core.protocols import TrialContext
from nofluke.files.folders import Copies, changes, copy_in, snapshot
from nofluke.processes.guard import folder_prefix

T = TypeVar("T")


@asynccontextmanager
async def folder_around(copies: Copies, context: TrialContext) -> AsyncIterator[None]:
    temporary = await _off_loop(
        lambda: TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
    )
    try:
        context.trial.folder = Path(temporary.name).resolve()
        await _off_loop(copy_in, copies, context.trial.folder)
        yield
    finally:
        await asyncio.to_thread(temporary.cleanup)


async def noting_changes(work: Callable[[], Awaitable[None]], folder: Path, context: TrialContext) -> None:
    before = await _off_loop(snapshot, folder)
    await work()
    context.trace.files = await _off_loop(changes, before, folder)


async def _off_loop(function: Callable[..., T], *args: Any) -> T:
    try:
        return await asyncio.to_thread(function, *args)
    except OSError as error:
        raise Ungraded(f"the trial's folder could not be used: {describe(error)}") from None
