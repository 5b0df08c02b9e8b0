"""Detects async code that blocks the event loop, and so holds up every other trial."""

import asyncio
import logging
import sys
import threading
import traceback
from collections import Counter
from pathlib import Path
from time import monotonic
from types import FrameType
from typing import Any, Self

from nofluke.files.sources import LIBRARIES
from nofluke.runner.sync_executor import SyncExecutor

_OURS = str(Path(__file__).parents[1])
_INTERVAL = 0.025  # Seconds between looks.
_LEAST_SECONDS, _LEAST_SHARE = 0.25, 0.05  # Less than either is not worth a warning.
_STUCK_SECONDS = 10.0
_FIX = "await the call, move it to asyncio.to_thread, or make the function sync; `isolate: true` also works"


class StallWatch:
    """Samples the event loop from a thread. A task that is running at two samples in a row is blocking it."""

    def __init__(self, timeout: float) -> None:
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._patience = min(timeout, _STUCK_SECONDS)  # A longer block is logged at once.
        self._seconds: Counter[str] = Counter()  # By place.
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="nofluke stalls", daemon=True)
        self._began = monotonic()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()

    def warnings(self) -> list[str]:
        """Return a warning that names the worst place, if the loop was blocked for long enough to matter."""
        if self._seconds.total() < max(_LEAST_SECONDS, _LEAST_SHARE * (monotonic() - self._began)):
            return []
        ((place, _),) = self._seconds.most_common(1)
        harm = "so other trials waited, and their times and timeouts count that wait"
        return [f"async code blocked the event loop at {place}, {harm}; {_FIX}"]

    def _watch(self) -> None:
        turned = threading.Event()  # Set once the loop has gone round.
        before, since, told = None, monotonic(), False
        while not self._closed.wait(_INTERVAL) and not self._loop.is_closed():
            task = asyncio.current_task(self._loop)
            if task is None or task is not before or turned.is_set():
                before, since, turned = task, monotonic(), threading.Event()
                if task is not None:
                    self._loop.call_soon_threadsafe(turned.set)
            elif place := _culprit(sys._current_frames()[self._loop_thread], task):
                self._seconds[place] += _INTERVAL  # type: ignore[assignment]
                if not told and monotonic() - since > self._patience:
                    told = True
                    logging.getLogger("nofluke").warning(
                        f"async code is blocking the event loop at {place}, so no trial runs; {_FIX}"
                    )


def _culprit(innermost: FrameType, task: asyncio.Task[Any]) -> str | None:
    """Return `file:line` of the user's blocking code, or else of the library function that we called."""
    root, called = getattr(task.get_coro(), "cr_frame", None), None
    for frame, line in traceback.walk_stack(innermost):
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return None  # An import happens only once.
        if frame.f_globals.get("__name__") == "pdb":
            return None
        place = f"{Path(file).name}:{line}"
        if not file.startswith((*LIBRARIES, "<")):
            return place
        if frame.f_code is SyncExecutor.__call__.__code__:
            return called
        if frame is root:
            return None if file.startswith(_OURS) else place
        called = place
    return None
