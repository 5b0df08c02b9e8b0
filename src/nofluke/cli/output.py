"""Standard output, kept for nofluke's own results."""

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
    """SIGINT or SIGTERM. Not a KeyboardInterrupt, which typer would turn into an exit of its own."""

    def __init__(self, number: int) -> None:
        self.number = number


class Output:
    def __init__(self) -> None:
        self.as_json = False
        self._stream: TextIO | None = None
        self._printed = False

    def begin(self, *, as_json: bool) -> None:
        """From here on, what the user's code prints goes to stderr, even from a child process or from C."""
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
        from rich.console import Console

        console = Console(file=self._stream, markup=False, emoji=False, highlight=False)
        width = console.width if console.is_terminal else max(console.width, 160)  # A log has no edge.
        for line in lines:
            console.width = (
                1000 if hasattr(line, "columns") else width
            )  # A table with cut cells helps nobody.
            cut = getattr(line, "no_wrap", False)
            with console.capture() as rendered:
                console.print(
                    line,
                    no_wrap=cut,
                    overflow="ellipsis" if cut else None,
                    soft_wrap=not cut and not hasattr(line, "columns"),
                )
            self._write("".join(f"{text.rstrip(' ')}\n" for text in rendered.get().split("\n")[:-1]))

    def error(self, message: str) -> None:
        from nofluke.reports.text import visible

        print(f"error: {visible(message, keep=chr(10))}", file=sys.stderr)
        if self.as_json and not self._printed:
            self.document({"format": 1, "error": message})

    def _write(self, text: str) -> None:
        stream = self._stream or sys.stdout
        try:
            stream.write(text)
            stream.flush()
        except BrokenPipeError:  # As with `| head`. The exit code must still be the verdict's.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


output = Output()


def no_verdict(problem: str, fix: str) -> int:
    """Say, in the supervisor, that its child left the command unfinished. Return the exit code for that."""
    output.as_json = "--json" in sys.argv
    output.error(f"{problem}, so there is no verdict\n  fix: {fix}")
    return EXIT_CODES["undecided"]
