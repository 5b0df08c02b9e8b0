"""Saves and finds the trials behind a baseline's entries, for `accept` to grade again and for replay.

They are in a folder beside the baseline, or else in the local store. The folder has a gzipped JSON Lines file
for each case. Its first line names the run, so a file that does not belong to the case's present entry is
recognised as stale, and treated as missing.
"""

import gzip
import io
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nofluke.analysis.snapshots import masked
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import CASE_CONTENT, only, same_content
from nofluke.core.results import STATUSES, CaseRecord, ReplayTotals, RunRecord, StoredCalls, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redact, redacted_json
from nofluke.core.trace import trace_from_data, trace_to_data
from nofluke.files.text import read_lines, shown
from nofluke.loading.baseline_file import BaselineEntry
from nofluke.runner.trials import origin_of
from nofluke.store.call_logs import compressed, log_to_data, unpacked
from nofluke.store.calls import calls_of
from nofluke.store.store import Store
from nofluke.store.trials import trials_of_case

_FORMAT = 1
_TRACE_FILE = re.compile(r"[a-z0-9-]*[0-9a-f]{10}\.jsonl\.gz")


@dataclass
class SavedTrials:
    """The trials that one entry counts, in order."""

    run: str
    content: dict[str, str]  # The fingerprints of the case, apart from its checks.
    checks: list[str]  # The fingerprint of the check behind each of a trial's grades.
    origin: list[str]  # With `fixed`, this gives each trial the seed and the variation that it had.
    fixed: int | None
    trials: list[TrialRecord]

    def belong_to(self, entry: BaselineEntry) -> bool:
        is_whole = [trial.index for trial in self.trials] == list(range(entry.stats.outcomes.total))
        return is_whole and self.run == entry.run and same_content(self.content, entry.stats.fingerprints)


def folder_of(baseline: Path) -> Path:
    return baseline.with_suffix(".traces")


def file_of(baseline: Path, case_id: str) -> Path:
    """Return a case's trace file. Its name is safe on any file system, and the hash keeps it unique."""
    words = re.findall(r"[a-z0-9]+", normalize("NFKD", redact(case_id)[:200]).lower())
    name = "-".join(filter(None, ["-".join(words)[:40].strip("-"), digest(case_id)[:10]]))
    return folder_of(baseline) / f"{name}.jsonl.gz"


class TraceFinder:
    """Finds an entry's trials beside the baseline, or else in the store."""

    def __init__(self, baseline: Path | None, store: Store | None) -> None:
        self._baseline, self._store = baseline, store
        self._cases = cache(self._index_cases)

    def find(self, entry: BaselineEntry, filed_as: str | None = None) -> SavedTrials | None:
        """Return an entry's trials, if they were kept. `filed_as` is the case's id before a rename."""
        return self.in_file(entry, filed_as or entry.stats.id) or self._in_store(entry)

    def in_file(self, entry: BaselineEntry, case_id: str) -> SavedTrials | None:
        if entry.stats.holdout or self._baseline is None:
            return None
        saved = _read(file_of(self._baseline, case_id))
        return saved if saved and saved.belong_to(entry) else None

    def _in_store(self, entry: BaselineEntry) -> SavedTrials | None:
        if self._store is None or (run := self._runs.get(entry.run or "")) is None:
            return None
        fingerprints, index = entry.stats.fingerprints, self._cases(run.id)
        for key in ("id", entry.stats.id), ("input", fingerprints.get("input")):  # It may have been renamed.
            alike = [one for one in index.get(key, ()) if same_content(one[1].fingerprints, fingerprints)]
            if alike:
                break
        if len(alike) != 1:
            return None
        position, case = alike[0]
        trials = list(islice(trials_of_case(self._store, run, position), case.fixed))
        for trial in trials:
            trial.calls = calls_of(self._store, run, position, trial.index)
        content, origin = only(case.fingerprints, CASE_CONTENT), origin_of(run, case)
        saved = SavedTrials(run.id, content, case.check_fingerprints, origin, case.fixed, trials)
        return saved if saved.belong_to(entry) else None

    @cached_property
    def _runs(self) -> dict[str, RunRecord]:
        return {run.id: run for run in self._store.runs()} if self._store else {}

    def _index_cases(self, run_id: str) -> dict[tuple[str, str | None], list[tuple[int, CaseRecord]]]:
        """Return a run's cases with their positions, by ("id", ID) and by ("input", FINGERPRINT)."""
        assert self._store is not None
        index: dict[tuple[str, str | None], list[tuple[int, CaseRecord]]] = {}
        for position, case in enumerate(self._store.cases(self._runs[run_id])):
            index["id", case.id] = index["id", masked(case.id)] = [(position, case)]
            if "input" in case.fingerprints:
                index.setdefault(("input", case.fingerprints["input"]), []).append((position, case))
        return index


