"""Closing the stored runs and summing them up, in the main process, when a pytest session ends."""

import shlex
from typing import Any

import pytest

from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.gate import Gate
from nofluke.files.text import shown
from nofluke.pytest_plugin.settings import options_of
from nofluke.reports.text import visible
from nofluke.store.records import gate_to_stored
from nofluke.store.store import Store, store_path

Note = dict[str, Any]
Line = tuple[str, str]  # The text and its colour.

_COLOURS = {"failed": "red", "undecided": "yellow", "xfailed": "yellow", "passed": "green"}
_ROWS = 20  # The most tests that are listed without -v.


def close_runs(notes: list[Note], config: pytest.Config) -> list[Line]:
    """Close each run of marked tests, and return the summary. A suite's note has no "case"."""
    path = options_of(config).store
    by_run: dict[str, list[Note]] = {}
    for note in notes:
        by_run.setdefault(note["run"], []).append(note)
    lines = _rates([note for note in notes if note["verdict"] != "skipped"], config.get_verbosity() > 0)
    flag = [] if path == store_path(None) else ["--store", shown(path)]
    for run_id, own in by_run.items():
        ran = any(note["verdict"] != "skipped" for note in own)
        try:
            warnings = _close(run_id, own, Store(path)) if "case" in own[0] else own[0]["warnings"]
        except NoflukeError as error:  # If every test was skipped, there may well be no run.
            lines += [(f"the run could not be closed: {error}", "red")] * ran
            continue
        if ran:
            lines += [(f"warning: {visible(warning)}", "yellow") for warning in warnings]
            what = "marked tests" if "case" in own[0] else visible(own[0]["label"])
            lines.append((f"{what}: {shlex.join(['nofluke', 'show', run_id, *flag])}", ""))
    return lines


def _close(run_id: str, notes: list[Note], store: Store) -> list[str]:
    """Store which tests were skipped or excused and whether all ran. Return the run's warnings."""
    with store:
        run = store.find_run(run_id)
        cases, excused = store.cases(run), 0
        for note in notes:
            case = cases[note["case"]]
            case.skipped = note["verdict"] == "skipped"
            if note["verdict"] == "xfailed":  # Pytest excuses it, so the stored gate does too.
                case.gate, case.kind, excused = gate_to_stored(Gate(pass_rate=0)), None, excused + 1
        warnings = [*run.warnings, *(warning for note in notes for warning in note.get("warnings", ()))]
        run.warnings = list(dict.fromkeys(warnings))
        if excused:
            run.warnings.append(f"`xfail` excused {count(excused, 'failed test')} from the gate")
        run.finished = len({note["case"] for note in notes}) == len(cases)
        store.update_run(run, enumerate(cases))
    return run.warnings


def _rates(notes: list[Note], verbose: bool) -> list[Line]:
    """Return a line with each test's verdict and pass count, the worst first."""
    notes.sort(
        key=lambda n: (list(_COLOURS).index(n["verdict"]), n["passed"] / (n["trials"] or 1), n["label"])
    )
    listed = notes[: None if verbose else _ROWS]
    rates = [f"{note['passed']}/{note['trials']}" for note in listed]
    width = max(map(len, rates), default=0)
    lines = [
        (f"{note['verdict']:<9}  {rate:>{width}}  {visible(note['label'])}", _COLOURS[note["verdict"]])
        for note, rate in zip(listed, rates, strict=True)
    ]
    rest = len(notes) - len(listed)
    return lines + [(f"and {rest:,} more; -v lists them all", "")] * (rest > 0)
