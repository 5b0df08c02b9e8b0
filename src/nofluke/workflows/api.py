"""The public functions `run`, `arun` and `compare`, and their results."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from nofluke.core.config import validated
from nofluke.core.errors import NoflukeError
from nofluke.core.results import Verdict
from nofluke.loading.suites import Source
from nofluke.reports.documents import FORMAT, joined, runs_document
from nofluke.reports.exports import export
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store, store_path
from nofluke.workflows import results
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.run import Group, execute, prepare

FilePath = str | os.PathLike[str]


class Keywords(TypedDict, total=False):
    """The keyword arguments of `run`, which are the flags of `nofluke run`."""

    case: str | Sequence[str]
    tag: str | Sequence[str]
    variant: str | Sequence[str]
    trials: int | Literal["auto"] | None
    concurrency: int | None
    seed: int | None
    name: str | None
    holdout: bool
    failed: bool
    resume: str | None
    baseline: "Run | FilePath | None"
    columns: Mapping[str, str | None]
    max_cost: float | None
    dask: str | None
    dry_run: bool
    store: FilePath | None
    out: FilePath | Sequence[FilePath]


class Run:
    """The result of a run."""

    def __init__(self, document: dict[str, Any], store: Path) -> None:
        self._document, self._store = document, store

    @property
    def runs(self) -> list["Run"]:
        """The run of each variant, if several ran. Otherwise a list of just this run."""
        return [Run(document, self._store) for document in self._document.get("runs", [])] or [self]

    @property
    def id(self) -> str | None:
        """The run's id in the store. None for a dry run, and for several variants together."""
        return self._document.get("run")

    @property
    def verdict(self) -> Verdict:
        return self._document["verdict"]  # type: ignore[no-any-return]

    @property
    def reason(self) -> str:
        """Why the verdict is what it is, in one sentence."""
        return str(self._document["reason"])

    @property
    def pass_rate(self) -> float | None:
        """The mean of the cases' rates. None if no trial ran, and for several variants together."""
        return self._document.get("pass_rate", {}).get("value")  # type: ignore[no-any-return]

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke run --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True only if it passed, so that `assert nofluke.run(suite)` cannot be green by accident."""
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.verdict}: {self.reason}>"


class Comparison:
    """The result of comparing a new run with an old one."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    @property
    def verdict(self) -> Literal["better", "worse", "no_clear_difference", "undecided"]:
        return self._document["verdict"]  # type: ignore[no-any-return]

    @property
    def reason(self) -> str:
        return str(self._document["reason"])

    @property
    def p(self) -> float | None:
        """The two-sided p-value of the overall test. None if no case was compared."""
        return self._document["p"]  # type: ignore[no-any-return]

    @property
    def regressed(self) -> list[str]:
        return list(self._document["regressed"])

    @property
    def improved(self) -> list[str]:
        return list(self._document["improved"])

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke compare --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True where the command would exit with 0."""
        return self.verdict in ("better", "no_clear_difference")

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}: {self.reason}>"


def run(suite: Source, **keywords: Unpack[Keywords]) -> Run:
    """Run a Suite or a suite file, and store the run. A bad suite raises NoflukeError before any call."""
    options = _options(keywords)
    # Prepared outside the loop: an agent's module may call asyncio.run() as it is imported.
    return run_to_end(_run(prepare([suite], options)[0], options))


async def arun(suite: Source, **keywords: Unpack[Keywords]) -> Run:
    """Run a suite as `run` does, but on the caller's event loop."""
    options = _options(keywords)
    return await _run(prepare([suite], options)[0], options)


def compare(
    old: Run | FilePath,
    new: Run | FilePath,
    *,
    store: FilePath | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> Comparison:
    """Compare two runs. Each is a Run, a run's id or name, a baseline file or a file of outcomes."""
    from nofluke.reports.comparison_documents import comparison_document

    before, after = (one._store if isinstance(one, Run) else store_path(store) for one in (old, new))
    compared = results.compare(_name_of(old), _name_of(new), (before, after), columns)
    return Comparison({"format": FORMAT, **comparison_document(compared)})


def _name_of(run: Run | FilePath) -> str:
    if isinstance(run, Run) and run.id is None:
        fix = "pass one that ran, or one of its `.runs`"
        raise NoflukeError("this Run is a dry run, or holds several variants", fix)
    return str(run.id) if isinstance(run, Run) else os.fspath(run)


def _options(keywords: Keywords) -> Options:
    baseline = keywords.get("baseline")
    if not isinstance(baseline, Run):
        return validated(Options, keywords)
    store = keywords.get("store") or baseline._store
    options = validated(Options, {**keywords, "baseline": _name_of(baseline), "store": store})
    if options.store != baseline._store:
        fix = "save it with `nofluke baseline`, and pass that file"
        raise NoflukeError("the baseline is a run of another store", fix)
    return options


async def _run(group: Group, options: Options) -> Run:
    if options.dry_run:
        return Run(joined([estimate(job, options.store).document() for job in group]), options.store)
    with Store(options.store, create=True) as store:
        await execute([group], store, options, Watcher())
        finished = [results.result_of(store, job.run) for job in group]
        export(finished, options.out)
        return Run(runs_document([result.summary for result in finished]), options.store)
