"""Going back to an earlier run: `--resume` and `--failed`."""

from collections.abc import Iterator
from dataclasses import replace

from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import differs, without_former
from nofluke.core.plan import Plan, Selection
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.processes import recovery
from nofluke.runner.sources import edited_files
from nofluke.store.records import selection_of
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.workflows.baselines.find import baseline_again
from nofluke.workflows.options import Options
from nofluke.workflows.records import case_record, relative_path


def resumed_plan(planner: Planner, run: RunRecord, store: Store, options: Options) -> Plan:
    """The plan of an interrupted run, provided that its trials would mean what the earlier ones did."""
    if run.regraded_from:
        raise NoflukeError(
            f"run {run.id} is a regrade", f"start it again: nofluke regrade {run.regraded_from}"
        )
    selection = selection_of(run)
    flags = {
        "case": selection.cases,
        "tag": selection.tags,
        "trials": selection.trials,
        "holdout": selection.holdout,
    }
    for flag, stored in {**flags, "seed": run.seed, "name": run.name}.items():
        if getattr(options, flag) not in (getattr(Options(), flag), stored):
            raise NoflukeError(
                f"--{flag} has changed since run {run.id} started", "leave it out: a run keeps its own"
            )
    baseline = baseline_again(planner, run.baseline, options)
    plan = planner.plan(selection, baseline, alone=not run.group)
    refuse_changes(run, plan, store)
    return plan


def refuse_changes(run: RunRecord, plan: Plan, store: Store, *, was_stopped: bool = True) -> None:
    """Refuse a plan whose trials would not mean what the run's earlier ones did.

    If the run never stopped, a file that is not code was more likely written by the agent than edited.
    """
    files = [f"the file {name} changed" for name in edited_files(run, plan, only_code=not was_stopped)]
    if changes := list(dict.fromkeys([*_changes(run, store.cases(run), plan), *files])):
        listed = "; ".join(changes[:5]) + (f"; and {len(changes) - 5:,} more" if len(changes) > 5 else "")
        raise NoflukeError(
            f"the suite has changed since run {run.id} started: {listed}", "undo that, or start a new run"
        )


def _changes(run: RunRecord, before: list[CaseRecord], plan: Plan) -> Iterator[str]:
    yield from (
        f"the {name} changed"
        for name, fingerprint in run.fingerprints.items()
        if plan.fingerprints.get(name) != fingerprint
    )
    if (run.baseline or {}).get("digest") != (plan.baseline or {}).get("digest"):
        yield "the baseline changed"
    old, new = (
        {case.id: case for case in before},
        {planned.id: case_record(planned) for planned in plan.cases},
    )
    checks = {planned.id: planned.checks for planned in plan.cases}
    yield from (f"case {case_id} was removed" for case_id in old if case_id not in new)
    yield from (f"case {case_id} was added" for case_id in new if case_id not in old)
    for case_id in (case_id for case_id in old if case_id in new):
        was, now = replace(old[case_id], trials=old[case_id].fixed or old[case_id].trials), new[case_id]
        if "tools" in now.fingerprints and "meta" in was.fingerprints:  # As 0.1.0 named it.
            was.fingerprints = {name.replace("meta", "tools"): one for name, one in was.fingerprints.items()}
        then, today = without_former(was.fingerprints), without_former(now.fingerprints)
        parts = sorted(then.keys() ^ today.keys())
        parts += [name for name in sorted(then) if differs(was.fingerprints, now.fingerprints, name)]
        parts += [
            name for name in ("trials", "tags", "kind", "checks") if getattr(was, name) != getattr(now, name)
        ]
        if was.check_fingerprints not in (now.check_fingerprints, [one.former for one in checks[case_id]]):
            parts.append("checks")
        yield from (
            "the agent changed" if part == "agent" else f"the {part} of case {case_id} changed"
            for part in parts
        )
    if old.keys() == new.keys() and list(old) != list(new):
        yield "the order of the cases changed"


def failed_selection(planner: Planner, selection: Selection, store: Store) -> Selection | None:
    """The cases that did not pass every trial in the last run of this suite and variant. None if all did.

    Held-out cases are left out: which of them failed is not to be known.
    """
    assert store.path is not None
    name, path = planner.loaded.name, relative_path(planner.loaded.path, store.path)
    runs = [run for run in store.runs() if (run.suite, run.path) == (name, path)]
    runs = [run for run in runs if not handler_for(run).own_variants]
    last = next((run for run in runs if run.variant == planner.variant), runs[0] if runs else None)
    if last is None:
        raise NoflukeError(f"--failed needs an earlier run of {name}", "run it once without --failed")
    last = store.find_run(recovery.chosen("last run", last.id))
    present = set(selection.cases) or {case.id for case in planner.cases}
    failed = [
        t.case
        for t in tallies_of(store, last).whole
        if t.outcomes.passed < t.outcomes.total and t.case.id in present and not t.case.holdout
    ]
    return replace(selection, cases=[case.id for case in failed], picked_from=last.id) if failed else None
