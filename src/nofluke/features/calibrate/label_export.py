"""Exports a run's questions to a spreadsheet, and imports the labels written in it."""

import csv
import re
from pathlib import Path

from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.results import RunRecord
from nofluke.core.trace import trace_to_data
from nofluke.features.calibrate.label_files import COLUMNS, category, cell, label_rows, yes_or_no
from nofluke.features.calibrate.labelling import LabelKey, Labelling, label_weights
from nofluke.files.atomic import atomic_write
from nofluke.files.columns import Columns
from nofluke.files.rows import read_rows
from nofluke.files.text import shown
from nofluke.reports.text import spreadsheet_cell
from nofluke.store.store import Store


def export_questions(labelling: Labelling, keys: list[LabelKey], target: Path) -> None:
    if target.suffix.lower() != ".csv":
        raise NoflukeError(f"cannot write labels to {shown(target)}", "end its name in .csv")
    _refuse_to_lose_labels(labelling, target)
    # The weights follow from the judge's verdicts, so only rows that are already labelled show one.
    weights = label_weights(labelling.store, labelling.run)
    questions = [labelling.question(key) for key in keys]
    has_context = any(question.context is not None for question in questions)
    columns = [*COLUMNS, "context"] if has_context else COLUMNS
    with atomic_write(target) as file:
        file.write("\ufeff")  # Or Excel would not read it as UTF-8.
        table = csv.writer(file)
        table.writerow([*columns, "human", "weight"])
        for key, question in zip(keys, questions, strict=True):
            calls = trace_to_data(question.trace).get("tool_calls")
            row = {**vars(question), "run": labelling.run.id, "tool_calls": calls}
            answer = {True: "yes", False: "no", None: ""}[question.answer]
            weight = f"{weights.get(key, 1):.6g}" if answer else ""
            cells = ["" if row[column] is None else spreadsheet_cell(row[column]) for column in columns]
            table.writerow([*cells, answer, weight])


def _refuse_to_lose_labels(labelling: Labelling, target: Path) -> None:
    try:
        rows = list(read_rows(target, ["human"], COLUMNS)) if target.is_file() else []
        kept = all(
            _run_id(row) == labelling.run.id and labelling.question(_key(row)).answer == yes_or_no(row)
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
    run = store.find_run(run_id)
    target = store.find_run(wanted) if wanted else run
    if (run.regraded_from or run.id) != (target.regraded_from or target.id):
        problem = f"this label is for run {run.id}, whose answers are not those of {wanted}"
        raise NoflukeError(problem, "leave out the run")
    return Labelling(store, target)


def _run_id(row: LocatedMap) -> str:
    return cell(row, "run").strip()


def _key(row: LocatedMap) -> LabelKey:
    index = category(row.get("trial")) or ""
    if not (re.fullmatch("[0-9]{1,8}", index) and cell(row, "case") and cell(row, "check")):
        fix = "keep the columns `case`, `trial` and `check` as `nofluke label --out` wrote them"
        found = ", ".join(f"{column} {cell(row, column)[:40]!r}" for column in ("case", "trial", "check"))
        raise NoflukeError(f"this row names no trial: it has {found}", fix)
    return cell(row, "case").strip(), int(index), cell(row, "check").strip()
