"""Finding work that an agent has left running in its worker process."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Collection, Iterable
from types import FrameType

from nofluke.agents.sdks.errors import SDKS, runs_in
from nofluke.agents.sdks.waits import awaited_frames
from nofluke.files.sources import LIBRARIES


def has_work_running(loop: asyncio.AbstractEventLoop, from_import: Collection[threading.Thread]) -> bool:
    """Tell whether a thread or a task is in the user's code or an SDK, and so may yet call a model.

    The idle threads of a pool do not count, nor do those that importing the agent started.
    """
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if thread in from_import or thread.ident not in frames:
            continue
        if isinstance(thread, threading.Timer) and not thread.finished.is_set():
            return True
        if _may_call(frame for frame, _ in traceback.walk_stack(frames[thread.ident])):
            return True
    return any(_may_call(awaited_frames(task.get_coro())) for task in asyncio.all_tasks(loop))


def _may_call(frames: Iterable[FrameType]) -> bool:
    for frame in frames:
        is_users = not frame.f_code.co_filename.startswith((*LIBRARIES, "<"))
        # An SDK's client that is collected closes itself in a task.
        if is_users or (runs_in(frame, *SDKS) and "close" not in frame.f_code.co_name):
            return True
    return False
