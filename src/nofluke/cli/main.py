"""The `nofluke` command's entry point. It imports little, since every command waits for it."""

import gc
import os
import sys
from contextlib import suppress
from functools import partial
from typing import NoReturn

from nofluke.processes.launch import launch
from nofluke.processes.platform import IS_POSIX


def main() -> NoReturn:
    try:
        code = _supervised()
    except OSError as error:
        from nofluke.cli.output import no_verdict

        code = no_verdict(f"nofluke cannot start its process: {error}", "check the system's limits")
    gc.freeze()  # Skips a slow, useless garbage collection at exit.
    sys.exit(code)


def _supervised() -> int:
    if not IS_POSIX:
        from nofluke.cli import windows

        return windows.supervise()
    launch_child = partial(launch, "nofluke.cli.command:serve", watched=True, pass_fds=_inherited_files())
    first = launch_child()  # It starts up while the supervisor is being imported.
    from nofluke.cli.supervisor import supervise

    return supervise(first, launch_child)


def _inherited_files() -> list[int]:
    """Return the files that the shell opened for the command, as it does for `<(...)`."""
    files = []
    with suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with suppress(OSError):  # The listing's own descriptor is closed by now.
                if descriptor > 2 and os.get_inheritable(descriptor):
                    files.append(descriptor)
    return files
