"""A trial's temporary folder, which is made when something first reads `trial.folder`."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from nofluke.core.errors import Ungraded, describe
from nofluke.core.trial import Trial
from nofluke.processes.guard import folder_prefix

T = TypeVar("T")


class FolderOnDemand:
    """An async context in which a trial can get a folder. If it does, the folder is removed at the end."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._temporary: TemporaryDirectory[str] | None = None

    async def __aenter__(self) -> None:
        self._trial.make_folder = self._make

    async def __aexit__(self, *error: object) -> None:
        self._trial.make_folder = None
        if self._temporary is not None:
            await asyncio.to_thread(self._temporary.cleanup)

    def _make(self) -> Path:
        try:
            self._temporary = TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
        except OSError as error:
            raise _unusable(error) from None
        return Path(self._temporary.name).resolve()


async def off_loop(function: Callable[..., T], *args: Any) -> T:
    """Do some work on a trial's folder in a thread. If it fails, the trial is ungraded."""
    try:
        return await asyncio.to_thread(function, *args)
    except OSError as error:
        raise _unusable(error) from None


def _unusable(error: OSError) -> Ungraded:
    return Ungraded(f"the trial's folder could not be used: {describe(error)}")
