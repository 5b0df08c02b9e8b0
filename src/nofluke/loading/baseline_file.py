"""Reads, validates and writes a baseline file, which is laid out so that diffs are small and branches merge.

Entries are sorted by id, an unchanged entry keeps its text, and the header holds no measurement.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from nofluke.analysis.baseline_entries import patterns_fit, stats_from_data, stats_to_data
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, masked
from nofluke.core.config import Amount, Config, Count, Name, field_names, validated
from nofluke.core.data import to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.fingerprints import combined_fingerprint, without_former
from nofluke.files.atomic import atomic_write
from nofluke.files.json import read_json
from nofluke.files.text import read_lines, read_text, shown

FORMAT = 2
_RESTORE = "restore it from version control, or remove it and run `nofluke accept`"
_REMEASURE = "run `nofluke accept`, which measures that case again"
_CONFLICT = re.compile(r"^(?:<{7}|>{7}|={7}$)", re.M)
_MOST_TRIALS = 10**6
_Metric = Annotated[Amount, Field(le=1e30)]  # A larger one would overflow the statistics.
_PUNCTUATION = re.compile(r"[\s,:]*")


@dataclass(kw_only=True)
class _SpreadSchema(Config):
    mean: _Metric
    sd: _Metric
    known: Annotated[Count, Field(le=_MOST_TRIALS)] = 0


@dataclass(kw_only=True)
class _CheckSchema(Config):
    fingerprint: str
    name: str = ""
    weight: Amount = 1.0
    mean: _Metric | None = None
    sd: _Metric = 0.0


@dataclass(kw_only=True)
class _EntrySchema(Config):
    """An entry as the file holds it. The field names of these three schemas are the stored keys."""

    id: Name
    passed: Count
    trials: Count
    error: Count = 0
    ungraded: Count = 0
    holdout: bool = False
    graded: bool = False
    score: _SpreadSchema | None = None
    cost: _SpreadSchema | None = None
    tokens: _SpreadSchema | None = None
    seconds: _SpreadSchema | None = None
    checks: list[_CheckSchema] = field(default_factory=list)
    patterns: dict[str, Count] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)
    failure: dict[str, Any] | None = None
    judge: dict[str, Any] | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
    run: str | None = None


@dataclass
class BaselineEntry:
    """One case of a baseline file."""

    stats: CaseStats
    run: str | None  # The id of the run that measured it.
    text: str | None = None  # Its text in the file, so that an unchanged entry is written back unchanged.

    def results(self) -> dict[str, Any]:
        """Return what a `when` can read of this case."""
        outcomes, score = self.stats.outcomes, self.stats.samples.get("score")
        rate = outcomes.passed / max(1, outcomes.total - outcomes.ungraded)
        return {"score": score.mean if score else rate, "pass_rate": rate, "passed": rate == 1}


@dataclass
class BaselineFile:
    """A baseline file as it was read, or an empty one that has yet to be written."""

    path: Path
    suite: str | None = None
    entries: dict[str, BaselineEntry] = field(default_factory=dict)
    format: int = FORMAT
    text: str = ""  # The whole file, with its original line ends.
    damaged: list[NoflukeError] = field(default_factory=list)  # One for each entry that could not be read.

    @property
    def snapshot(self) -> RunSnapshot:
        cases = {key: entry.stats for key, entry in self.entries.items()}
        runs = Counter(entry.run for entry in self.entries.values())
        judge = next((case.judge for case in cases.values() if case.judge), None)
        run = runs.most_common(1)[0][0] if runs else None
        return RunSnapshot(shown(self.path), cases, suite=self.suite, run=run, judge=judge)


def key_of(stats: CaseStats) -> str:
    """Return the id that a case has in the file, where a held-out one is masked."""
    return masked(stats.id) if stats.holdout else stats.id


def read_baseline(path: Path) -> RunSnapshot:
    """Read a baseline to compare with. It must have cases, and no damaged entry."""
    file = read_baseline_file(path)
    with placed(shown(path)):
        if file.damaged:
            raise file.damaged[0]
        if not file.entries:
            raise NoflukeError("this baseline lists no cases", "run `nofluke accept`")
    return file.snapshot


def read_baseline_file(path: Path) -> BaselineFile:
    """Read a file of either format. A damaged entry is left out, and noted in `damaged`."""
    with placed(shown(path)):
        document = _document(path)
        text = "".join(read_lines(path))
    file = BaselineFile(path, str(document.get("suite")), format=document["format"], text=text)
    # Format 1 has one run and one judge for all its cases.
    shared = {"run": str(document["baseline"]), "judge": document.get("judge")} if file.format == 1 else {}
    seen = set()
    for written, entry_text in zip(document["cases"], _texts_of_cases(text), strict=True):
        try:
            entry = _entry(to_data(shared | written if isinstance(written, dict) else written))
            if (case_id := entry.stats.id) in seen:
                file.entries.pop(case_id, None)
                raise NoflukeError(f"case {case_id!r} is listed twice", _REMEASURE)
        except NoflukeError as error:
            file.damaged.append(error)
            continue
        entry.text = entry_text if file.format == FORMAT else None
        file.entries[case_id] = entry
        seen.add(case_id)
    return file


def _document(path: Path) -> dict[str, Any]:
    """Return a baseline file's JSON, once its header has been checked."""
    try:
        document = read_json(path)
    except NoflukeError as error:
        if not path.is_file():
            raise
        if marker := _CONFLICT.search(text := read_text(path)):
            checkout = f"git checkout --ours {shown(path)}"
            fix = f"take either version, as with `{checkout}`, and run `nofluke accept`"
            line = text.count("\n", 0, marker.start()) + 1
            raise NoflukeError("it holds a merge conflict", fix, f"{shown(path)}:{line}") from None
        error.fix = _RESTORE
        raise
    if not isinstance(document, dict) or "baseline" not in document or isinstance(document.get("cases"), int):
        fix = "make one with `nofluke accept`, under another name; a summary from --out or --json is not one"
        raise NoflukeError("this is not a baseline file", fix)
    if document.get("format") not in (1, FORMAT):
        problem = f"this baseline has format {document.get('format')!r}, not {FORMAT}"
        raise NoflukeError(problem, "upgrade nofluke")
    if not isinstance(document.get("cases"), list):
        raise NoflukeError("this baseline lists no cases", _RESTORE)
    return document


