"""Runs a Prompt Spec file, for `nofluke.run_spec` and the `nofluke test` command."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from nofluke.core.errors import NoflukeError, placed
from nofluke.features.prompt_spec.conditions import BenchmarkNames
from nofluke.features.prompt_spec.loading import load_spec
from nofluke.features.prompt_spec.report import points_document
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.reports.exports import check_targets
from nofluke.reports.result import Result
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store
from nofluke.workflows.api_results import FilePath
from nofluke.workflows.notebook_progress import watcher
from nofluke.workflows.options import Options, options_from
from nofluke.workflows.results import result_of
from nofluke.workflows.run import execute, prepare


class PreparedSpec:
    """A Prompt Spec that is ready to run. `options.case` may hold the names of benchmarks, as well as ids."""

    def __init__(
        self,
        path: FilePath,
        suite: FilePath | None,
        output: FilePath | None,
        options: Options,
        evaluators: Mapping[str, Any] = {},
    ) -> None:
        self._target = target = None if output is None else Path(output).absolute()
        if target is not None and target.suffix.lower() != ".json":
            raise NoflukeError(f"cannot write the results to {shown(target)}", "end its name in .json")
        loaded = load_spec(path, suite, evaluators)
        names = BenchmarkNames({case["id"]: case["meta"]["name"] for case in loaded.suite.cases})
        with placed(shown(Path(path))):
            ids = [case_id for name in options.case for case_id in names.ids(name)]
        (self.group,) = prepare([loaded], replace(options, case=ids))
        if target is not None:
            check_targets([target], [*self.group[0].plan.workspace.data_files, *options.out])

    def save_points(self, result: Result, *, details: bool) -> dict[str, Any]:
        """Return the run's points, and write them to the output file if one was named."""
        document = points_document(result, self.group[0].plan, details=details)
        if self._target is not None:
            with atomic_write(self._target) as file:
                file.write(json.dumps(document, indent=2) + "\n")
        return document


def run_spec(
    path: FilePath,
    benchmarks: str | Sequence[str] | None = None,
    verbose: bool = False,
    output_path: FilePath | None = None,
    *,
    suite: FilePath | None = None,
    evaluators: Mapping[str, Callable[..., Any]] | None = None,
    trials: int | Literal["auto"] | None = None,
    seed: int | None = None,
    baseline: FilePath | None = None,
    store: FilePath | None = None,
) -> dict[str, Any]:
    """Run a Prompt Spec file, store the run, and return what its results file holds.

    `verbose` adds every trial to the results. `evaluators` registers custom ones by name.
    """
    options = options_from(case=benchmarks or [], trials=trials, seed=seed, baseline=baseline, store=store)
    prepared = PreparedSpec(path, suite, output_path, options, evaluators or {})

    async def run() -> dict[str, Any]:
        with Store(options.store, create=True) as opened:
            await execute([prepared.group], opened, options, watcher())
            return prepared.save_points(result_of(opened, prepared.group[0].run), details=verbose)

    return run_to_end(run())
