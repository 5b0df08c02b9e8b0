"""All that a worker needs to make the client's plans again, from its own environment."""

import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nofluke.analysis.snapshots import RunSnapshot
from nofluke.checks.baseline import BestMatch
from nofluke.cluster.files import Files, Packer, own_code, secret_in, under
from nofluke.cluster.fingerprints import PartFingerprints, part_fingerprints, refuse_differences
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.fingerprints import Fingerprints
from nofluke.core.plan import Plan, Selection
from nofluke.core.results import RunRecord
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import Source

if TYPE_CHECKING:  # It would slow the start of every trial process.
    from nofluke.runner.progress import Job


@dataclass
class _SavedOutputs(Baseline):
    """All that a trial needs of the baseline, which may be a run in the client's store."""

    by_case: dict[str, list[Any]]

    def outputs(self, cases: Mapping[str, Fingerprints]) -> dict[str, list[Any]]:
        return self.by_case


@dataclass
class _Recipe:
    run: RunRecord
    selection: Selection
    baseline: _SavedOutputs | None
    fixed: list[int | None]
    origins: list[list[str] | None]
    fingerprints: PartFingerprints


@dataclass
class RunBundle:
    version: str
    in_place: bool  # The workers see the client's own files.
    working_folder: Path
    search_path: list[Path]
    suite: Path | bytes  # Its file, or a pickled Suite.
    recipes: list[_Recipe]

    def open(self, root: Path) -> dict[str, tuple[Plan, RunRecord]]:
        """Make the plans from the files under `root`. This changes the working folder and `sys.path`."""
        if self.version != version("nofluke"):
            problem = f"nofluke is {version('nofluke')}, but the client's is {self.version}"
            raise NoflukeError(problem, "install the same version on both")

        def here(path: Path) -> Path:
            return path if self.in_place else under(root, path)

        os.chdir(here(self.working_folder))
        sys.path[:0] = [str(here(folder)) for folder in self.search_path]
        source: Source
        if isinstance(self.suite, bytes):
            source = _unpickled(self.suite)
        else:
            run = self.recipes[0].run
            kind_path = here(Path(run.kind.path)) if run.kind and run.kind.path else None
            source = handler_for(run).suite(here(self.suite), kind_path)
        plans: dict[str, tuple[Plan, RunRecord]] = {}
        for recipe in self.recipes:
            planner = Planner(source, recipe.run.variant)
            planner.reference_variant = self.recipes[0].run.variant if plans else None
            plan = planner.plan(recipe.selection, recipe.baseline)
            refuse_differences(part_fingerprints(plan, root), recipe.fingerprints)
            for planned, fixed, origin in zip(plan.cases, recipe.fixed, recipe.origins, strict=True):
                planned.fixed, planned.origin = fixed, origin
            plan.workspace.warnings.clear()  # The client has given those of loading.
            plans[recipe.run.id] = plan, recipe.run
        return plans


def bundle_for(jobs: Sequence["Job"], store: Path, *, in_place: bool) -> tuple[RunBundle, Files]:
    first = jobs[0].plan
    if handler_for(jobs[0].run).own_variants:
        problem = "a run whose variants are not in its suite cannot go to a cluster"
        raise NoflukeError(problem, "leave out --dask")
    suite = Path(os.path.normpath(first.path)) if first.path else _pickled(first)
    files, search_path = Files(), [Path(folder).absolute() for folder in sys.path]
    if not in_place:
        files, homes = _files_of([job.plan for job in jobs], store)
        search_path = [*(folder for folder in search_path if folder in files.folders), *homes]
    recipes = [_recipe_of(job.run, job.plan) for job in jobs]
    search_path = list(dict.fromkeys(search_path))
    return RunBundle(version("nofluke"), in_place, Path.cwd(), search_path, suite, recipes), files


def _recipe_of(run: RunRecord, plan: Plan) -> _Recipe:
    run = RunRecord(id=run.id, suite=run.suite, seed=run.seed, variant=run.variant, kind=plan.kind)
    fixed, origins = [planned.fixed for planned in plan.cases], [planned.origin for planned in plan.cases]
    return _Recipe(run, plan.selection, _saved_outputs(plan), fixed, origins, part_fingerprints(plan))


def _files_of(plans: list[Plan], store: Path) -> tuple[Files, list[Path]]:
    """Return the files that the plans need, and the folders that their modules are imported from."""
    packer, folder = Packer(store), plans[0].workspace.folder
    named = dict.fromkeys(path for plan in plans for path in plan.workspace.files_read())
    code = list(own_code([Path.cwd(), folder, *(path.parent for path in named if path.suffix == ".py")]))
    for path in dict.fromkeys([folder, *(path for path, _ in code)]):
        packer.add(path, named=False)
    for path in named:
        packer.add(path, named=True)
    for plan in plans:
        for warning in packer.warnings:
            plan.workspace.warn(warning)
    return packer.files, [home for _, home in code]


def _saved_outputs(plan: Plan) -> _SavedOutputs | None:
    if plan.baseline is None:
        return None
    by_case: dict[str, list[Any]] = {}
    for planned in plan.cases:
        usable = [one.check.outputs for one in planned.checks if isinstance(one.check, BestMatch)]
        for outputs in sorted(usable, key=len, reverse=True):
            saved = by_case.setdefault(planned.id, [])
            saved += [output for output in outputs if output not in saved]
    return _SavedOutputs(RunSnapshot("the baseline", {}), by_case)


def _pickled(plan: Plan) -> bytes:
    import cloudpickle

    try:
        pickled: bytes = cloudpickle.dumps(replace(plan.suite, alerts=[]))
    except Exception as error:
        fix = 'put its functions in a file, and name each as "file.py:name"'
        raise NoflukeError(f"this Suite cannot be sent to Dask: {describe(error)}", fix) from None
    if secret := secret_in(pickled):
        fix = "write ${NAME} in the agent's settings, or read the variable inside the function"
        raise NoflukeError(f"this Suite holds {secret}, which must not be sent to Dask", fix)
    return pickled


def _unpickled(suite: bytes) -> Source:
    try:
        return pickle.loads(suite)  # type: ignore[no-any-return]
    except Exception as error:
        fix = "use the same Python on both, and keep the Suite's code in the working folder or install it"
        raise NoflukeError(f"the Suite cannot be rebuilt: {describe(error)}", fix) from None