def _texts_of_cases(text: str) -> Iterator[str]:
    """Yield the text of each item of `cases`. `text` is known to be a JSON object in which that is a list."""
    decode = json.JSONDecoder().raw_decode

    def skip(position: int) -> int:
        return _PUNCTUATION.match(text, position).end()  # type: ignore[union-attr]

    key, position = decode(text, skip(text.index("{") + 1))
    while key != "cases":
        key, position = decode(text, skip(decode(text, skip(position))[1]))
    position = skip(position) + 1
    while text[start := skip(position)] != "]":
        position = decode(text, start)[1]
        yield text[start:position]


def _entry(written: Any) -> BaselineEntry:
    if not isinstance(written, dict):
        raise NoflukeError("a case of this baseline is damaged: it is not a JSON object", _REMEASURE)
    written = _known_keys(written, _EntrySchema)
    if isinstance(written.get("checks"), list):
        written["checks"] = [_known_keys(check, _CheckSchema) for check in written["checks"]]
    try:
        case = validated(_EntrySchema, written)
    except NoflukeError as error:
        raise NoflukeError(f"a case of this baseline is damaged: {error.problem}", _REMEASURE) from None
    if case.judge is not None and not isinstance(case.judge.get("models"), list):
        raise NoflukeError(f"the `judge` of case {case.id!r} is damaged", _REMEASURE)
    if case.checks:
        combined = combined_fingerprint(check.fingerprint for check in case.checks)
        case.fingerprints.setdefault("checks", combined)
    fits = case.passed + case.error + case.ungraded <= case.trials and 0 < case.trials <= _MOST_TRIALS
    if fits and all(len(pattern) == len(case.checks) for pattern in case.patterns):
        stats = stats_from_data(to_data(case))
        if patterns_fit(stats.patterns, len(stats.checks), stats.outcomes):
            return BaselineEntry(stats, case.run)
    raise NoflukeError(f"the counts of case {case.id!r} do not add up", _REMEASURE)


def _known_keys(written: Any, cls: type) -> Any:
    """Drop the keys that `cls` lacks, since a later release may add some."""
    if not isinstance(written, dict):
        return written
    return {key: value for key, value in written.items() if key in field_names(cls)}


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
