"""A run's trials as a pandas DataFrame, with a row for each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import pandas as pd

from nofluke.core.results import STATUSES, CaseRecord, RunRecord
from nofluke.reports.objects import FinishedTrial, RunReader, StoredTrials

# The user's own values stay as they are: a guessed type would turn the id 7 into 7.0 beside a missing one.
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(["run", "suite", "variant", "case"], "string"),
    "trial": "int64",
    "status": pd.CategoricalDtype(list(STATUSES)),
    "passed": "boolean",
    "score": "float64",
    "reason": "string",
    **dict.fromkeys(["input", "expected", "output", "meta", "tags"], object),
    **dict.fromkeys(["seconds", "cost"], "float64"),
    **dict.fromkeys(["tokens", "input_tokens", "output_tokens"], "Int64"),
    "top_up": "bool",
    "quarantine": "string",
}
_CheckKey = tuple[str, int]  # A check's name, and how many checks of that name come before it in its case.


def trials_frame(readers: Sequence[RunReader]) -> pd.DataFrame:
    cells: dict[str, list[Any]] = {name: [] for name in _DTYPES}
    cases = [tally.case for reader in readers for tally in reader.summary.visible]
    keys = dict.fromkeys(key for case in cases for key in _check_keys(case.checks))
    passes: dict[_CheckKey, list[bool | None]] = {key: [] for key in keys}
    values: dict[_CheckKey, list[float | None]] = {key: [] for key in keys}
    for reader in readers:
        by_id = {tally.case.id: tally.case for tally in reader.summary.visible}
        for trial in StoredTrials([reader]):
            for name, cell in _row(reader.summary.run, by_id[trial.case], trial).items():
                cells[name].append(cell)
            grades = dict(zip(_check_keys(one.check for one in trial.checks), trial.checks, strict=True))
            for key in keys:
                passed, value = (grades[key].passed, grades[key].value) if key in grades else (None, None)
                passes[key].append(passed)
                values[key].append(None if passed is None else value)
    columns = {name: pd.Series(cells[name], dtype=dtype) for name, dtype in _DTYPES.items()}
    for meta_key in dict.fromkeys(key for meta in cells["meta"] for key in meta):
        column = pd.Series([meta.get(meta_key) for meta in cells["meta"]], dtype=object)
        columns[f"meta.{meta_key}"] = _typed(column)
    for key, name in _column_names(keys, set(columns)).items():
        columns[name] = pd.Series(passes[key], dtype="boolean")
        columns[f"{name}.value"] = pd.Series(values[key], dtype="float64")
    return pd.DataFrame(columns)


def _row(run: RunRecord, case: CaseRecord, trial: FinishedTrial) -> dict[str, Any]:
    trace = trial.trace
    return {
        "run": run.id,
        "suite": run.suite,
        "variant": run.variant,
        "case": case.id,
        "trial": trial.index,
        "status": trial.status,
        "passed": None if trial.status == "ungraded" else trial.passed,
        "score": trial.score,
        "reason": trial.reason,
        "input": trial.input,
        "expected": trial.expected,
        "output": trial.output,
        "meta": trial.meta,
        "tags": list(case.tags),
        "seconds": trace.seconds,
        "cost": trace.cost,
        "tokens": trace.tokens,
        "input_tokens": trace.input_tokens,
        "output_tokens": trace.output_tokens,
        "top_up": trial.top_up,
        "quarantine": case.quarantine,
    }


def _typed(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Give a column the nullable type that all of its values have, if there is one."""
    try:
        return column.convert_dtypes()
    except OverflowError:  # An integer has over 64 bits.
        return column


def _check_keys(names: Iterable[str]) -> Iterator[_CheckKey]:
    seen: Counter[str] = Counter()
    for name in names:
        yield name, seen[name]
        seen[name] += 1


def _column_names(keys: Iterable[_CheckKey], taken: set[str]) -> dict[_CheckKey, str]:
    """Name each check's column after it. If that or its `.value` is taken, add `_2`, `_3` and so on."""
    names = dict.fromkeys(keys, "")

    def claim(key: _CheckKey, name: str) -> bool:
        if is_free := taken.isdisjoint(pair := (name, f"{name}.value")):
            taken.update(pair)
            names[key] = name
        return is_free

    # Own names go first, so that a check called `equals_2` is not displaced by a second `equals`.
    waiting = [key for key in names if key[1] or not claim(key, key[0])]
    for key in waiting:
        next(number for number in count(2) if claim(key, f"{key[0]}_{number}"))
    return names
