"""Handles a shortage of file descriptors, processes or memory, which is not the agent's fault."""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from nofluke.core.errors import Ungraded, causes
from nofluke.core.waiting import NOTICE_AFTER_SECONDS, Clock, off_the_clock, say_waiting

T = TypeVar("T")

NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)
SHORTAGES = (*NO_DESCRIPTORS, errno.EAGAIN, errno.ENOMEM, errno.ENOBUFS)
LEAST_PATIENCE_SECONDS = 60.0
_RESERVED = 48  # For the store, imports and the standard streams.
_NEEDED_BY_A_TRIAL = 8  # Pipes or an event loop, and a few connections.
_WANTED_BY_A_TRIAL = 64  # The agent may open many of its own.


def make_room_for(concurrency: int) -> int:
    """Raise the soft limit on open files as far as is useful, and return the concurrency that fits in it."""
    try:
        import resource
    except ImportError:
        return concurrency
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return concurrency
    wanted = _RESERVED + _WANTED_BY_A_TRIAL * concurrency
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    while wanted > soft:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
        wanted //= 2  # macOS has a ceiling below the hard limit that it reports.
    return max(1, min(concurrency, (soft - _RESERVED) // _NEEDED_BY_A_TRIAL))


def shortage_behind(error: BaseException) -> OSError | None:
    """Return the error, among this one and its causes, that says the machine ran out of something."""
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.errno in SHORTAGES:
            return cause
    return None


async def wait_out_shortage(start: Callable[[], Awaitable[T]], clock: Clock) -> T:
    """Call `start` again for as long as it fails for want of a descriptor, a process or memory.

    Other trials free what they hold within their timeout, so a longer shortage leaves the trial ungraded.
    """
    waited, pause = 0.0, 0.05
    while True:
        try:
            return await start()
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
            cause = error.strerror
        if waited >= max(LEAST_PATIENCE_SECONDS, clock.timeout):
            raise Ungraded(f"this machine ran short: {cause}; lower `concurrency`, or raise the limit")
        if waited >= NOTICE_AFTER_SECONDS:
            say_waiting("this machine", f"{cause}, for {waited:.0f} s so far; lower `concurrency`")
        began = time.monotonic()
        with off_the_clock(clock):
            await asyncio.sleep(pause)
        waited, pause = waited + time.monotonic() - began, min(2 * pause, 1.0)
