"""Reading a file of outcomes, from any tool, as trials. A row is one trial, or the counts of one case."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nofluke.core import limits
from nofluke.core.cells import tags_in, unescaped, warn_of_alike
from nofluke.core.data import quoted, text_of, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.results import CaseRecord, Status, TrialRecord
from nofluke.core.trace import Trace
from nofluke.files.columns import Columns, read_columns
from nofluke.files.formats import is_table
from nofluke.files.text import shown
from nofluke.files.totals import without_totals
from nofluke.traces.calls import BadTranscript
from nofluke.traces.metrics import METRICS, read_metric

_TRUTH = {
    **dict.fromkeys(["true", "1", "1.0", "yes", "y", "pass", "passed"], True),
    **dict.fromkeys(["false", "0", "0.0", "no", "n", "fail", "failed"], False),
}
_EMPTY = ("", "null", "none", "na", "n/a", "#n/a", "nan", "-")
_NOT_PASSED: dict[str, Status] = {"error": "error", "ungraded": "ungraded"}
_OUTCOME_KEYS = ("passed", "trials", "trial", "status", "score", "reason", "output")
_KNOWN = (*_OUTCOME_KEYS, "tags", "suite", "variant", "top_up", *METRICS)
_NEEDED = "each row needs a `case`, and `passed` as true or false; --columns KEY=COLUMN names other columns"
_RECORDED_FAILURE = "recorded as not passed"
_BATCH_ROWS = 25_000  # That differ from each other, and are held at once.


def read_outcomes(
    path: Path, cases: list[CaseRecord], warnings: list[str], columns: Columns | None
) -> Iterator[TrialRecord]:
    """Yield the file's trials, and append each case to `cases` when it first appears."""
    validator = _Validator(path, warnings)
    for row, times in _grouped(path, _rows(path, columns, warnings.append)):
        validator.add(row, times)
    scored = validator.finish()
    positions: dict[str, int] = {}
    for row in _rows(path, columns, lambda _: None):
        for trial, times in _trials_in(row, 1, cases, positions, scored):
            yield trial
            yield from (replace(trial, index=trial.index + more) for more in range(1, times))


def count_outcomes(
    path: Path, cases: list[CaseRecord], columns: Columns | None, count: Callable[[TrialRecord, int], None]
) -> bool:
    """Read the file once, calling `count` with a trial and the number of those like it.

    Return whether the trials' scores can be used, which only the whole file shows.
    """
    validator = _Validator(path, [])
    positions: dict[str, int] = {}
    for row, times in _grouped(path, _rows(path, columns, lambda _: None)):
        validator.add(row, times)
        for trial, alike in _trials_in(row, times, cases, positions, scored=True):
            count(trial, alike)
    return validator.finish()


def _trials_in(
    row: LocatedMap, times: int, cases: list[CaseRecord], positions: dict[str, int], scored: bool
) -> Iterator[tuple[TrialRecord, int]]:
    """Count a row into its case. Yield the first of each kind of trial in it, and how many there are."""
    if (case_id := _case_id(row)) not in positions:
        positions[case_id] = len(cases)
        cases.append(CaseRecord(id=case_id, trials=0, tags=_tags(row)))
    position = positions[case_id]
    case = cases[position]
    if (counts := _counts(row)) is None:
        case.trials += times
        yield _trial(row, position, case.trials - times, scored), times
        return
    case.trials, passed = counts
    if passed:
        yield TrialRecord(position, 0, 0, "passed", None, "", [], Trace()), passed
    if failed := case.trials - passed:
        yield TrialRecord(position, passed, 0, "failed", None, _RECORDED_FAILURE, [], Trace()), failed


def _grouped(path: Path, rows: Iterator[LocatedMap]) -> Iterator[tuple[LocatedMap, int]]:
    """Yield the first of a table's rows that are alike, and how many there are, a batch at a time."""
    first = next(rows, None)
    if first is None:
        return
    rows = chain([first], rows)
    # Outputs and times are seldom alike, and a second row of counts must be seen, to be refused.
    is_worthwhile = is_table(path) and not first.keys() & {"output", "seconds", "trials"}
    if not is_worthwhile or "case" not in first or any(isinstance(cell, dict) for cell in first.values()):
        yield from zip(rows, repeat(1))
        return
    cells_of = itemgetter("case", *(name for name in _KNOWN if name in first and name != "trial"))
    firsts: dict[Any, LocatedMap] = {}
    times: Counter[Any] = Counter()
    for row in rows:
        if (cells := cells_of(row)) not in firsts:
            if len(firsts) == _BATCH_ROWS:
                yield from zip(firsts.values(), times.values(), strict=True)
                firsts, times = {}, Counter()
            firsts[cells] = row
        times[cells] += 1
    yield from zip(firsts.values(), times.values(), strict=True)


