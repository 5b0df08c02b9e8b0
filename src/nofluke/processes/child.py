"""The parent's handle on a child process that runs the user's code. link.py is the child's side.

The command's supervisor, `isolate` and Dask's workers all use it.
"""

import asyncio
import os
import pickle
import signal
import threading
from contextlib import suppress
from typing import Any, Self

from nofluke.processes.launch import Launched
from nofluke.processes.link import LENGTH, framed
from nofluke.processes.watchdog import Death, Watchdog, suspects_on


class Child:
    """A running child process. However it or its parent ends, its subprocesses and folders are removed."""

    watchdog: Watchdog  # Only if it is watched.

    def __init__(
        self, launched: Launched, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, _, self._guard, self._board = launched
        self._reader, self._writer = reader, writer
        self._leaving = self._killed = False
        self._stuck: Death | None = None
        if self._board:
            self.watchdog = Watchdog(self._process.pid, self._board)
        self.ended = asyncio.create_task(self._follow())  # Done once it has ended and been cleaned up.

    @classmethod
    async def of(cls, launched: Launched) -> Self:
        try:
            return cls(launched, *await asyncio.open_connection(sock=launched.link))
        except BaseException:
            launched.guard.sweep()
            launched.process.wait()
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def send(self, message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(framed(message))

    async def receive(self) -> Any:
        """Wait for a message. Raises Death once the process has ended and every message has been read."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            (size,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
            return pickle.loads(await self._reader.readexactly(size))
        raise await asyncio.shield(self.ended)

    def signal(self, number: int, *, group: bool = False) -> None:
        if self.is_alive:
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if group else os.kill)(self._process.pid, number)

    def kill(self) -> None:
        self._killed = True
        self.signal(signal.SIGKILL, group=True)

    async def end(self, patience: float) -> None:
        """Close the link, which tells the child to exit, and kill it after `patience` seconds."""
        self._leaving = self.is_alive or self._leaving
        self._writer.transport.abort()
        try:
            await asyncio.wait([self.ended], timeout=patience)
        finally:
            self.kill()
        await asyncio.shield(self.ended)

    async def _follow(self) -> Death:
        """Wait for the process to end, clean up after it, and return how it ended."""
        watching = asyncio.create_task(self._kill_when_stuck()) if self._board else None
        try:
            code = await self._exit_code()
        finally:
            if watching:
                watching.cancel()
        death = self._stuck or Death(code, suspects_on(self._board) if self._board else [])
        if self._board:
            self._board.close()
        if self._leaving and not self._killed:
            self._guard.dismiss()  # It has cleared up after itself, and a sweep takes a tenth of a second.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        else:
            await asyncio.to_thread(self._guard.sweep)
        return death

    async def _exit_code(self) -> int:
        """Wait for the exit on a daemon thread. A thread from a pool would delay the parent's own exit."""
        loop, exited = asyncio.get_running_loop(), asyncio.Event()

        def wait() -> None:
            self._process.wait()
            with suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(exited.set)

        threading.Thread(target=wait, name="nofluke child", daemon=True).start()
        await exited.wait()
        return self._process.returncode

    async def _kill_when_stuck(self) -> None:
        self._stuck = await self.watchdog.until_stuck()
        self.kill()
