"""Watches a child process from outside, and finds which trial blocked it or killed it."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import dataclass, field

from nofluke.processes.board import AGENT, FIXTURE, SCHEDULER, USER, BoardReader, Entry

POLL_SECONDS = 0.25
# Added to a step's own limit, so that the child can time the step out itself first.
_MARGIN_SECONDS = 2.0
# A slow import gets this much extra. If it were killed, every new process would be killed too.
_IMPORT_SECONDS = 30.0
_BUSY_SHARE = 0.05  # Of a core. A thread that waits for the interpreter's lock uses far less.
_SPINNING_SECONDS = 1.0  # Of CPU, used by a thread since its trial timed out.


@dataclass
class Death(Exception):
    """A child process has ended, or was killed because it was stuck."""

    code: int | None  # Its exit code, or minus the number of a signal. None if it was stuck.
    suspects: list[Entry] = field(default_factory=list)  # The trials that may have done it, likeliest first.

    def __str__(self) -> str:
        if self.code is None:
            return "was stuck"
        if self.code < 0:
            return f"was ended by a signal: {signal.strsignal(-self.code)}"
        return f"exited with code {self.code}"

    def reason(self) -> str:
        """Return the reason to record for the likeliest suspect."""
        step, limit = self.suspects[0].step, self.suspects[0].limit
        who = {AGENT: "the agent", FIXTURE: "the fixture", USER: "the simulated user"}.get(step, "the check")
        if self.code is not None:
            reason = f"{who}'s process {self}"
        elif step == AGENT:
            reason = f"timed out after {limit:g} s"
        else:
            reason = f"{who} gave no answer in {limit:g} s"
        if len(self.suspects) > 1:
            reason += (
                f": one of {len(self.suspects)} trials in flight did it; the others ran again and did not"
            )
        return reason


def suspects_on(board: BoardReader) -> list[Entry]:
    """Return the trials in flight. First come those whose code was running, and of those the newest."""
    running = board.header().running
    return sorted(
        (entry for entry in board.entries() if not entry.abandoned),
        key=lambda entry: (not entry.thread and entry.row != running, -entry.since),
    )


class Watchdog:
    """Polls a child's board. It counts time in polls, so that Ctrl-Z or a laptop's sleep is not counted."""

    def __init__(self, pid: int, board: BoardReader) -> None:
        self._pid, self._board = pid, board
        self._header = board.header()
        self._threads_stuck = self._loop_stuck = 0.0  # For how many seconds.
        self._cpu_when_stuck: dict[int, float] = {}
        self._cpu_when_abandoned: dict[int, float] = {}
        self.is_in_fixture = False  # The event loop is in a set-up or a teardown.
        self.spinning: Entry | None = None  # A thread that was left behind, and slows the other trials.

    @property
    def seconds_stuck(self) -> float:
        """Return for how long the child has been held up, beyond what an import may take."""
        # While no thread runs, the header still tells of an import that may be long over.
        excused = _IMPORT_SECONDS if self._header.importing else 0
        return max(self._threads_stuck, self._loop_stuck - excused)

    async def until_stuck(self) -> Death:
        """Return once a trial has held up the whole process for longer than its step may take."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            entries = self._board.entries()
            self._count_beats(entries)
            self.is_in_fixture = any(e.row == self._header.running and e.step == FIXTURE for e in entries)
            self._look_for_spinning([entry for entry in entries if entry.abandoned])
            if self.seconds_stuck > _MARGIN_SECONDS and entries and not self._header.debugging:
                suspects = self._stuck_ones(entries)
                if self.seconds_stuck > suspects[0].limit + _MARGIN_SECONDS:
                    return Death(None, suspects)

    def _count_beats(self, entries: list[Entry]) -> None:
        """Update how long all threads, and the event loop, have made no progress."""
        before, self._header = self._header, self._board.header()
        in_a_trial = self._header.running != SCHEDULER and any(not entry.abandoned for entry in entries)
        threads_ran = self._header.thread_beat != before.thread_beat
        loop_turned = self._header.loop_beat != before.loop_beat or not in_a_trial
        if self._header.debugging != before.debugging:  # Time at a debugger's prompt does not count.
            loop_turned = True
        self._threads_stuck = 0 if threads_ran else self._threads_stuck + POLL_SECONDS
        self._loop_stuck = 0 if loop_turned else self._loop_stuck + POLL_SECONDS
        if self._threads_stuck == 4 * POLL_SECONDS:
            self._cpu_when_stuck = self._cpu_by_thread()

    def _stuck_ones(self, entries: list[Entry]) -> list[Entry]:
        """Return the one trial that is to blame if the board or the system tells, or else every suspect."""
        on_loop = [entry for entry in entries if entry.row == self._header.running]
        if self._threads_stuck < _MARGIN_SECONDS:
            known = on_loop  # Other threads run, so the loop's own is blocked.
        else:
            least = _BUSY_SHARE * self._threads_stuck
            used = self._cpu_by_thread().items()
            busy = {thread for thread, cpu in used if cpu - self._cpu_when_stuck.get(thread, 0) > least}
            known = [entry for entry in entries if entry.thread in busy]
            known += on_loop if self._pid in busy else []  # The main thread has the process's id.
        return known if len(known) == 1 else suspects_on(self._board) or entries[:1]

    def _look_for_spinning(self, abandoned: list[Entry]) -> None:
        """Ask for a new process if the thread of a timed-out trial keeps using the CPU."""
        if not abandoned or self.spinning:
            return
        used = self._cpu_by_thread()
        for entry in abandoned:
            cpu = used.get(entry.thread, 0)
            if cpu - self._cpu_when_abandoned.setdefault(entry.thread, cpu) > _SPINNING_SECONDS:
                self.spinning = entry
                self._board.retire()

    def _cpu_by_thread(self) -> dict[int, float]:
        """Return each thread's CPU seconds. The ids match Python's native thread ids only on Linux."""
        import psutil

        with suppress(psutil.Error):
            threads = psutil.Process(self._pid).threads()
            return {thread.id: thread.user_time + thread.system_time for thread in threads}
        return {}
