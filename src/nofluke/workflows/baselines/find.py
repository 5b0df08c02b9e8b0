"""Finds the baseline that a run is compared with: a baseline file, a stored run or a file of outcomes."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.config import given
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.results import RunRecord
from nofluke.files.text import shown
from nofluke.loading.baseline_file import read_baseline
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.workflows.comparisons import snapshot_with_examples
from nofluke.workflows.options import Options
from nofluke.workflows.records import from_store, relative_path
from nofluke.workflows.results import is_baseline_file, is_outcome_file, open_result, refuse_unused_columns


def find_baseline(planner: Planner, options: Options) -> Baseline | None:
    """Return the baseline that `--baseline` names, or else the one in the suite's gate."""
    wanted = options.baseline
    refuse_unused_columns(options.columns, wanted)
    if wanted is None:
        return _from_gate(planner, options)
    if not is_baseline_file(wanted):
        return _from_run(wanted, options)
    path = Path(wanted)
    accept = _accept_command(planner, options, "--baseline", shown(path))
    if accept and not os.path.exists(path):
        raise NoflukeError(f"there is no file {wanted}", f"correct the path, or create it with `{accept}`")
    source = relative_path(path, options.store)
    return Baseline(read_baseline(path), source=source, store_flag=options.store_flag, accept=accept)


def find_baseline_again(planner: Planner, run: RunRecord, options: Options) -> Baseline | None:
    """Return the baseline for a resume or a regrade: the one that `--baseline` names, or else the run's."""
    if run.baseline and not options.baseline:
        if run.baseline.get("implied"):
            return implied_baseline(finished_snapshot(run.baseline["source"], options.store), options)
        source = run.baseline["source"] or None
        if source and names_file(source, options.store):
            source = str(from_store(source, options.store))
        columns = options.columns or run.baseline.get("columns", {})
        options = replace(options, baseline=source, columns=columns)
    return find_baseline(planner, options)


def names_file(source: str, store: Path) -> bool:
    """Tell whether a baseline's stored `source` is a path from the store, and not the id of a run."""
    path = str(from_store(source, store))
    return is_baseline_file(path) or is_outcome_file(path)


def finished_snapshot(wanted: str, store: Path) -> RunSnapshot:
    """Return the cases that ran in a stored run. Unlike a baseline, it may be one whose agent crashed."""
    with open_result(wanted, store) as result:
        run = result.summary.run
        if not result.summary.finished:
            fix = f"finish it with `nofluke run --resume {run.id}`, or name another"
            if run.was_dropped:
                fix = f"a race dropped it, so run it alone, with --variant {run.variant}"
            raise NoflukeError(f"run {run.id} has not finished", fix)
        snapshot = snapshot_with_examples(result.store, run, result.summary.all_tallies)
    cases = {key: case for key, case in snapshot.cases.items() if case.outcomes.total}
    return replace(snapshot, cases=cases, rounds=None)


def implied_baseline(replayed: RunSnapshot, options: Options) -> Baseline:
    return _ImpliedBaseline(replayed, source=replayed.run, store_flag=options.store_flag)


class _ImpliedBaseline(Baseline):
    """The run that `--replay` names, where no baseline is. It must not make the gate easier to pass."""

    def apply_to(
        self, plan: Plan, every_case: Sequence[PlannedCase], *, adaptive: bool, from_rows: bool
    ) -> None:
        # `trials: auto` would leave the suite's own thresholds with fewer trials than they have live.
        super().apply_to(plan, every_case, adaptive=False, from_rows=from_rows)
        assert plan.baseline is not None
        plan.baseline["implied"] = True
        if given(plan.suite.gate.drift):
            raise NoflukeError("`drift` needs a baseline", f"add --baseline {self.source}")


def _from_gate(planner: Planner, options: Options) -> Baseline | None:
    if planner.loaded.suite.gate.baseline is None:
        return None
    path = planner.workspace.folder / planner.loaded.suite.gate.baseline
    with placed(planner.loaded.place("gate", "baseline")):
        if is_outcome_file(str(path)):
            return replace(_from_run(str(path), options), source=None)
        if not is_baseline_file(str(path)):
            raise NoflukeError(f"{path.name} is not a valid name for a baseline file", "end it in .json")
        planner.workspace.data_files.append(path)
        # A missing file is no error: the run is undecided, and says how to create it.
        snapshot = read_baseline(path) if os.path.exists(path) else RunSnapshot(shown(path), {})
        return Baseline(snapshot, store_flag=options.store_flag, accept=_accept_command(planner, options))


def _from_run(wanted: str, options: Options) -> Baseline:
    """Return a stored run or a file of outcomes, as it would be if it had been saved as a baseline."""
    from nofluke.workflows.baselines.entries import entries_from

    with open_result(wanted, options.store, options.columns) as result:
        snapshot = entries_from(result).snapshot
    source = relative_path(Path(wanted), options.store) if is_outcome_file(wanted) else snapshot.run
    return Baseline(snapshot, source=source, store_flag=options.store_flag, columns=options.columns)


def _accept_command(planner: Planner, options: Options, *flags: str) -> str | None:
    """Return the command that updates a suite's baseline, or None if the suite is not in one file."""
    if planner.loaded.path is None or planner.loaded.base:
        return None
    variant = ["--variant", planner.variant] if planner.variant else []
    suite = shown(planner.loaded.path)
    return shlex.join(["nofluke", "accept", suite, *flags, *variant, *options.store_flag])
