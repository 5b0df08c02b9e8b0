"""A child process's side of the link to its parent. child.py is the parent's side."""

import faulthandler
import os
import pickle
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any

from nofluke.processes.activity import hold_up_trials
from nofluke.processes.board import DEBUGGING, IMPORTING, THREAD_BEAT, board
from nofluke.processes.guard import rely_on_parents_guard

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Event

LENGTH = struct.Struct("!Q")  # Comes before each pickled message.
BEAT_SECONDS = 0.1


def framed(message: Any) -> bytes:
    """Return a message as it is sent: its length, then its pickle."""
    data = pickle.dumps(message)
    return LENGTH.pack(len(data)) + data


class Link:
    def __init__(self, descriptor: int) -> None:
        self._socket, self._pid = socket.socket(fileno=descriptor), os.getpid()
        self._socket.set_inheritable(False)
        self._sending = threading.Lock()

    def send(self, message: Any) -> None:
        """Send from any thread. Nothing is sent from a fork that the agent made, or to a parent that left."""
        if os.getpid() == self._pid:
            data = framed(message)
            with self._sending, suppress(OSError):
                self._socket.sendall(data)

    def receive(self) -> Any:
        """Wait for a message. Raises EOFError once the parent has hung up."""
        return pickle.loads(self._read(*LENGTH.unpack(self._read(LENGTH.size))))

    def deliver_to(self, loop: "AbstractEventLoop", take: Callable[..., None], hung_up: "Event") -> None:
        """Call `take` on the loop with the items of each message, and set `hung_up` after the last."""

        def listen() -> None:
            with suppress(EOFError):
                while True:
                    loop.call_soon_threadsafe(take, *self.receive())
            loop.call_soon_threadsafe(hung_up.set)

        threading.Thread(target=listen, daemon=True).start()

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            piece = b""
            with suppress(OSError):
                piece = self._socket.recv(min(size - len(data), 2**20)) if os.getpid() == self._pid else b""
            if not piece:
                raise EOFError
            data += piece
        return data


def start(function: str, descriptor: str, board_file: str | None = None) -> None:
    """Set up a new child process, and call `module:function` with its link."""
    from nofluke.core.secrets import hide_environment  # Not at the top, to keep the supervisor light.

    del sys.argv[1:]
    if sys.stderr is not None:
        faulthandler.enable()  # After a segfault, the line that it happened on is all there is to go by.
    rely_on_parents_guard()
    hide_environment()
    if board_file is not None:
        board.share(int(board_file))
        threading.Thread(target=_beat, name="nofluke heartbeat", daemon=True).start()
    module, name = function.split(":")
    link = Link(int(descriptor))
    try:
        getattr(import_module(module), name)(link)
    except EOFError:
        pass  # The parent has no more work.
    finally:
        link.close()


def _beat() -> None:
    """Show the parent, ten times a second, that Python threads can still run."""
    while True:
        began = time.monotonic()
        time.sleep(BEAT_SECONDS)
        stacks = sys._current_frames()
        board.cells[THREAD_BEAT] += 1
        board.cells[IMPORTING] = _is_importing(stacks.get(threading.main_thread().ident or 0))
        board.cells[DEBUGGING] = debugging = _is_debugging(stacks.values())
        del stacks  # They keep other threads' variables alive.
        if debugging:
            hold_up_trials(time.monotonic() - began)


def _is_importing(innermost: FrameType | None) -> bool:
    frames = traceback.walk_stack(innermost) if innermost else ()
    return any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)


def _is_debugging(stacks: Iterable[FrameType]) -> bool:
    """Return whether any thread is waiting at the prompt of pdb, or of a debugger built on it."""
    debugger = getattr(sys.modules.get("pdb"), "Pdb", None)
    return debugger is not None and any(
        frame.f_code is getattr(debugger.interaction, "__code__", None)
        for innermost in stacks
        for frame, _ in traceback.walk_stack(innermost)
    )
