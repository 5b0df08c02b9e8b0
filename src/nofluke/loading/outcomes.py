"""A file of outcomes, from any tool, to trials."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nofluke.core.data import quoted, structured, text_of, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.results import CaseRecord, Status, TrialRecord
from nofluke.core.trace import Trace
from nofluke.files.columns import Columns, read_columns
from nofluke.files.rows import TABLES
from nofluke.files.text import format_of, shown
from nofluke.traces.calls import BadTranscript
from nofluke.traces.reported import FIGURES, read_figure

_TRUTH = {
    **dict.fromkeys(["true", "1", "1.0", "yes", "y", "pass", "passed"], True),
    **dict.fromkeys(["false", "0", "0.0", "no", "n", "fail", "failed"], False),
}
_NOT_PASSED: dict[str, Status] = {"error": "error", "ungraded": "ungraded"}
_KNOWN = ("passed", "status", "score", "reason", "output", "tags", "suite", "variant", "top_up", *FIGURES)


def read_outcomes(
    path: Path, cases: list[CaseRecord], warnings: list[str], columns: Columns | None
) -> Iterator[TrialRecord]:
    """Each row as a trial. `cases` grows as they are met."""
    positions: dict[str, int] = {}
    suites = set()
    scored = _has_scores(path, columns)
    for row in read_columns(path, "case", _KNOWN, columns):
        try:
            case_id = _case_id(row)
            if _TRUTH.get(_word(row.get("top_up"))):
                continue  # `trials: auto` gave it to a case that looked bad, so it would bias the rate.
            suites.add(text_of([row.get("suite"), row.get("variant")]))
            if case_id not in positions:
                positions[case_id] = len(cases)
                tags = structured(row.get("tags"))
                cases.append(
                    CaseRecord(
                        id=case_id, trials=0, tags=list(map(text_of, tags)) if isinstance(tags, list) else []
                    )
                )
            case = cases[positions[case_id]]
            case.trials += 1
            yield _trial(row, positions[case_id], case.trials - 1, scored)
        except BadTranscript as error:
            raise NoflukeError(
                str(error), "each row needs a `case`, and `passed` as true or false", place_of(row)
            ) from None
        if len(suites) > 1:
            raise NoflukeError(
                "this file holds several suites or variants",
                "export each to a file of its own",
                place_of(row),
            )
    if not cases:
        raise NoflukeError(f"{shown(path)} holds no outcomes", "add rows with `case` and `passed`")


def _case_id(row: LocatedMap) -> str:
    if isinstance(row.get("case"), dict | list | None) or not (case_id := text_of(row["case"]).strip()):
        raise BadTranscript("this row does not name its case")
    # Our CSV export puts an apostrophe before what a spreadsheet would take for a formula.
    return case_id[1:] if case_id.startswith(("'=", "'+", "'-", "'@")) else case_id


def _trial(row: LocatedMap, position: int, index: int, scored: bool) -> TrialRecord:
    if "passed" not in row:
        raise BadTranscript(f"this row has no `passed`; it has {quoted(', '.join(row))}")
    passed = _TRUTH.get(_word(row["passed"]))
    if passed is None:
        raise BadTranscript(f"`passed` is {quoted(row['passed'], 40)}")
    status: Status = "passed" if passed else _NOT_PASSED.get(_word(row.get("status")), "failed")
    trace = Trace(output=to_data(row.get("output")))
    for name in FIGURES.keys() & row.keys():
        try:
            setattr(trace, name, read_figure(name, row[name]))
        except BadTranscript as error:
            fix = "write it with a decimal point and no unit, such as 0.25, or leave it empty"
            raise NoflukeError(str(error), fix, place_of(row)) from None
    reason = "" if passed else text_of(row.get("reason") or "recorded as not passed")
    score = _number(row.get("score")) if scored else None
    if scored and score is None and status != "ungraded":
        score = float(passed)
    return TrialRecord(position, index, 0, status, score, reason, [], trace)


def _word(cell: Any) -> str:
    return text_of(cell).strip().lower()


def _has_scores(path: Path, columns: Columns | None) -> bool:
    """Another tool's `score` may be on any scale, so the column is taken only if all of it is in 0..1.

    Without one the scores are unknown: full marks for each pass would make any graded run look worse.
    """
    scored = False
    for row in read_columns(path, "case", _KNOWN, columns):
        if (score := _number(row.get("score"))) is not None:
            if not 0 <= score <= 1:
                return False
            scored = True
        elif "score" not in row and format_of(path) in TABLES:
            break
    return scored


def _number(written: Any) -> float | None:
    try:
        number = float(written.replace(",", ".") if isinstance(written, str) else written)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number
