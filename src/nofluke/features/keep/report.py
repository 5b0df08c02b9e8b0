"""A kept case, for the terminal and as JSON."""

import shlex
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from nofluke.features.keep.workflow import Kept
from nofluke.files.text import shown
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import plain, warning_line


def kept_document(kept: Kept) -> dict[str, Any]:
    where = {"case": kept.id, "suite": shown(kept.suite)}
    return {"format": FORMAT, **where, "added": kept.added, "warnings": kept.warnings}


def kept_lines(kept: Kept) -> Iterator[Text]:
    suite = shown(kept.suite)
    if not kept.added:
        yield plain(f"{suite} has this case already, as {kept.id}. Nothing was added.")
        return
    yield from map(warning_line, kept.warnings)
    yield plain(f"Added {kept.id} to {suite}, as a regression case. To see it fail:")
    yield plain(f"  {shlex.join(['nofluke', 'run', suite, '--case', kept.id])}")
