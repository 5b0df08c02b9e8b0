"""What the operating system offers for starting and ending processes."""

import os
import signal
import subprocess
import sys

IS_POSIX = hasattr(os, "killpg") and hasattr(signal, "SIGKILL")
# The folders that loading a suite put on sys.path. A module there may have the name of one that we need.
suite_folders: list[str] = []


def require_posix(what: str) -> None:
    """Refuse `what` on a system that has no process groups."""
    if not IS_POSIX:
        from nofluke.core.errors import NoflukeError  # Every command waits for this module's imports.

        raise NoflukeError(f"{what} needs a POSIX system", "use Linux or macOS, or WSL on Windows")


def python_command(function: str, *arguments: object) -> list[str]:
    """Return the command that calls our `module:function` in a new Python, with `arguments` as text.

    The new Python has this one's flags and import path, so it finds the same nofluke and libraries.
    """
    module, name = function.split(":")
    path = [os.path.abspath(folder) for folder in sys.path if folder not in suite_folders]  # noqa: PTH100
    code = f"import sys; sys.path[:] = {path!a}; from {module} import {name}; {name}(*sys.argv[1:])"
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    # Unbuffered, so that what it printed is not lost when it is killed.
    return [sys.executable, *flags, "-u", "-c", code, *map(str, arguments)]
