"""The process that the user starts. It runs none of their code, so its exit code can be trusted.

It has a child carry out the command (command.py), and exits with the code that the child reports. If a
trial ends the child or holds it up, a new child takes over (processes/recovery.py).
"""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from nofluke.cli.output import STOP, no_verdict
from nofluke.processes.child import Child
from nofluke.processes.launch import Launched
from nofluke.processes.recovery import Handover
from nofluke.processes.watchdog import POLL_SECONDS, Death

_EXIT_SECONDS = 3.0  # For the user's exit handlers. Python itself would wait for ever for a stuck thread.
_STOP_SECONDS = 15.0  # After Ctrl-C, for fixtures to tear down and the results so far to be printed.
_STUCK_SECONDS = 3.0  # A child that is stuck for this long will do neither.


def supervise(first: Launched, launch_next: Callable[[], Launched]) -> int:
    """Have a child carry out the command in `sys.argv`, and return its exit code."""
    with _terminal_restored():
        return asyncio.run(_Supervisor().run(chain([first], iter(launch_next, None))))


@contextmanager
def _interrupts_sent_to(handle: Callable[[int], None]) -> Iterator[None]:
    """Have the event loop call `handle` on Ctrl-C and SIGTERM, and ignore both from then on.

    A later signal could only hide the exit code. `loop.add_signal_handler` will not do: it puts the
    default action back when the loop closes.
    """
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGINT, signal.SIGTERM)
    for number in numbers:
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(handle, number))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)


class _Supervisor:
    def __init__(self) -> None:
        self._handover = Handover()
        self._child: Child | None = None
        self._signal: int | None = None
        self._stopping: asyncio.Task[None] | None = None

    async def run(self, children: Iterator[Launched]) -> int:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, self._suspend)
        with _interrupts_sent_to(self._interrupt):
            return await self._run_children(children)

    async def _run_children(self, children: Iterator[Launched]) -> int:
        while self._signal is None:
            self._child = child = await Child.of(next(children))
            try:
                code = await self._exit_code_of(child)
                break
            except Death as death:
                await child.end(0)
                _say("")
                if self._signal is not None:
                    _say("Stopped at once. `nofluke history` lists the run, for --resume.\n")
                elif not self._can_go_on(child, death):
                    fix = "look for an exit or a crash in what your files do on import, or in their threads"
                    return no_verdict(f"the process that runs your code {death} outside any trial", fix)
        return code if self._signal is None else 128 + self._signal

    async def _exit_code_of(self, child: Child) -> int:
        child.send((sys.argv, self._handover))
        if self._signal is not None:  # It came while the child was being started.
            child.kill()
        while not isinstance(message := await child.receive(), int):
            kind, choice = message
            self._handover.choices[kind].append(choice)
        await child.end(_EXIT_SECONDS if self._signal is None else 1)
        return message

    def _can_go_on(self, child: Child, death: Death) -> bool:
        if death.suspects:
            self._handover.blame.add(death)
            _say(f"The process that runs the trials {death}. A new one takes over.\n")
        elif child.watchdog.spinning:
            _say("Code that timed out is still using the CPU. A new process takes over.\n")
        return bool(death.suspects or child.watchdog.spinning)

    def _interrupt(self, number: int) -> None:
        if self._child and self._signal is None:
            self._stopping = asyncio.create_task(_stop(self._child))
        elif self._child:
            self._child.kill()
        self._signal = self._signal or number

    def _suspend(self) -> None:
        """Pass Ctrl-Z on, since the child is not one of the terminal's jobs."""
        if self._child:
            self._child.signal(signal.SIGSTOP, group=True)
        os.kill(os.getpid(), signal.SIGSTOP)
        if self._child:
            self._child.signal(signal.SIGCONT, group=True)


async def _stop(child: Child) -> None:
    child.signal(STOP)
    for _ in range(int(_STOP_SECONDS / POLL_SECONDS)):
        await asyncio.sleep(POLL_SECONDS)
        if child.watchdog.seconds_stuck > _STUCK_SECONDS and not child.watchdog.is_in_fixture:
            break
    child.kill()


def _say(text: str) -> None:
    """Write to stderr, in place of any progress bar that a dead child left there with the cursor hidden."""
    with suppress(OSError):
        os.write(2, (f"\r\x1b[2K\x1b[?25h{text}" if os.isatty(2) else text).encode())


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """Put the terminal's settings back. A child that ends at a debugger's prompt leaves the echo off."""
    import termios

    def settings() -> list[int] | None:
        with suppress(OSError, termios.error):
            if os.tcgetpgrp(0) == os.getpgrp():
                return termios.tcgetattr(0)
        return None

    before = settings()
    try:
        yield
    finally:
        if before and settings() not in (None, before):
            termios.tcsetattr(0, termios.TCSANOW, before)  # type: ignore[arg-type]
