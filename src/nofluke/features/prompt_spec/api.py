"""`nofluke.run_spec` and `nofluke test`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from nofluke.core.config import validated
from nofluke.core.errors import NoflukeError, placed
from nofluke.features.prompt_spec.conditions import BenchmarkNames
from nofluke.features.prompt_spec.loading import load_spec
from nofluke.features.prompt_spec.report import points_document
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.reports.exports import check_targets
from nofluke.reports.result import Result
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.workflows.api import FilePath
from nofluke.workflows.options import Options
from nofluke.workflows.results import result_of
from nofluke.workflows.run import Group, execute, prepare


@dataclass
class SpecRun:
    group: Group
    options: Options
    target: Path | None

    def results(self, result: Result, *, details: bool) -> dict[str, Any]:
        """They are also written to the results file, if one was asked for."""
        document = points_document(result, self.group[0].plan, details=details)
        if self.target is not None:
            with atomic_write(self.target) as file:
                file.write(json.dumps(document, indent=2) + "\n")
        return document


def prepare_spec(
    path: FilePath,
    suite: FilePath | None,
    output: FilePath | None,
    flags: Mapping[str, Any],
    evaluators: Mapping[str, Any] = {},
) -> SpecRun:
    """`flags` are those of a run, with benchmarks under `case`. No agent is called and nothing is written."""
    options = validated(Options, flags)
    target = None if output is None else Path(output).absolute()
    if target is not None and target.suffix.lower() != ".json":
        raise NoflukeError(f"cannot write the results to {shown(target)}", "end its name in .json")
    loaded = load_spec(path, suite, evaluators)
    names = BenchmarkNames({case["id"]: case["meta"]["name"] for case in loaded.suite.cases})
    with placed(shown(Path(path))):
        options = replace(options, case=[key for name in options.case for key in names.ids(name)])
    (group,) = prepare([loaded], options)
    check_targets([target] if target else [], [*group[0].plan.workspace.data_files, *options.out])
    return SpecRun(group, options, target)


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
    flags = {"case": benchmarks or [], "trials": trials, "seed": seed, "baseline": baseline, "store": store}
    run = prepare_spec(path, suite, output_path, flags, evaluators or {})

    async def finished() -> dict[str, Any]:
        with Store(run.options.store, create=True) as opened:
            await execute([run.group], opened, run.options, Watcher())
            return run.results(result_of(opened, run.group[0].run), details=verbose)

    return run_to_end(finished())
