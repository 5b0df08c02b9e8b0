"""The processes that the monitor starts, and the lock that keeps it alone."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.files.commands import Exited
from nofluke.processes.platform import require_posix

_GRACE_SECONDS = 15


@contextmanager
def locked(path: Path, waiting: Callable[[], None]) -> Iterator[int]:
    """`waiting` is called before any wait. The system lets go of the lock however the process ends."""
    require_posix("`nofluke monitor`")  # Its runs inherit the lock, and are ended as process groups.
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    except OSError as error:
        fix = "keep the store in a folder that you may write to"
        raise NoflukeError(f"cannot make {path}: {error.strerror}", fix) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def run_apart(suite: str, flags: Sequence[str], lock: int, seconds: float) -> str:
    """Run the suite in a process of its own, and return the run's id.

    So each run has today's code, and an agent that leaks, hangs or dies takes nothing else with it.
    The process shares the lock, since it would outlive a monitor that is killed.
    """
    seed = str(secrets.randbits(31))  # With the suite's own, every round would repeat the same luck.
    argv = [sys.executable, "-P", "-m", "nofluke", "run", "--json", "--seed", seed, *flags, "--", suite]
    try:
        exited = finish(argv, seconds, keep=[lock])
    except subprocess.TimeoutExpired:
        problem = f"it was stopped after {seconds:g} seconds"
        raise NoflukeError(problem, "if it needs longer, raise `monitor.timeout`") from None
    try:
        document = json.loads(exited.stdout)
    except ValueError:
        raise NoflukeError(f"its process {Exited(exited.code, '', '', False).how}") from None
    if "error" in document:
        problem, _, fix = document["error"].partition("\n  fix: ")
        raise NoflukeError(problem, fix or None)
    if not document["finished"]:
        raise NoflukeError(f"run {document['run']} was interrupted")
    return str(document["run"])


def finish(
    argv: Sequence[str],
    seconds: float,
    *,
    stdin: bytes = b"",
    folder: Path | None = None,
    keep: Sequence[int] = (),
) -> Exited:
    """Its stderr is ours. If the wait is cut short, it is asked to stop before it is killed."""
    # Files, since a pipe would be held open by whatever the process leaves running.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(stdin)
        given.seek(0)
        process = subprocess.Popen(
            argv, stdin=given, stdout=printed, cwd=folder, pass_fds=keep, start_new_session=True
        )
        try:
            process.wait(seconds)
        except BaseException:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(seconds, _GRACE_SECONDS))
            raise
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        printed.seek(0)
        return Exited(process.returncode, printed.read().decode(errors="replace"), "", False)
