"""Starts a child process. It imports no asyncio, so the child can start while its parent is importing."""

import os
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from nofluke.processes.board import BoardReader
from nofluke.processes.guard import OWNER, Guard
from nofluke.processes.platform import python_command


class Launched(NamedTuple):
    process: subprocess.Popen[bytes]
    link: socket.socket
    guard: Guard
    board: BoardReader | None


def launch(
    function: str, *, watched: bool = False, stdout: int | None = None, pass_fds: Sequence[int] = ()
) -> Launched:
    """Start a Python process that calls `module:function` with its Link, or raise OSError.

    The child leads its own session, so Ctrl-C does not reach it but it can still read the terminal. A
    `watched` child has a board, and is killed when one of its trials blocks it for too long.
    """
    with ExitStack() as undo:
        guard = Guard()
        undo.callback(guard.sweep)
        board = BoardReader() if watched else None
        if board:
            undo.callback(board.close)
        ours, theirs = socket.socketpair()  # Not standard output, which is the agent's to print on.
        undo.callback(ours.close)
        with theirs:
            files = [theirs.fileno(), *([board.file] if board else [])]
            process = subprocess.Popen(
                python_command("nofluke.processes.link:start", function, *files),
                stdout=stdout,
                pass_fds=[*files, *pass_fds],
                env={**os.environ, OWNER: guard.owner},
                start_new_session=True,
            )
        guard.watch_group(process.pid)
        undo.pop_all()
    return Launched(process, ours, guard, board)
