"""The supervisor on a system without POSIX. It keeps the exit code honest, but cannot replace its child."""

import signal
import subprocess
import sys

from nofluke.cli.output import no_verdict
from nofluke.processes.platform import python_command

# The child adds this to the command's code, so that an exit by the user's code is not taken for one.
_OFFSET = 100
_CODES = (0, 1, 2, 3, 4, 128 + signal.SIGINT, 128 + signal.SIGTERM)


def supervise() -> int:
    """Carry out the command in `sys.argv`, and return its exit code."""
    with subprocess.Popen(python_command("nofluke.cli.windows:serve", *sys.argv)) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The console sends it to the child too.
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    if child.returncode - _OFFSET in _CODES:
        return child.returncode - _OFFSET
    problem = f"the process that runs your code exited with code {child.returncode}"
    return no_verdict(problem, "return or raise instead; on a POSIX system the run would go on")


def serve(*argv: str) -> None:
    import os
    import threading

    from nofluke.cli.command import exit_code

    sys.argv[:] = argv
    code = exit_code() + _OFFSET
    # Python would wait for ever for a thread that an agent left stuck.
    watchdog = threading.Timer(3, os._exit, [code])
    watchdog.daemon = True
    watchdog.start()
    sys.exit(code)
