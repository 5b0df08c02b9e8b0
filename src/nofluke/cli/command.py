"""Runs a command in the supervisor's child process, and turns its result or error into an exit code."""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Typer

from nofluke.cli.app import COMMANDS, app
from nofluke.cli.output import EXIT_CODES, STOP, Terminated, output
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.secrets import redact
from nofluke.processes.recovery import Retired, take_over
from nofluke.processes.signals import stop_signals

if TYPE_CHECKING:
    from nofluke.processes.link import Link


def serve(link: "Link") -> None:
    """Take a command from the supervisor, and report its exit code."""
    sys.argv[:], handover = link.receive()
    take_over(handover, lambda kind, choice: link.send((kind, choice)))
    stop_signals.append(STOP)
    with suppress(Retired):
        link.send(exit_code())
        gc.freeze()  # Skips a slow, useless garbage collection at exit.
        link.receive()  # The supervisor hangs up, and so knows that this exit is an orderly one.


def whole_app() -> Typer:
    """Return the Typer application with every command added."""
    for modules in COMMANDS.values():
        for module in modules.values():
            import_module(module)
    return app


def _app_for(arguments: list[str]) -> Typer:
    """Import only the command that was asked for, or all of them for `--help` or an unknown name."""
    for modules in COMMANDS.values():
        if arguments and arguments[0] in modules:
            import_module(modules[arguments[0]])
            return app
    return whole_app()


def exit_code() -> int:
    """Run the command in `sys.argv`, and return its exit code."""
    interruption = _Interruption()
    log = logging.getLogger("nofluke")
    log.addHandler(_ToStderr())
    log.propagate = False  # The agent's own logging would print each line again.
    # Modules and cases live until exit, so the default of a collection every 700 objects wastes time.
    gc.set_threshold(20_000)
    try:
        interruption.listen()
        _require_working_folder()
        _app_for(sys.argv[1:])(prog_name="nofluke")
    except SystemExit as stop:
        return _code_of(stop)
    except Terminated as stop:
        return 128 + stop.number
    except NoflukeError as error:
        output.error(error.problem, error.fix, error.place)
        return 2
    except Exception as error:
        print(redact(traceback.format_exc()), file=sys.stderr)
        output.error(f"this is a bug in nofluke, not in your suite or agent: {describe(error)}")
        return 4
    finally:
        interruption.is_over = True
    return 0


def _require_working_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise NoflukeError("the working folder has been deleted", "`cd` to a folder that exists") from None


def _code_of(stop: SystemExit) -> int:
    """Return the exit code for a `sys.exit`. Only Typer's is trusted, since user code may call it too."""
    *_, (frame, line) = traceback.walk_tb(stop.__traceback__)
    if frame.f_globals.get("__name__", "").partition(".")[0] in ("typer", "click"):
        return stop.code if isinstance(stop.code, int) else 0
    output.error(f"{frame.f_code.co_filename}:{line} called sys.exit, so the command has no verdict")
    return EXIT_CODES["undecided"]


class _ToStderr(logging.Handler):
    """Prints the library's log messages, such as that it is waiting for a provider."""

    def emit(self, record: logging.LogRecord) -> None:
        from nofluke.reports.text import visible

        with suppress(OSError):
            print(f"warning: {visible(redact(record.getMessage()))}", file=sys.stderr)


class _Interruption:
    """A signal handler that raises Terminated once. The supervisor acts on later signals."""

    is_over = False

    def listen(self) -> None:
        for number in stop_signals:
            signal.signal(number, self)
        sys.unraisablehook = self._repeat_if_lost

    def __call__(self, number: int, _: object) -> None:
        if not self.is_over:
            self.is_over = True
            raise Terminated(signal.SIGTERM if number == STOP else number)

    def again(self, number: int, _: object) -> None:
        """Ignore a signal while a run winds down. An exception would count against the agent."""

    def _repeat_if_lost(self, lost: "sys.UnraisableHookArgs") -> None:
        """Send the signal again if Python dropped its exception, as it does inside a finalizer."""
        if isinstance(lost.exc_value, Terminated):
            self.is_over = False
            threading.Timer(0.01, os.kill, [os.getpid(), lost.exc_value.number]).start()
        else:
            sys.__unraisablehook__(lost)
