"""Handles waits that do not count as the agent's time, such as for a rate limit."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from nofluke.core.secrets import redact

NOTICE_AFTER_SECONDS = 3.0  # A shorter wait is not worth a line.
SILENCE_NOTICE_SECONDS = 20.0  # A model that is working can be silent for a while.
NOTICE_EVERY_SECONDS = 30.0

_logger = logging.getLogger("nofluke")
_logger.addHandler(logging.NullHandler())  # Only the command prints.
_last_notice: dict[str, float] = {}


class Clock(Protocol):
    """The time limit of the work that is waiting. A `TrialContext` is one, and explains these fields."""

    timeout: float
    waited: float
    waiting_since: float | None


@contextmanager
def off_the_clock(clock: Clock) -> Iterator[None]:
    """Stop the trial's clock for a wait of unknown length. The trial cannot time out during it."""
    before, started = clock.waited, time.perf_counter()
    clock.waited = math.inf
    try:
        yield
    finally:
        clock.waited = before + time.perf_counter() - started


def say_waiting(on: str, why: str) -> None:
    """Log that the run is waiting `on` something, at most once every 30 seconds for each cause."""
    now = time.monotonic()
    if now - _last_notice.get(on, -math.inf) >= NOTICE_EVERY_SECONDS:
        _last_notice[on] = now
        _logger.warning("%s", redact(f"waiting on {on}: {why}"))
