"""A child process that runs the user's code, as its parent sees it. link.py is the child's side.

The command's supervisor, `isolate` and Dask's workers all start theirs with this.
"""

import asyncio
import os
import pickle
import signal
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from nofluke.processes.board import BoardReader
from nofluke.processes.guard import OWNER, Guard
from nofluke.processes.link import LENGTH, framed
from nofluke.processes.platform import python_command
from nofluke.processes.watchdog import Death, Watchdog, suspects_on


class Child:
    """Leads a session of its own, so it hears of no Ctrl-C and yet can read the terminal.

    However it or its parent ends, its processes and its temporary folders go with it.
    """

    watchdog: Watchdog  # Only if it is watched.

    def __init__(self, process: asyncio.subprocess.Process, guard: Guard, board: BoardReader | None) -> None:
        self._process, self._guard, self._board = process, guard, board
        self._leaving = self._killed = False
        self._stuck: Death | None = None

    @classmethod
    async def start(
        cls, function: str, *, watched: bool = False, stdout: int | None = None, pass_fds: Sequence[int] = ()
    ) -> Self:
        """Start a Python that calls `module:function` with its Link. Raises OSError if that cannot be done.

        A `watched` child has a board, and is killed when one of its trials holds it up for too long.
        """
        with ExitStack() as undo:
            guard = Guard()
            undo.callback(guard.sweep)
            board = BoardReader() if watched else None
            if board:
                undo.callback(board.close)
            ours, theirs = socket.socketpair()  # Not standard output, which is the agent's to print on.
            with theirs:
                reader, writer = await asyncio.open_connection(sock=undo.enter_context(ours))
                undo.callback(writer.transport.abort)
                files = [theirs.fileno(), *([board.file] if board else [])]
                process = await asyncio.create_subprocess_exec(
                    *python_command("nofluke.processes.link:start", function, *files),
                    stdout=stdout,
                    pass_fds=[*files, *pass_fds],
                    env={**os.environ, OWNER: guard.owner},
                    start_new_session=True,
                )
            guard.watch_group(process.pid)
            undo.pop_all()
        child = cls(process, guard, board)
        child._reader, child._writer = reader, writer
        if board:
            child.watchdog = Watchdog(process.pid, board)
        child.ended = asyncio.create_task(child._follow())
        return child

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    ended: asyncio.Task[Death]  # Done once the process has gone, and all that it left.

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
        """Hang up, which tells the child to leave, and kill it if it has not after `patience` seconds."""
        self._leaving = self.is_alive or self._leaving
        self._writer.transport.abort()
        try:
            await asyncio.wait([self.ended], timeout=patience)
        finally:
            self.kill()
        await asyncio.shield(self.ended)

    async def _follow(self) -> Death:
        watching = asyncio.create_task(self._kill_when_stuck()) if self._board else None
        try:
            code = await self._process.wait()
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

    async def _kill_when_stuck(self) -> None:
        self._stuck = await self.watchdog.until_stuck()
        self.kill()
