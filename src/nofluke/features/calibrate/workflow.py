"""Measuring a judge against labels."""

import json
from pathlib import Path

from nofluke.analysis.pairwise import position_bias
from nofluke.analysis.ratings import judgement_of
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
from nofluke.store.labels import labels_of
from nofluke.store.store import Store
from nofluke.store.trials import one_trial
from nofluke.workflows.comparisons import ratings_of
from nofluke.workflows.results import one_run


def calibrate(
    wanted: str,
    suite: str | None,
    check: str | None,
    standard: Standard,
    store: Path,
    columns: Columns | None = None,
) -> list[Calibration]:
    """One for each check that has labels. `wanted` is a file, or a run whose labels are in the store."""
    if row_format(Path(wanted)) is None:
        if suite is not None:
            fix = f"judge its answers anew first: nofluke regrade {wanted} --suite {suite}"
            raise NoflukeError("--suite goes with a file of labelled outputs, not with a run", fix)
        if columns:
            raise NoflukeError("--columns goes with a file of labels, not with a run", "leave it out")
        with Store(store) as opened:
            return _of_run(opened, one_run(opened, wanted), check, standard)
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
        fix = (
            "add it, point to it with --columns judge=NAME, or name the suite to grade `output` with --suite"
        )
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
    questions = ratings_of(store, run, cases)
    if run.judge is None or not (judged := questions.given_by("judge")):
        raise NoflukeError(
            f"run {run.id} has no judge's verdicts", "name a run that has, or a file of labels"
        )
    if check is not None and check not in judged:
        raise NoflukeError(f"run {run.id} has no judge check {check!r}", suggest(check, judged))
    labels, weights = {label[1:4]: label.passed for label in labels_of(store, run)}, label_weights(store, run)
    found = []
    for name, said in judged.items():
        examples = []
        for one in said if check in (None, name) else ():
            if (key := (cases[one.case].id, one.trial, name)) not in labels or cases[one.case].holdout:
                continue
            trial = one_trial(store, run, one.case, one.trial)
            assert trial is not None
            grade = trial.grades[one.question.position]
            examples.append(
                Example(
                    name=f"{key[0]}, trial {one.trial}",
                    human=PASS if labels[key] != one.question.negated else FAIL,
                    judge=None
                    if one.passed is None
                    else PASS
                    if one.passed != one.question.negated
                    else FAIL,
                    reason=(judgement_of(one.question, grade.judgements) or {}).get("reason", grade.reason),
                    weight=weights.get(key, 1.0),
                )
            )
        if check in (None, name):
            bias = position_bias(said)
            found.append(
                Calibration(
                    examples=examples,
                    standard=standard,
                    check=name,
                    judge=run.judge["fingerprint"],
                    judge_name=run.judge["name"],
                    models=questions.models,
                    rubrics=sorted(
                        {one.rubric for case in cases for one in case.questions if one.name == name}
                    ),
                    same_in_both_orders=bias.consistency if bias else None,
                )
            )
    if not any(one.examples for one in found):
        raise NoflukeError(f"run {run.id} has no labels yet", f"give some with `nofluke label {run.id}`")
    return found


def earlier_entries(target: Path) -> list[dict[str, object]]:
    """Also refuses a file that is not ours to replace, before any judge is paid."""
    if target.suffix.lower() != ".json":
        raise NoflukeError(f"{shown(target)} is no name for a calibration record", "end it in .json")
    try:
        return read_entries(target) if target.exists() and target.stat().st_size else []
    except NoflukeError:
        problem = f"{shown(target)} exists, and is not a calibration record"
        raise NoflukeError(problem, "choose another name, or remove it") from None


def save_record(calibrations: list[Calibration], target: Path) -> None:
    """The entries of other checks stay, so that a suite's checks can be calibrated one at a time."""
    new = [entry_of(one) for one in calibrations if one.examples]
    kept = [
        one for one in earlier_entries(target) if one.get("check") not in [None, *(e["check"] for e in new)]
    ]
    document = {"format": FORMAT, "checks": sorted([*kept, *new], key=lambda entry: str(entry["check"]))}
    with atomic_write(target) as file:
        file.write(json.dumps(document, indent=2, ensure_ascii=False) + "\n")
