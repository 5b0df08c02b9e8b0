"""The board: shared memory in which a child process shows its parent what each of its trials is doing.

A process that is stuck or dead can send no message, but its board can still be read. The board is rows of
eight 64-bit cells. The first row is the header, and every other row is free or holds one `Entry`.
"""

import mmap
import os
import struct
from contextlib import suppress
from itertools import count
from typing import NamedTuple

AGENT, FIXTURE, USER = -1, -2, -3  # A trial's steps. Any other is a check, by its position in the case.
SCHEDULER = -1  # The event loop is in our own work between trials, such as waiting for the store.
TrialKey = tuple[int, int, int]  # The run's id as a number, the case's position and the trial's index.

_ROW = struct.Struct("8q")
_SIZE = 2**17 * _ROW.size  # More rows than a process can have threads. Those not used take no memory.
WIDTH = 8
THREAD_BEAT, LOOP_BEAT, RUNNING, DEBUGGING, IMPORTING, RETIRING, LAST_ROW = range(7)  # The cells of `Header`.
STEP, LIMIT, THREAD, SINCE, ABANDONED = range(3, 8)  # The cells of `Entry` that follow its key.


class Header(NamedTuple):
    """The board's first row, which describes the whole process."""

    thread_beat: int  # Goes up while any Python thread can run.
    loop_beat: int  # Goes up while the event loop turns.
    running: int  # The row of the trial whose code the event loop is in, 0 if unknown, or SCHEDULER.
    debugging: int  # Not 0 while someone is at a debugger's prompt.
    importing: int  # Not 0 while the main thread is importing a module.
    retiring: int  # Set by the parent: start no more trials, since a new process is to take over.
    last_row: int  # No later row has been used.


class Entry(NamedTuple):
    """A trial in flight, or a thread that a trial left behind when it timed out."""

    row: int
    key: TrialKey
    step: int
    limit: float  # The seconds that the step may take.
    thread: int  # The system's id of the thread that is in a sync call for it, or 0.
    since: int  # When the step began, on a clock that only orders the entries.
    abandoned: bool


class Board:
    """The child's view of the board. Until `share` is called, it is private memory."""

    def __init__(self) -> None:
        self.cells = memoryview(mmap.mmap(-1, _SIZE, access=mmap.ACCESS_COPY)).cast("q")
        self._unused = count(1)
        self._free: list[int] = []

    def share(self, file: int) -> None:
        with suppress(OSError):  # A limit on the size of files. Commands that only read must still work.
            os.ftruncate(file, _SIZE)
            self.cells = memoryview(mmap.mmap(file, _SIZE)).cast("q")
        os.close(file)

    def add_trial(self, key: TrialKey) -> int:
        row = self._take_row()
        cells, start = self.cells, row * WIDTH
        cells[start], cells[start + 1], cells[start + 2] = key
        cells[start + THREAD] = cells[start + ABANDONED] = 0
        return row

    def add_abandoned(self, trial_row: int) -> int:
        """Copy a trial's row, for the thread that it leaves behind."""
        row, cells = self._take_row(), self.cells
        cells[row * WIDTH : (row + 1) * WIDTH] = cells[trial_row * WIDTH : (trial_row + 1) * WIDTH]
        cells[row * WIDTH + ABANDONED] = 1
        return row

    def _take_row(self) -> int:
        try:
            return self._free.pop()
        except IndexError:
            self.cells[LAST_ROW] = row = next(self._unused)
            return row

    def free_row(self, row: int) -> None:
        self.cells[row * WIDTH + SINCE] = 0
        self._free.append(row)


board = Board()


class BoardReader:
    """The parent's view of the board. It creates the file that the child maps."""

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):  # Needs no disk, which may be full or read-only.
            self.file = os.memfd_create("nofluke board")
        else:
            import tempfile

            with tempfile.TemporaryFile() as file:
                self.file = os.dup(file.fileno())

    def header(self) -> Header:
        cells = _ROW.unpack(os.pread(self.file, _ROW.size, 0).ljust(_ROW.size, b"\0"))
        return Header(*cells[: len(Header._fields)])

    def entries(self) -> list[Entry]:
        rows = _ROW.iter_unpack(os.pread(self.file, (self.header().last_row + 1) * _ROW.size, 0))
        return [
            Entry(row, (run, position, index), step, limit / 1000, thread, since, bool(abandoned))
            for row, (run, position, index, step, limit, thread, since, abandoned) in enumerate(rows)
            if row and since
        ]

    def retire(self) -> None:
        """Ask the child to start no more trials, so that a new process can take over."""
        os.pwrite(self.file, struct.pack("q", 1), RETIRING * struct.calcsize("q"))

    def close(self) -> None:
        os.close(self.file)
