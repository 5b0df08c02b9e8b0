"""Reads files of people's labels, which may also have a judge's verdicts."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nofluke.core.cells import unescaped
from nofluke.core.data import quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.located import LocatedMap, place_of
from nofluke.features.calibrate.analysis import FAIL, PASS, Example
from nofluke.files.columns import Columns, read_columns
from nofluke.files.text import shown
from nofluke.files.totals import without_totals

COLUMNS = ("run", "case", "trial", "check", "question", "input", "expected", "tool_calls", "output", "other")

_KNOWN = (*COLUMNS, "conversation", "context", "id", "judge", "judge_swapped", "reason", "weight")
_PASSES = "pass passed passes p true t yes y 1 ok good correct accept accepted \u2713 \u2714 \u2705"
_FAILS = "fail failed fails f false no n 0 bad incorrect wrong reject rejected \u2717 \u2718 \u274c"
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_TRUTH = {**dict.fromkeys(_PASSES.split(), PASS), **dict.fromkeys(_FAILS.split(), FAIL)}


def label_rows(path: Path, warnings: list[str], columns: Columns | None) -> list[LocatedMap]:
    """Return the rows that have a label."""
    every_row = read_columns(path, "human", _KNOWN, columns)
    rows = list(without_totals(path, every_row, _has_no_label, warnings.append))
    if not any("human" in row for row in rows):
        fix = "put each label under `human`, or name their column with --columns human=NAME"
        raise NoflukeError(f"{shown(path)} has no `human` column, or no rows", fix)
    labelled = [row for row in rows if category(row.get("human"))]
    if not labelled:
        fix = "write yes or no in the `human` column"
        raise NoflukeError(f"no row of {shown(path)} has a label yet", fix)
    if blank := len(rows) - len(labelled):
        share = f"{blank:,} of the {len(rows):,} rows"
        warnings.append(f"{share} of {shown(path)} have no label, and were left out")
    _refuse_doubtful_weights(labelled)
    return labelled


def _refuse_doubtful_weights(rows: list[LocatedMap]) -> None:
    """Refuse a weight such as 1,250 unless others have decimal commas, and 1.250 if they have."""
    weights = [cell(row, "weight").strip() for row in rows]
    has_commas = any("," in weight and not _MAYBE_THOUSANDS.fullmatch(weight) for weight in weights)
    for row, weight in zip(rows, weights, strict=True):
        if _MAYBE_THOUSANDS.fullmatch(weight) and ("." in weight) == has_commas:
            fix = "write weights with a decimal point and no separators"
            raise NoflukeError(f"`weight` is {weight!r}, which could be over a thousand", fix, place_of(row))


def _has_no_label(row: LocatedMap) -> bool:
    """Tell whether `human` is empty, or a number that is not on a scale of 0 to 10."""
    return not re.fullmatch(r"\d|10|\D+", category(row.get("human")) or "")


def category(cell: Any) -> str | None:
    """Return a label in lower case, with single spaces and with a spreadsheet's 1.0 as 1, or None."""
    typed = unicodedata.normalize("NFKC", "" if cell is None else text_of(cell))
    text = " ".join(typed.replace("\ufe0f", "").casefold().split())
    whole, point, fraction = text.replace(",", ".").partition(".")
    return (whole if point and whole.isdigit() and not fraction.strip("0") else text.rstrip(".")) or None


def yes_or_no(row: LocatedMap) -> bool:
    if (verdict := _TRUTH.get(category(row["human"]) or "")) is None:
        raise NoflukeError(f"`human` is {quoted(row['human'], 40)}", "write yes or no", place_of(row))
    return verdict == PASS


def cell(row: LocatedMap, column: str) -> str:
    return "" if row.get(column) is None else unescaped(text_of(row[column]))


def weight_of(row: LocatedMap) -> float:
    try:
        weight = float(cell(row, "weight").strip().replace(",", ".") or 1)
    except ValueError:
        weight = math.nan
    if not 0 < weight < 1e12:
        fix = "give the number of outputs that this label stands for, such as 1250 or 1.25, or leave it empty"
        raise NoflukeError(f"`weight` is {quoted(row['weight'], 40)}", fix, place_of(row))
    return weight


def name_of(row: LocatedMap) -> str:
    case = cell(row, "case").strip() or cell(row, "id").strip()
    trial = f", trial {cell(row, 'trial')}" if cell(row, "trial") else ""
    return case + trial if case else str(place_of(row))


def recorded_examples(rows: list[LocatedMap], warnings: list[str]) -> Iterator[Example]:
    """Yield an example for each row of a file that has the judge's verdicts too."""
    human = {category(row["human"]) or "" for row in rows}
    # 0 and 1 are fail and pass only if there is no 2 beside them.
    numbered = any(label.isdigit() and label not in _TRUTH for label in human)
    spellings = {} if numbered or {_TRUTH.get(label) for label in human} == {None} else _TRUTH
    if spellings and (odd := sorted(human - spellings.keys())):
        warnings.append(f"the label {odd[0]!r} is neither pass nor fail, and counts as a class of its own")

    def verdict(row: LocatedMap, column: str) -> str | None:
        said = category(row.get(column))
        return spellings.get(said or "", said)

    known = {spellings.get(label, label) for label in human} | set(spellings.values())
    if not any(verdict(row, "judge") in known for row in rows):
        judged, labelled = quoted(rows[0].get("judge"), 40), quoted(rows[0]["human"], 40)
        problem = f"`judge` is {judged} where `human` is {labelled}"
        raise NoflukeError(problem, "give both columns the same kind of verdict", place_of(rows[0]))
    for row in rows:
        yield Example(
            name=name_of(row),
            human=str(verdict(row, "human")),
            judge=verdict(row, "judge"),
            reason=cell(row, "reason"),
            weight=weight_of(row),
            swapped=verdict(row, "judge_swapped"),
        )
