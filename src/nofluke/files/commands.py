"""Runs a command without a shell, and kills whatever it leaves running."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nofluke.core import limits
from nofluke.core.data import clip
from nofluke.core.errors import NoflukeError
from nofluke.core.trial import Trial
from nofluke.processes.guard import OWNER, owner_id
from nofluke.processes.platform import require_posix

_STDERR_BYTES = 64_000  # Only its end is kept.


@dataclass
class Exited:
    """A finished command."""

    code: int
    stdout: str
    stderr: str
    flooded: bool  # Killed for printing more than a trace may hold.

    @property
    def how(self) -> str:
        """Describe how the command ended, with the last lines that it printed."""
        if self.flooded:
            return f"printed over the limit of {limits.TRACE_CHARS // limits.MB} MB"
        ending = f"exited with {self.code}" if self.code >= 0 else f"was killed by signal {-self.code}"
        lines = [clip(line, 300) for line in (self.stderr.strip() or self.stdout.strip()).splitlines()[-8:]]
        return f"{ending}: {' | '.join(filter(None, map(str.strip, lines)))}" if lines else ending


def require_program(name: str, path: str | None = None) -> None:
    """Refuse a program that is not on PATH. One with a slash may be a trial's file, so it is not checked."""
    require_posix("running a command")
    if "/" not in name and not shutil.which(name, path=path):
        fix = "give the program and each argument as items of a list; there is no shell to split them"
        raise NoflukeError(
            f"there is no program {name!r} on PATH", fix if " " in name else "install it, or give its path"
        )


async def run_command(
    argv: Sequence[str],
    trial: Trial,
    stdin: str,
    env: Mapping[str, str] = {},
    printed: Callable[[bytes], None] | None = None,
) -> Exited:
    """Run a command in the trial's folder, or raise OSError if it cannot start. Cancelling kills it."""
    assert trial.folder is not None
    whole_env = {
        **os.environ,
        "NOFLUKE_TRIAL_ID": trial.id,
        "NOFLUKE_TRIAL_INDEX": str(trial.index),
        "NOFLUKE_TRIAL_SEED": str(trial.seed),
        "PWD": str(trial.folder),
        OWNER: owner_id(),
        **env,
    }
    child = _Child(stdin.encode(errors="replace"), printed)
    spawn = asyncio.get_running_loop().subprocess_exec
    starting = asyncio.ensure_future(
        spawn(lambda: child, *argv, cwd=trial.folder, env=whole_env, start_new_session=True)
    )
    try:
        await asyncio.shield(starting)
        await child.exited.wait()
        child.kill_group()  # What it left running would keep the pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(child.drained.wait(), 1)
    except ValueError as error:  # A NUL or a lone surrogate in an argument.
        raise OSError(0, str(error)) from None
    finally:
        await asyncio.wait([starting])
        if child.transport is not None:
            child.kill_group()
            await child.exited.wait()
            child.transport.close()
    out, err = (stream.decode("utf-8-sig", errors="replace") for stream in (child.stdout, child.stderr))
    return Exited(child.code, out, err, child.flooded)


class _Child(asyncio.SubprocessProtocol):
    """Collects a command's output. asyncio's streams miss its exit while a grandchild holds the pipes."""

    def __init__(self, stdin: bytes, printed: Callable[[bytes], None] | None) -> None:
        self._stdin, self._printed = stdin, printed
        self._killed = False
        self.transport: asyncio.SubprocessTransport | None = None
        self.stdout, self.stderr = bytearray(), bytearray()
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self.code = 0
        self.flooded = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport
        stdin = transport.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(self._stdin)
        stdin.write_eof()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            if len(self.stderr) > _STDERR_BYTES:  # The dots tell `redact` to look for half of a secret.
                self.stderr[:-_STDERR_BYTES] = b"..."
        elif len(self.stdout) + len(data) <= limits.TRACE_CHARS:
            self.stdout += data
            if self._printed:
                self._printed(data)
        else:
            self.flooded = True
            self.kill_group()

    def process_exited(self) -> None:
        self.code = (self.transport and self.transport.get_returncode()) or 0
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def kill_group(self) -> None:
        if self.transport is not None and not self._killed:  # Once: the id may later be someone else's.
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.transport.get_pid(), signal.SIGKILL)
