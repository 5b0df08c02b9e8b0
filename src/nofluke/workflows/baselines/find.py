"""Finding the baseline that a run is held to."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.plan import Plan, Selection
from nofluke.files.columns import Columns
from nofluke.files.text import shown
from nofluke.loading.baseline_file import read_baseline
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.store.store import store_path
from nofluke.workflows.baselines.entries import snapshot_to_save, without_crashed
from nofluke.workflows.options import Options
from nofluke.workflows.records import from_store, relative_path
from nofluke.workflows.results import is_baseline_file, is_outcome_file, open_result, refuse_unused_columns


def baseline_for(
    planner: Planner, wanted: str | None, store: Path, columns: Columns | None = None
) -> Baseline | None:
    """The one that `--baseline` names, or else the gate's. Only the gate's may be missing."""
    refuse_unused_columns(columns, wanted)
    flag = store_flag(store)
    if wanted is not None and not is_baseline_file(wanted):
        with open_result(wanted, store, columns) as result:
            source = relative_path(Path(wanted), store) if is_outcome_file(wanted) else result.summary.run.id
            snapshot, _ = without_crashed(snapshot_to_save(result), result)
            return Baseline(snapshot, source, flag, columns=columns)
    if wanted is not None:
        accept = accept_command(planner, store, "--baseline", shown(Path(wanted)))
        if accept and not os.path.exists(wanted):
            raise NoflukeError(
                f"there is no file {wanted}", f"correct the path, or create it with `{accept}`"
            )
        return Baseline(read_baseline(Path(wanted)), relative_path(Path(wanted), store), flag, accept=accept)
    if planner.loaded.suite.gate.baseline is None:
        return None
    path = planner.workspace.folder / planner.loaded.suite.gate.baseline
    with placed(planner.loaded.place("gate", "baseline")):
        if is_outcome_file(str(path)):
            return replace(baseline_for(planner, str(path), store), source=None)  # type: ignore[type-var]
        if not is_baseline_file(str(path)):
            raise NoflukeError(f"{path.name} is no name for a baseline file", "end it in .json")
        planner.workspace.data_files.append(path)
        snapshot = read_baseline(path) if os.path.exists(path) else RunSnapshot(shown(path), {})
        return Baseline(snapshot, None, flag, accept=accept_command(planner, store))


def accept_command(planner: Planner, store: Path, *flags: str) -> str | None:
    """Return the command that updates a suite's baseline, or None if no one file holds the suite."""
    if planner.loaded.path is None or planner.loaded.base:
        return None
    variant = ["--variant", planner.variant] if planner.variant else []
    return shlex.join(["nofluke", "accept", shown(planner.loaded.path), *flags, *variant, *store_flag(store)])


def plan_of_checks(planner: Planner) -> Plan:
    """Plan every case of a suite that is about to be saved, so that no check meets the old outputs."""
    baseline = Baseline(RunSnapshot("", {}), None, [], renewing=True)
    return planner.plan(Selection(holdout=True), baseline, alone=False)


def store_flag(store: Path) -> list[str]:
    return [] if store == store_path(None) else ["--store", shown(store)]


def baseline_again(planner: Planner, stored: dict[str, Any] | None, options: Options) -> Baseline | None:
    """Return the baseline for a resume or a regrade: the one that the flags name, or else the run's own."""
    if options.baseline or not stored:
        return baseline_for(planner, options.baseline, options.store, options.columns)
    columns = options.columns or stored.get("columns")
    return baseline_for(planner, stored_source(stored, options.store), options.store, columns)


def stored_source(baseline: dict[str, Any] | None, store: Path) -> str | None:
    """What `--baseline` named when a run started, as it is named from here."""
    source: str | None = baseline["source"] if baseline else None
    if not source or not (is_baseline_file(source) or is_outcome_file(source)):
        return source or None
    return str(from_store(source, store))
