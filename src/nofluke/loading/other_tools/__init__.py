"""The table of other tools whose results can be read as a run.

To add a tool, write a module here that defines `read(source: Source) -> ToolRun`, and list it in TOOLS.
Every command that takes a run imports this module, so a reader is imported only when a file needs it.
"""

import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nofluke.core.errors import NoflukeError
from nofluke.files.formats import extension_of
from nofluke.files.text import read_head, read_text, require_file


class Marks(NamedTuple):
    """How a tool's results are recognised."""

    keys: set[str]  # Its JSON file has all of these at the top level.
    in_folder: tuple[str, ...] = ()  # Where that file is, if the user names a folder.
    extension: str | None = None  # Of a format that only this tool uses.


TOOLS = {
    "promptfoo": Marks({"evalId", "results"}),
    "inspect_ai": Marks({"version", "eval"}, ("*.eval", "????-??-??T*.json"), ".eval"),
    "harbor": Marks({"n_total_trials", "stats"}, ("result.json", "*/result.json")),
    "tau2": Marks({"timestamp", "info"}, ("results.json",)),
}
_HARBOR_TRIAL = Marks({"task_name", "trial_name"})
_BASELINE = re.compile(r'\s*\{\s*("format":\s*\d+,\s*)?"baseline":')


class Found(NamedTuple):
    tool: str
    files: list[Path]  # A folder may hold several runs.
    choices: str  # What followed `#`.


def find_results(wanted: str) -> Found | None:
    """Return the results that `PATH` or `PATH#CHOICES` names, or None if it names something else."""
    name, choices = wanted, ""
    if "#" in wanted and not os.path.exists(wanted):
        name, _, choices = wanted.rpartition("#")
    path = Path(name)
    for tool, marks in TOOLS.items():
        files = [path]
        if name and os.path.isdir(path):
            files = sorted(file for pattern in marks.in_folder for file in path.glob(pattern))
        if files := [file for file in files if _has_marks(file, marks)]:
            return Found(tool, files, choices)
    if name and _holds_harbor_trials(path):
        return Found("harbor", [path], choices)
    if choices and extension_of(path) == ".json":
        require_file(path)
        raise NoflukeError(f"{name} is not another tool's results, so it has no choices", "end it before `#`")
    return None


def _holds_harbor_trials(folder: Path) -> bool:
    """Tell whether a folder holds Harbor's trials. A job's own `result.json` may be missing or partial."""
    files = folder.glob("*/result.json") if os.path.isdir(folder) else []
    return any(_has_marks(file, _HARBOR_TRIAL) for file in files)


def _has_marks(file: Path, marks: Marks) -> bool:
    extension = extension_of(file)
    if extension != ".json" or not os.path.isfile(file):
        return extension == marks.extension
    status = file.stat()
    return marks.keys <= _keys_in(file.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=256)
def _keys_in(file: Path, _version: tuple[int, ...]) -> frozenset[str]:
    """Return the top-level keys of a JSON file. One command asks several times, and the file may be large."""
    head = read_head(file)
    if _BASELINE.match(head):
        return frozenset()
    try:
        document = json.loads(read_text(file))
    except (NoflukeError, ValueError, RecursionError):
        # The keys near its start still say whose it is, and that tool's reader says what is wrong.
        return frozenset(re.findall(r'"(\w+)"\s*:', head))
    return frozenset(document if isinstance(document, dict) else ())
