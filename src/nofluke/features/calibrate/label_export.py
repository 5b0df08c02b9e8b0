"""Exports a run's questions to a spreadsheet, and imports the labels written in it."""

import csv
import re
from pathlib import Path
from typing import Any

from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.results import RunRecord
from nofluke.core.trace import trace_to_data
from nofluke.features.calibrate.label_files import COLUMNS, category, cell, label_rows, yes_or_no
from nofluke.features.calibrate.labelling import (
    Item,
    LabelKey,
    Labelling,
    LabelRequest,
    label_weights,
    runs_to_label,
)
from nofluke.files.atomic import atomic_write
from nofluke.files.columns import Columns
from nofluke.files.rows import read_rows
from nofluke.files.text import shown
from nofluke.reports.text import spreadsheet_cell
from nofluke.store.store import Store
from nofluke.workflows.results import one_run


def export_questions(labellings: list[Labelling], items: list[Item], target: Path) -> None:
    if target.suffix.lower() != ".csv":
        raise NoflukeError(f"cannot write labels to {shown(target)}", "end its name in .csv")
    _refuse_to_lose_labels(labellings, target)
    weights = {one.run.id: label_weights(one.store, one.run) for one in labellings}
    rows = [_row(one.run, one.question(key), weights[one.run.id].get(key, 1)) for one, key in items]
    optional = [name for name in ("conversation", "context") if any(row[name] is not None for row in rows)]
    columns = [*COLUMNS, *optional, "human", "weight"]
    with atomic_write(target) as file:
        file.write("\ufeff")  # Or Excel would not read it as UTF-8.
        table = csv.writer(file)
        table.writerow(columns)
        for row in rows:
            table.writerow(["" if row[name] is None else spreadsheet_cell(row[name]) for name in columns])


def _row(run: RunRecord, question: LabelRequest, weight: float) -> dict[str, Any]:
    return vars(question) | {
        "run": run.id,
        "conversation": question.conversation.text or None,
        "tool_calls": trace_to_data(question.trace).get("tool_calls"),
        "human": {True: "yes", False: "no", None: None}[question.answer],
        # The weights follow from the judge's verdicts, so only rows that are already labelled show one.
        "weight": None if question.answer is None else f"{weight:.6g}",
    }


def _refuse_to_lose_labels(labellings: list[Labelling], target: Path) -> None:
    by_run = {one.run.id: one for one in labellings}
    try:
        rows = list(read_rows(target, ["human"], COLUMNS)) if target.is_file() else []
        kept = all(
            _run_id(row) in by_run and by_run[_run_id(row)].question(_key(row)).answer == yes_or_no(row)
            for row in rows
            if category(row["human"])
        )
    except NoflukeError:
        kept = False
    if not kept:
        fix = f"read them in first with `nofluke label --from {shown(target)}`, or choose another name"
        raise NoflukeError(f"{shown(target)} exists, and may hold labels that this run lacks", fix)


def import_labels(
    store: Store, path: Path, wanted: str | None, warnings: list[str], columns: Columns
) -> list[tuple[RunRecord, int]]:
    """Store each row's label on the run that it names, or on `wanted`. If any row is bad, store none."""
    runs: dict[str, tuple[Labelling, dict[LabelKey, bool]]] = {}
    for row in label_rows(path, warnings, columns):
        with placed(place_of(row)):
            run_id = _run_id(row) or wanted or "latest"
            if run_id not in runs:
                runs[run_id] = _labelling(store, run_id, wanted), {}
            labelling, answers = runs[run_id]
            labelling.find(key := _key(row))
            if answers.setdefault(key, yes_or_no(row)) != yes_or_no(row):
                raise NoflukeError("an earlier row gives this trial the other label", "keep one of them")
    for labelling, answers in runs.values():
        labelling.save(answers)
    return [(labelling.run, len(answers)) for labelling, answers in runs.values()]


def _labelling(store: Store, run_id: str, wanted: str | None) -> Labelling:
    """Return the labelling of the run that a row names, or of the wanted run that has the same answers."""
    run = one_run(store, run_id)
    for target in runs_to_label(store, wanted) if wanted else [run]:
        if (run.regraded_from or run.id) == (target.regraded_from or target.id):
            return Labelling(store, target)
    problem = f"this label is for run {run.id}, whose answers are not those of {wanted}"
    raise NoflukeError(problem, "leave out the run")


def _run_id(row: LocatedMap) -> str:
    return cell(row, "run").strip()


def _key(row: LocatedMap) -> LabelKey:
    index = category(row.get("trial")) or ""
    if not (re.fullmatch("[0-9]{1,8}", index) and cell(row, "case") and cell(row, "check")):
        fix = "keep the columns `case`, `trial` and `check` as `nofluke label --out` wrote them"
        found = ", ".join(f"{column} {cell(row, column)[:40]!r}" for column in ("case", "trial", "check"))
        raise NoflukeError(f"this row names no trial: it has {found}", fix)
    return cell(row, "case").strip(), int(index), cell(row, "check").strip()