def _rows(path: Path, columns: Columns | None, warn: Callable[[str], None]) -> Iterator[LocatedMap]:
    rows = read_columns(path, "case", _KNOWN, columns)
    for row in without_totals(path, rows, _is_unusable, warn):
        top_up = _word(row["top_up"]) if "top_up" in row else ""
        if top_up not in _TRUTH and top_up not in _EMPTY:
            raise _bad_cell(row, "top_up", "write true or false")
        # `trials: auto` gives extra trials only to cases that look bad, so they would bias the rate.
        if not _TRUTH.get(top_up):
            yield row


def _is_unusable(row: LocatedMap) -> bool:
    try:
        return not _case_id(row) or (_counts(row) is None and _word(row.get("passed")) not in _TRUTH)
    except NoflukeError:
        return True


class _Validator:
    """Checks the file as a whole, row by row."""

    def __init__(self, path: Path, warnings: list[str]) -> None:
        self._path, self._warnings = path, warnings
        self._trials: Counter[str] = Counter()
        self._counted: set[str] = set()  # The cases that have a row of counts.
        self._unused: set[str] = set()
        self._suites: set[tuple[str, str]] = set()
        self._scores, self._total = _ScoreColumn(), 0

    def add(self, row: LocatedMap, times: int = 1) -> None:
        """Check a row, which stands for `times` rows that are alike."""
        case_id, counts = _case_id(row), _counts(row)
        self._suites.add((text_of(row.get("suite")), text_of(row.get("variant"))))
        if len(self._suites) > 1:
            fix = "export each to a file of its own"
            raise NoflukeError("this file holds several suites or variants", fix, place_of(row))
        if case_id in self._counted or (counts and case_id in self._trials):
            fix = (
                "give each case one row, and each agent a file of its own; "
                "if each row is one trial, add `--columns trials=`"
            )
            raise NoflukeError(f"case {case_id!r} has a row of counts, and another row", fix, place_of(row))
        if counts:
            self._counted.add(case_id)
            self._unused |= {name for name in ("score", *METRICS) if _word(row.get(name)) not in _EMPTY}
        self._scores.add(row, is_counts=bool(counts))
        trials = counts[0] if counts else times
        self._trials[case_id] += trials
        self._total += trials
        for size, limit, what in (
            (trials if counts else 0, limits.TRIALS, "trials of one case"),
            (self._total, limits.RUN_TRIALS, "trials"),
            (len(self._trials), limits.CASES, "cases"),
        ):
            if size > limit:
                raise NoflukeError(f"this file has over {limit:,} {what}", "use fewer", place_of(row))

    def finish(self) -> bool:
        """Make the checks that need every row, and return whether the file's scores can be used."""
        if not self._trials:
            raise NoflukeError(f"{shown(self._path)} holds no outcomes", "add rows with `case` and `passed`")
        warn_of_alike(self._trials, self._warnings.append)
        if self._unused:
            names = ", ".join(sorted(self._unused))
            self._warnings.append(f"beside counts, {names} could be a mean or a sum, and was not read")
        return self._scores.are_usable(self._warnings)


class _ScoreColumn:
    """Decides whether to read the `score` column. Another tool's scores may not run from 0 to 1."""

    def __init__(self) -> None:
        self._has_valid = self._has_counts = False
        self._off_scale: LocatedMap | None = None
        self._unreadable: LocatedMap | None = None

    def add(self, row: LocatedMap, *, is_counts: bool) -> None:
        if is_counts:
            self._has_counts = True
        elif (score := _number(row.get("score"))) is None:
            # A trial that did not pass may have no score, as in a run. One that passed needs a score.
            is_wrong = _word(row.get("score")) not in _EMPTY or _TRUTH.get(_word(row.get("passed")))
            if is_wrong and (self._unreadable is None or _word(self._unreadable.get("score")) in _EMPTY):
                self._unreadable = row
        elif 0 <= score <= 1:
            self._has_valid = True
        else:
            self._off_scale = self._off_scale or row

    def are_usable(self, warnings: list[str]) -> bool:
        usable = self._has_valid and not self._off_scale and not self._has_counts
        if (row := self._off_scale or self._unreadable) is None:
            return usable
        is_empty = _word(row.get("score")) in _EMPTY
        fix = "write a number from 0 to 1, or leave the column out with `--columns score=`"
        if usable and is_empty:
            raise NoflukeError("this trial passed, but has no `score`", fix, place_of(row))
        if usable:
            raise _bad_cell(row, "score", fix)
        if not is_empty:
            score = quoted(row["score"], 40)
            warnings.append(f"{place_of(row)}: `score` is {score}, not 0 to 1, so no score was read")
        return False


