"""Finding work that an agent has left running in its worker process."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Collection
from types import FrameType

from nofluke.agents.sdks.errors import SDKS, runs_in
from nofluke.agents.sdks.waits import awaited_frames
from nofluke.files.sources import LIBRARIES


def has_work_running(loop: asyncio.AbstractEventLoop, from_import: Collection[threading.Thread]) -> bool:
    """Tell whether a thread or a task is in the user's code or an SDK, and so may yet call a model.

    The idle threads of a pool do not count. One that the import started may wait for work in the user's
    code, so it counts only while it is in an SDK.
    """
    innermost = sys._current_frames()
    for thread in threading.enumerate():
        if thread is threading.current_thread() or thread.ident not in innermost:
            continue
        frames = [frame for frame, _ in traceback.walk_stack(innermost[thread.ident])]
        is_due = _is_pending_timer(thread) or any(map(_is_users, frames))
        if any(map(_is_sdks, frames)) or (is_due and thread not in from_import):
            return True
    awaited = [frame for task in asyncio.all_tasks(loop) for frame in awaited_frames(task.get_coro())]
    return any(_is_users(frame) or _is_sdks(frame) for frame in awaited)


def _is_pending_timer(thread: threading.Thread) -> bool:
    return isinstance(thread, threading.Timer) and not thread.finished.is_set()


def _is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith((*LIBRARIES, "<"))


def _is_sdks(frame: FrameType) -> bool:
    # A client that is garbage collected closes itself in a task.
    return runs_in(frame, *SDKS) and "close" not in frame.f_code.co_name
