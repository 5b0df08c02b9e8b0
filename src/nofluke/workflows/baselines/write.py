"""Writes a baseline file, laid out so that diffs are small and branches merge.

Entries are sorted by id, an unchanged entry keeps its text, and the header holds no measurement.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from nofluke.analysis.baseline_entries import patterns_fit, stats_to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import combined_fingerprint, without_former
from nofluke.files.atomic import atomic_write
from nofluke.files.text import read_text, shown
from nofluke.loading.baseline_file import FORMAT, BaselineEntry, BaselineFile, key_of, read_baseline_file


def holds_baseline(target: Path) -> bool:
    """Tell whether there is a baseline at `target`, even a damaged one. Refuse any other file."""
    if target.suffix.lower() != ".json":
        raise NoflukeError(f"{shown(target)} is not a valid name for a baseline file", "end it in .json")
    text = read_text(target) if os.path.exists(target) else ""
    try:
        is_ours = "baseline" in json.loads(text)
    except (ValueError, TypeError, RecursionError):
        is_ours = '"baseline"' in text[:4000]
    if text.strip() and not is_ours:
        problem = f"{shown(target)} exists, and is not a baseline"
        raise NoflukeError(problem, "choose another name, or remove it")
    return is_ours


def file_to_update(target: Path) -> BaselineFile:
    """Read the baseline at `target`, or return an empty one if there is none yet."""
    return read_baseline_file(target) if holds_baseline(target) else BaselineFile(target)


def write_baseline(old: BaselineFile, suite: str, entries: Iterable[BaselineEntry]) -> bool:
    """Replace `old` by a file of these entries, with the same line ends. Return whether that changed it."""
    ending = "\r\n" if "\r\n" in old.text[:4000] else "\n"
    header = [f'  "format": {FORMAT},', '  "baseline": "nofluke",', f'  "suite": {_json(suite)},']
    blocks = [
        f"    {entry.text or ending.join(_lines(entry))}"
        for entry in sorted(entries, key=lambda entry: key_of(entry.stats))
    ]
    text = ending.join(["{", *header, '  "cases": [', f",{ending}".join(blocks), "  ]", "}", ""])
    if text != old.text:
        with atomic_write(old.path) as file:
            file.write(text)
    return text != old.text


def _lines(entry: BaselineEntry) -> list[str]:
    """Return an entry as lines of JSON, with one for each key and one for each check."""
    stats = entry.stats
    if not patterns_fit(stats.patterns, len(stats.checks), stats.outcomes):
        stats = replace(stats, checks=[], patterns={})
    fingerprints = without_former(stats.fingerprints)
    combined = combined_fingerprint(check.fingerprint for check in stats.checks)
    if stats.checks and fingerprints.get("checks") == combined:
        del fingerprints["checks"]  # The reader works it out.
    data = stats_to_data(replace(stats, fingerprints=fingerprints))
    if entry.run:
        data["run"] = entry.run
    members = []
    for key, value in data.items():
        if key == "checks":
            members.append('"checks": [\n' + ",\n".join(f"  {_json(one)}" for one in value) + "\n]")
        else:
            members.append(f'"{key}": {_json(value)}')
    return ["{", *(f"      {line}" for line in ",\n".join(members).split("\n")), "    }"]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
