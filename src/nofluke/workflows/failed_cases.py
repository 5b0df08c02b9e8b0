"""`--failed`: selects the cases that did not pass every trial in a suite's last run."""

from dataclasses import replace

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.core.results import RunRecord
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.processes import recovery
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.workflows.options import Options
from nofluke.workflows.records import relative_path


def select_failed(suites: list[list[Planner]], options: Options) -> list[tuple[list[Planner], Selection]]:
    """Return each suite that had a failure, with those cases. A suite is a planner for each variant."""
    selected = []
    with Store(options.store) as store:
        for planners in suites:
            last = _last_run(planners[0], store, options)
            wanted = set(options.case) or {case.id for case in planners[0].cases}
            failed = [t.case for t in tallies_of(store, last).whole if t.outcomes.passed < t.outcomes.total]
            # Selecting a held-out case would reveal that it failed.
            if ids := [case.id for case in failed if case.id in wanted and not case.holdout]:
                selected.append((planners, replace(options.selection, cases=ids, picked_from=last.id)))
    if not selected:
        problem = "no case failed in the last run, so --failed selects nothing"
        raise NoflukeError(problem, "leave out --failed")
    return selected


def _last_run(planner: Planner, store: Store, options: Options) -> RunRecord:
    """Return the suite's last run of this variant, or else its last run of any."""
    name, path = planner.loaded.name, relative_path(planner.loaded.path, options.store)
    runs = [run for run in store.runs() if (run.suite, run.path) == (name, path)]
    runs = [run for run in runs if not handler_for(run).own_variants]
    if not runs:
        raise NoflukeError(f"--failed needs an earlier run of {name}", "run it once without --failed")
    last = next((run for run in runs if run.variant == planner.variant), runs[0])
    return store.find_run(recovery.chosen("last run", last.id))
