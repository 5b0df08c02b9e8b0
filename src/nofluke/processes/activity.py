"""What a trial is doing now, kept on the board of its process."""

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic_ns
from typing import TYPE_CHECKING

from nofluke.processes.board import (
    ABANDONED,
    LIMIT,
    RUNNING,
    SCHEDULER,
    SINCE,
    STEP,
    THREAD,
    WIDTH,
    TrialKey,
    board,
)

if TYPE_CHECKING:
    from nofluke.core.protocols import TrialContext

_LONGEST_LIMIT = 1e9  # Seconds. A cell cannot hold any `timeout`.


class Activity:
    """One trial in flight. It is current from its making, and on the board from its first step."""

    __slots__ = ("_context", "row", "thread_fault")

    def __init__(self, key: TrialKey, context: "TrialContext") -> None:
        self._context = context
        self.thread_fault: str | None = None  # Set when its code proves not to be safe for threads.
        self.row = row = board.take_row()
        cells, start = board.cells, row * WIDTH
        cells[start], cells[start + 1], cells[start + 2] = key
        cells[start + THREAD] = cells[start + ABANDONED] = 0
        cells[RUNNING] = row
        current_activity.set(self)
        _in_flight.add(self)

    def begin(self, step: int, seconds: float) -> None:
        """Start a step that may take `seconds`."""
        if not self.row:  # Code that outlives its trial.
            return
        cells, start = board.cells, self.row * WIDTH
        cells[start + STEP] = step
        cells[start + LIMIT] = int(min(seconds, _LONGEST_LIMIT) * 1000)
        cells[start + SINCE] = monotonic_ns()

    def on_thread(self, thread: int) -> None:
        """Say which thread is in a sync call for the trial, or 0 for none."""
        if self.row:
            board.cells[self.row * WIDTH + THREAD] = thread

    def abandon_thread(self) -> Callable[[], None]:
        """Give the trial's thread a row of its own, and return the function that frees that row."""
        if not self.row:
            return lambda: None
        row = board.take_row()
        cells = board.cells
        cells[row * WIDTH : (row + 1) * WIDTH] = cells[self.row * WIDTH : (self.row + 1) * WIDTH]
        cells[row * WIDTH + ABANDONED] = 1
        return lambda: board.free_row(row)

    def end(self) -> None:
        _in_flight.discard(self)
        board.free_row(self.row)
        self.row = 0
        board.cells[RUNNING] = SCHEDULER


current_activity: ContextVar[Activity | None] = ContextVar("nofluke_activity", default=None)
_in_flight: set[Activity] = set()


def hold_up_trials(seconds: float, but: Activity | None = None) -> None:
    """Give the trials in flight `seconds` more before they time out, since they were kept from running."""
    for activity in list(_in_flight):
        if activity is not but:
            activity._context.held_up += seconds