def keep_traces(
    baseline: Path, entries: Iterable[BaselineEntry], store: Store | None, renamed: Mapping[str, str]
) -> tuple[int, list[str]]:
    """Make the folder hold the traces of these entries, and no others.

    Return how many files were written or removed, and the ids of the cases whose traces were not found.
    """
    finder, folder = TraceFinder(baseline, store), folder_of(baseline)
    current: set[Path] = set()
    fresh: dict[Path, bytes] = {}  # All are read before any is written, as two cases may have swapped ids.
    missing = []
    for entry in (entry for entry in entries if not entry.stats.holdout):
        case_id = entry.stats.id
        if case_id not in renamed and finder.in_file(entry, case_id):
            current.add(file_of(baseline, case_id))
        elif saved := finder.find(entry, renamed.get(case_id)):
            fresh[file_of(baseline, case_id)] = _packed(saved)
        else:
            missing.append(case_id)
    try:
        folder.mkdir(exist_ok=True)
        ours = {path for path in folder.iterdir() if _TRACE_FILE.fullmatch(path.name)}
        for path in ours - current:
            path.unlink()
        for path, content in fresh.items():
            path.write_bytes(content)
    except OSError as error:
        problem = f"the baseline was saved, but its traces cannot be written to {shown(folder)}"
        fix = "fix that, and run `nofluke accept` again"
        raise NoflukeError(f"{problem}: {error.strerror}", fix) from None
    return len((ours - current) | fresh.keys()), missing


def _packed(saved: SavedTrials) -> bytes:
    """Return a trace file's bytes, which are always the same for the same trials."""
    head = {"format": _FORMAT, "run": saved.run, "question": saved.content, "checks": saved.checks}
    head |= {"origin": saved.origin, "fixed": saved.fixed}
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as file:
        file.write(json.dumps(head).encode() + b"\n")
        for trial in saved.trials:
            row = {
                "index": trial.index,
                "wording": trial.variation,
                "status": trial.status,
                "score": trial.score,
                "reason": trial.reason,
                "grades": [grade if grade.detail else grade[:5] for grade in trial.grades],
                "trace": trace_to_data(trial.trace),
            }
            # Redacted again, since more secrets may be known by now.
            line = redacted_json(row)
            if log := trial.calls and unpacked(trial.calls.log):  # It has its own rules for secrets.
                line = json.dumps(json.loads(line) | {"calls": log_to_data(log)}, separators=(",", ":"))
            file.write(line.encode() + b"\n")
    return packed.getvalue()


def _read(path: Path) -> SavedTrials | None:
    """Read a trace file. Return None if it is missing, damaged or of another format."""
    if not path.is_file():
        return None
    with suppress(NoflukeError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        head, *rows = map(json.loads, read_lines(path))
        trials = [_trial_from(row) for row in rows]
        if head["format"] == _FORMAT and all(trial.status in STATUSES for trial in trials):
            return SavedTrials(
                head["run"], head["question"], head["checks"], head["origin"], head["fixed"], trials
            )
    return None


def _trial_from(row: dict[str, Any]) -> TrialRecord:
    grades, trace = [CheckResult(*grade) for grade in row["grades"]], trace_from_data(row["trace"])
    calls = StoredCalls(ReplayTotals(), compressed(row["calls"])) if "calls" in row else None
    return TrialRecord(
        0, row["index"], row["wording"], row["status"], row["score"], row["reason"], grades, trace, calls
    )
