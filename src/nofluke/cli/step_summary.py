"""The summary that GitHub Actions shows on a job's page."""

import sys
from collections.abc import Iterable
from pathlib import Path

from nofluke.reports.markdown import MOST_BYTES, fitted

_STEP_BYTES = 2**20  # Over this, GitHub drops the step's whole summary.


def append_summary(path: Path, lines: Iterable[str]) -> None:
    """Add Markdown to the summary's file. If that fails, only warn, so the exit code stays the verdict's."""
    try:
        with path.open("ab") as file:
            # Earlier commands of the step may have used some of the room, or left a line open.
            gap = "\n\n" if file.tell() else ""
            if text := fitted(lines, min(MOST_BYTES, _STEP_BYTES - file.tell() - len(gap))):
                file.write((gap + text).encode())
    except OSError as error:
        print(f"warning: cannot write to GITHUB_STEP_SUMMARY: {error.strerror}", file=sys.stderr)
