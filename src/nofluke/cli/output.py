"""What a command prints, and its exit codes. Standard output holds only nofluke's own results."""

import json
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any, TextIO

EXIT_CODES = {"passed": 0, "failed": 1, "undecided": 3, "better": 0, "no_clear_difference": 0, "worse": 1}
# How the supervisor passes on Ctrl-C and SIGTERM. The user's code may have set handlers for those two.
STOP = getattr(signal, "SIGUSR2", signal.SIGTERM)


class Terminated(BaseException):
    """Raised on SIGINT or SIGTERM. Typer would turn a KeyboardInterrupt into an exit of its own."""

    def __init__(self, number: int) -> None:
        self.number = number


class Output:
    """The command's standard output, as text or as one JSON document."""

    def __init__(self) -> None:
        self.as_json = False
        self._stream: TextIO | None = None
        self._printed = False

    def begin(self, *, as_json: bool) -> None:
        """Reserve stdout. From now on the user's code prints to stderr, even from C or a subprocess."""
        self.as_json = as_json
        sys.stdout.flush()
        self._stream = os.fdopen(
            os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
        )
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def document(self, document: dict[str, Any]) -> None:
        self._printed = True
        self._write(json.dumps(document, indent=2) + "\n")

    def lines(self, lines: Iterable[Any]) -> None:
        """Print Rich texts and tables."""
        from rich.console import Console

        console = Console(file=self._stream, markup=False, emoji=False, highlight=False)
        width = console.width if console.is_terminal else max(console.width, 160)  # Logs can be wide.
        for line in lines:
            is_table, is_cut = hasattr(line, "columns"), getattr(line, "no_wrap", False)
            console.width = 1000 if is_table else width  # A table's cells are never cut short.
            with console.capture() as rendered:
                if is_cut:
                    console.print(line, no_wrap=True, overflow="ellipsis")
                else:
                    console.print(line, no_wrap=False, soft_wrap=not is_table)
            self._write("".join(f"{text.rstrip(' ')}\n" for text in rendered.get().split("\n")[:-1]))

    def error(self, problem: str, fix: str | None = None, place: str | None = None) -> None:
        """Print an error to stderr and, under `--json`, as the command's one document."""
        from nofluke.core.errors import NoflukeError  # The supervisor imports this module, and is kept light.
        from nofluke.core.secrets import redact
        from nofluke.reports.text import visible

        message = str(NoflukeError(problem, fix, place))
        print("error:", visible(message, keep="\n"), file=sys.stderr)
        if self.as_json and not self._printed:
            parts = {"problem": str(NoflukeError(problem, place=place)), "fix": fix and redact(fix)}
            self.document({"format": 1, "error": message, **parts})

    def _write(self, text: str) -> None:
        stream = self._stream or sys.stdout
        try:
            stream.write(text)
            stream.flush()
        except BrokenPipeError:  # As with `| head`. The exit code must still be the verdict's.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


output = Output()


def no_verdict(problem: str, fix: str) -> int:
    """Report that the supervisor's child did not finish the command, and return the exit code for that."""
    output.as_json = "--json" in sys.argv
    output.error(f"{problem}, so there is no verdict", fix)
    return EXIT_CODES["undecided"]
