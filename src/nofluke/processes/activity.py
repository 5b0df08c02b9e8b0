"""Writes what each trial is doing to the board, where the parent process can read it."""

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic_ns
from typing import TYPE_CHECKING

from nofluke.processes.board import LIMIT, RUNNING, SCHEDULER, SINCE, STEP, THREAD, WIDTH, TrialKey, board

if TYPE_CHECKING:
    from nofluke.core.protocols import TrialContext

_LONGEST_LIMIT = 1e9  # Seconds. A longer `timeout` would overflow its cell.


class Activity:
    """One running trial's row on the board. Creating it makes it the `current_activity`."""

    __slots__ = ("_context", "row", "thread_error")

    def __init__(self, key: TrialKey, context: "TrialContext") -> None:
        self._context = context
        self.thread_error: str | None = None  # Set when its code proves not to be safe for threads.
        self.row = board.add_trial(key)
        board.cells[RUNNING] = self.row
        current_activity.set(self)
        _in_flight.add(self)

    def begin(self, step: int, seconds: float) -> None:
        """Start a step that may take `seconds`."""
        if not self.row:  # The trial has ended, but its code is still running.
            return
        cells, start = board.cells, self.row * WIDTH
        cells[start + STEP] = step
        cells[start + LIMIT] = int(min(seconds, _LONGEST_LIMIT) * 1000)
        cells[start + SINCE] = monotonic_ns()

    def on_thread(self, thread: int) -> None:
        """Record which thread is running sync code for the trial, or 0 for none."""
        if self.row:
            board.cells[self.row * WIDTH + THREAD] = thread

    def abandon_thread(self) -> Callable[[], None]:
        """Give the thread of a timed-out trial its own row, and return the function that frees that row."""
        if not self.row:
            return lambda: None
        row = board.add_abandoned(self.row)
        return lambda: board.free_row(row)

    def end(self) -> None:
        _in_flight.discard(self)
        board.free_row(self.row)
        self.row = 0
        board.cells[RUNNING] = SCHEDULER


current_activity: ContextVar[Activity | None] = ContextVar("nofluke_activity", default=None)
_in_flight: set[Activity] = set()


def hold_up_trials(seconds: float, but: Activity | None = None) -> None:
    """Extend the timeout of each running trial by `seconds`, because something else blocked it."""
    for activity in list(_in_flight):
        if activity is not but:
            activity._context.held_up += seconds