def _case_id(row: LocatedMap) -> str:
    if isinstance(row.get("case"), dict | list | None) or not (case_id := text_of(row["case"]).strip()):
        problem = f"this row does not name its case; it has {quoted(', '.join(row))}"
        raise NoflukeError(problem, _NEEDED, place_of(row))
    return unescaped(case_id)


def _tags(row: LocatedMap) -> list[str]:
    tags = [] if _word(row.get("tags")) in _EMPTY else tags_in(row["tags"])
    if isinstance(tags, dict):
        raise _bad_cell(row, "tags", "write a list of names")
    return list(map(text_of, tags if isinstance(tags, list) else [tags]))


def _counts(row: LocatedMap) -> tuple[int, int] | None:
    """Return the row's numbers of trials and of passes, or None if the row is one trial."""
    if "trials" not in row or "trial" in row or "passed" not in row:
        return None
    if (word := _word(row["passed"])) in _TRUTH and word.isalpha():
        return None
    trials, passed = (_whole_number(row, name) for name in ("trials", "passed"))
    if not trials or passed > trials:
        fix = "`trials` is at least 1, and `passed` is how many of them passed"
        raise NoflukeError(f"this row has {passed:,} passes in {trials:,} trials", fix, place_of(row))
    return trials, passed


def _whole_number(row: LocatedMap, name: str) -> int:
    word = _word(row[name])
    if re.fullmatch(r"[1-9]\d{0,2}(?:[, ]\d{3}){1,5}", word):
        return int(re.sub("[, ]", "", word))
    # 1.000 may be a thousand, so a data frame's 50.0 is taken with at most two zeros.
    number = _number(word) if re.fullmatch(r"\d{1,15}(?:[.,]00?)?|\d\.\d{1,15}e\+?\d\d?", word) else None
    if number is None or not number.is_integer():
        raise _bad_cell(row, name, "write a count, as a whole number with no separators")
    return int(number)


def _bad_cell(row: LocatedMap, name: str, fix: str) -> NoflukeError:
    return NoflukeError(f"`{name}` is {quoted(row[name], 40)}", fix, place_of(row))


def _trial(row: LocatedMap, position: int, index: int, scored: bool) -> TrialRecord:
    if "passed" not in row:
        problem = f"this row has no `passed`; it has {quoted(', '.join(row))}"
        raise NoflukeError(problem, _NEEDED, place_of(row))
    passed = _TRUTH.get(_word(row["passed"]))
    if passed is None:
        raise _bad_cell(row, "passed", "write true or false; a count of passes needs a `trials` column too")
    status: Status = "passed" if passed else _NOT_PASSED.get(_word(row.get("status")), "failed")
    trace = Trace(output=to_data(row.get("output")))
    for name in set(METRICS) & row.keys():
        try:
            setattr(trace, name, read_metric(name, row[name]))
        except BadTranscript as error:
            fix = "write it with a decimal point and no unit, such as 0.25, or leave it empty"
            raise NoflukeError(str(error), fix, place_of(row)) from None
    reason = "" if passed else text_of(row.get("reason") or _RECORDED_FAILURE)
    score = _number(row.get("score")) if scored else None
    if scored and score is None and status != "ungraded":
        score = 0.0
    return TrialRecord(position, index, 0, status, score, reason, [], trace)


def _word(cell: Any) -> str:
    return "null" if cell is None else normalize("NFKC", text_of(cell)).strip().lower()


def _number(cell: Any) -> float | None:
    if isinstance(cell, bool):
        return float(cell)
    if (word := _word(cell)) in _EMPTY:
        return None
    try:
        return float(word.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None
