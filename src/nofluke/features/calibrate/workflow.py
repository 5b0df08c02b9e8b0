"""Measuring a judge against labels."""

import json
from os import PathLike
from pathlib import Path

from nofluke.analysis.pairwise import position_bias
from nofluke.analysis.ratings import Rating, judgement_of
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.results import RunRecord
from nofluke.features.calibrate.analysis import FAIL, PASS, Calibration, Example, Standard
from nofluke.features.calibrate.label_files import label_rows, recorded_examples
from nofluke.features.calibrate.labelling import label_weights
from nofluke.features.calibrate.rejudge import judge_rows
from nofluke.features.calibrate.report import entry_of
from nofluke.files.atomic import atomic_write
from nofluke.files.columns import Columns
from nofluke.files.formats import row_format
from nofluke.files.text import shown
from nofluke.loading.calibrations import FORMAT, read_entries
from nofluke.loading.suites import Source
from nofluke.store.labels import labels_of
from nofluke.store.store import Store
from nofluke.store.trials import one_trial
from nofluke.workflows.comparisons import ratings_of
from nofluke.workflows.results import one_run


def calibrate(
    wanted: str,
    suite: Source | None,
    check: str | None,
    standard: Standard,
    store: Path,
    columns: Columns | None,
    out: Path | None,
) -> list[Calibration]:
    """Return a calibration for each judge check, and write their record to `out`.

    `wanted` is a file of labels, or a run that has some.
    """
    if out is not None:
        _earlier_entries(out)  # A bad target is refused before the judge is paid.
    if row_format(Path(wanted)) is not None:
        found = _of_file(wanted, suite, check, standard, columns)
    elif suite is not None:
        file = suite if isinstance(suite, str | PathLike) else "SUITE"
        fix = f"judge its answers anew first: nofluke regrade {wanted} --suite {file}"
        raise NoflukeError("--suite goes with a file of labelled outputs, not with a run", fix)
    elif columns:
        raise NoflukeError("--columns goes with a file of labels, not with a run", "leave it out")
    else:
        with Store(store) as opened:
            found = _of_run(opened, one_run(opened, wanted), check, standard)
    if out is not None:
        _save_record(found, out)
    return found


def _of_file(
    wanted: str, suite: Source | None, check: str | None, standard: Standard, columns: Columns | None
) -> list[Calibration]:
    warnings: list[str] = []
    rows = label_rows(Path(wanted), warnings, columns)
    doubt = None
    if "run" in rows[0] and "weight" in rows[0] and not all(row.get("weight") for row in rows):
        doubt = (
            "these rows were drawn evenly from the judge's passes and fails, and some lack their "
            f"weight; for true rates, use `nofluke label --from {wanted}`, then `--out {wanted} --count 0`"
        )
        warnings.append(doubt)
    if suite is not None:
        found = judge_rows(rows, suite, check, standard)
    elif not any("judge" in row for row in rows):
        fix = "add it, point to it with --columns judge=NAME, or name a suite to grade `output` with --suite"
        raise NoflukeError(f"{wanted} has no `judge` column", fix)
    elif check is not None:
        raise NoflukeError("--check has no use with a file of recorded verdicts", "leave it out")
    else:
        found = [Calibration(examples=list(recorded_examples(rows, warnings)), standard=standard)]
    found[0].warnings += warnings
    for calibration in found:
        calibration.doubt = doubt
    return found


def _of_run(store: Store, run: RunRecord, check: str | None, standard: Standard) -> list[Calibration]:
    cases = store.cases(run)
    ratings = ratings_of(store, run, cases)
    if run.judge is None or not (judged := ratings.given_by("judge")):
        fix = "name a run that has, or a file of labels"
        raise NoflukeError(f"run {run.id} has no judge's verdicts", fix)
    if check is not None and check not in judged:
        raise NoflukeError(f"run {run.id} has no judge check {check!r}", suggest(check, judged))
    labels, weights = {label[1:4]: label.passed for label in labels_of(store, run)}, label_weights(store, run)
    found = []
    for name in judged if check is None else [check]:
        examples = []
        for rating in judged[name]:
            case = cases[rating.case]
            if (key := (case.id, rating.trial, name)) in labels and not case.holdout:
                examples.append(_example(store, run, case.id, rating, labels[key], weights.get(key, 1.0)))
        bias = position_bias(judged[name])
        calibration = Calibration(
            examples=examples,
            standard=standard,
            check=name,
            judge=run.judge["fingerprint"],
            judge_name=run.judge["name"],
            models=ratings.models,
            rubrics=sorted({one.rubric for case in cases for one in case.questions if one.name == name}),
            same_in_both_orders=bias.consistency if bias else None,
        )
        found.append(calibration)
    if not any(one.examples for one in found):
        raise NoflukeError(f"run {run.id} has no labels yet", f"give some with `nofluke label {run.id}`")
    return found


def _example(store: Store, run: RunRecord, case: str, rating: Rating, label: bool, weight: float) -> Example:
    trial, question = one_trial(store, run, rating.case, rating.trial), rating.question
    assert trial is not None
    grade = trial.grades[question.position]
    verdicts = {question.negated: FAIL, not question.negated: PASS}  # Under `not_judge`, a yes is a fail.
    return Example(
        name=f"{case}, trial {rating.trial}",
        human=verdicts[label],
        judge=None if rating.passed is None else verdicts[rating.passed],
        reason=(judgement_of(question, grade.judgements) or {}).get("reason", grade.reason),
        weight=weight,
    )


def _earlier_entries(target: Path) -> list[dict[str, object]]:
    """Return a calibration record's entries. Refuse any other file, so that it is not overwritten."""
    if target.suffix.lower() != ".json":
        raise NoflukeError(f"{shown(target)} cannot be a calibration record", "end it in .json")
    try:
        return read_entries(target) if target.exists() and target.stat().st_size else []
    except NoflukeError:
        problem = f"{shown(target)} exists, and is not a calibration record"
        raise NoflukeError(problem, "choose another name, or remove it") from None


def _save_record(calibrations: list[Calibration], target: Path) -> None:
    """Write the record. Other checks' entries stay, so that checks can be calibrated one at a time."""
    new = [entry_of(one) for one in calibrations if one.examples]
    replaced = [None, *(entry["check"] for entry in new)]
    kept = [entry for entry in _earlier_entries(target) if entry.get("check") not in replaced]
    document = {"format": FORMAT, "checks": sorted([*kept, *new], key=lambda entry: str(entry["check"]))}
    with atomic_write(target) as file:
        file.write(json.dumps(document, indent=2, ensure_ascii=False) + "\n")
