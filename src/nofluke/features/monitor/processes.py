"""The child processes that the monitor starts: runs of the suite, and commands that receive alerts."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.files.commands import Exited

_GRACE_SECONDS = 15


def run_suite(suite: str, flags: Sequence[str], lock: int, seconds: float) -> str:
    """Run the suite in a new process, and return the run's id.

    Each run then loads the current code, and an agent that leaks, hangs or dies cannot harm the monitor.
    The process inherits the descriptor `lock`, because it would outlive a monitor that is killed.
    """
    seed = str(secrets.randbits(31))  # The suite's own seed would make every round the same.
    argv = [sys.executable, "-P", "-m", "nofluke", "run", "--json", "--no-replay", "--seed", seed]
    argv += [*flags, "--", suite]
    try:
        exited = run_process(argv, seconds, keep=[lock])
    except subprocess.TimeoutExpired:
        problem = f"it was stopped after {seconds:g} seconds"
        raise NoflukeError(problem, "if it needs longer, raise `monitor.timeout`") from None
    try:
        document = json.loads(exited.stdout)
    except ValueError:
        raise NoflukeError(f"its process {Exited(exited.code, '', '', False).how}") from None
    if "error" in document:
        raise NoflukeError(document["problem"], document["fix"])
    if not document["finished"]:
        raise NoflukeError(f"run {document['run']} was interrupted")
    return str(document["run"])


def run_process(
    argv: Sequence[str],
    seconds: float,
    *,
    stdin: bytes = b"",
    folder: Path | None = None,
    keep: Sequence[int] = (),
) -> Exited:
    """Run a command in its own process group, and kill the group afterwards. Its stderr is not captured.

    On a timeout or an interruption, the command gets SIGTERM and a grace period first.
    """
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
