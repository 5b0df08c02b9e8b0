"""The public functions that run, open, compare, regrade and accept. Their results are in api_results.py."""

import asyncio
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from nofluke.core.config import validated
from nofluke.core.errors import NoflukeError
from nofluke.loading.suites import Source
from nofluke.reports.documents import joined, runs_document
from nofluke.reports.exports import export
from nofluke.reports.objects import RunReader
from nofluke.reports.overview import save_overview
from nofluke.reports.result import Result
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store
from nofluke.workflows import results
from nofluke.workflows.api_results import BaselineUpdate, Comparison, FilePath, Location, Run, located
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.notebook_progress import watcher
from nofluke.workflows.options import Options, options_among, options_from
from nofluke.workflows.run import Group, execute, prepare, reported


class Keywords(TypedDict, total=False):
    """The keyword arguments of `run`, which are the flags of `nofluke run`."""

    case: str | Sequence[str]
    tag: str | Sequence[str]
    variant: str | Sequence[str]
    race: bool
    trials: int | Literal["auto"] | None
    concurrency: int | None
    seed: int | None
    name: str | None
    holdout: bool
    failed: bool
    resume: str | None
    baseline: "Run | FilePath | None"
    replay: Run | str | None
    no_replay: bool
    against: str | None
    columns: Mapping[str, str | None]
    max_cost: float | None
    dask: str | None
    dry_run: bool
    store: FilePath | None
    out: FilePath | Sequence[FilePath]


def run(suite: Source, **keywords: Unpack[Keywords]) -> Run:
    """Run a Suite or a suite file, and store the run. A bad suite raises NoflukeError before any call."""
    options = _options(keywords)
    # Prepared outside the loop: an agent's module may call asyncio.run() as it is imported.
    (group,) = prepare([suite], options)
    with _saying_how_to_resume(group):
        return run_to_end(_run(group, options))


async def arun(suite: Source, **keywords: Unpack[Keywords]) -> Run:
    """Run a suite as `run` does, but on the caller's event loop."""
    options = _options(keywords)
    (group,) = prepare([suite], options)
    with _saying_how_to_resume(group):
        return await _run(group, options)


def load(
    run: Run | FilePath = "latest",
    *,
    store: FilePath | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> Run:
    """Open a stored run by its id, its name or `latest`, or open a baseline file or a file of outcomes."""
    if isinstance(run, Run) and len(run.runs) > 1:
        with Store(run._store) as opened:
            records = [opened.find_run(located(one, store).name) for one in run.runs]
            return _stored_run([results.result_of(opened, record) for record in records], run._store)
    name, path, own_columns = located(run, store)
    read_as = options_from(columns=columns or own_columns).columns
    with ExitStack() as stack:
        found = stack.enter_context(results.open_results(name, path, read_as))
        if found[0].store.path:
            return _stored_run(found, path)
        # A file is read into a temporary store, which must last for as long as its trials can be asked for.
        reader = RunReader(found[0].summary, found[0].store)
        weakref.finalize(reader, stack.pop_all().close)
        file = Location(str(Path(name).absolute()), path, read_as)
        return Run(runs_document([reader.summary]), path, [reader], file)


def compare(
    old: Run | FilePath,
    new: Run | FilePath,
    *,
    store: FilePath | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> Comparison:
    """Compare two runs. Each is a Run, a run's id or name, a baseline file or a file of outcomes."""
    before, after = located(old, store), located(new, store)
    stores, own_columns = (before.store, after.store), (before.columns, after.columns)
    return Comparison(results.compare(before.name, after.name, stores, columns, own_columns))


def regrade(
    run: Run | FilePath = "latest",
    suite: Source | None = None,
    *,
    rejudge: bool = False,
    name: str | None = None,
    baseline: Run | FilePath | None = None,
    columns: Mapping[str, str | None] | None = None,
    out: FilePath | Sequence[FilePath] = (),
    store: FilePath | None = None,
) -> Run:
    """Grade a run's stored traces with the suite's current checks, as a new run. The agent is not called.

    Without `suite`, the run's own suite file is read again. The judge's verdicts are kept where it would be
    asked the same, unless `rejudge` is true.
    """
    from nofluke.workflows.regrade import prepare_regrade, refuse_file

    earlier = located(run, store)
    refuse_file(earlier.name)
    options = _options(
        Keywords(name=name, baseline=baseline, columns=columns or {}, out=out, store=earlier.store)
    )
    with Store(options.store) as opened:
        job = prepare_regrade(opened, earlier.name, suite, options, rejudge=rejudge)
        return run_to_end(_carry_out([job], opened, options))


def accept(
    suite: Source,
    *,
    case: str | Sequence[str] = (),
    tag: str | Sequence[str] = (),
    all: bool = False,
    traces: bool = False,
    dry_run: bool = False,
    trials: int | None = None,
    concurrency: int | None = None,
    seed: int | None = None,
    variant: str | None = None,
    baseline: FilePath | None = None,
    max_cost: float | None = None,
    resume: str | None = None,
    store: FilePath | None = None,
) -> BaselineUpdate:
    """Create the suite's baseline, or bring it up to date. Only new and edited cases are run."""
    from nofluke.reports.accepted import accepted_document
    from nofluke.workflows.baselines.accept import Accept

    options = options_among(locals())
    if len(options.variant) > 1:
        raise NoflukeError("a baseline holds one variant", "accept each into a `baseline` file of its own")
    accepting = Accept(suite, options, everything=all, traces=traces)
    try:
        accepted = accepting.estimate() if options.dry_run else accepting.carry_out(watcher())
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Nothing was saved. To finish: {accepting.to_finish()}")
        raise
    return BaselineUpdate(accepted_document(accepted))


def _options(keywords: Keywords) -> Options:
    if isinstance(replayed := keywords.get("replay"), Run):
        name, path, _ = located(replayed, None)
        keywords = {**keywords, "replay": name, "store": keywords.get("store") or path}
    baseline = keywords.get("baseline")
    if not isinstance(baseline, Run):
        return validated(Options, keywords)
    name, path, columns = located(baseline, None)
    if baseline._file:
        return validated(
            Options, {**keywords, "baseline": name, "columns": keywords.get("columns") or columns}
        )
    options = validated(Options, {**keywords, "baseline": name, "store": keywords.get("store") or path})
    if options.store != path:
        fix = "save it with `nofluke baseline`, and pass that file"
        raise NoflukeError("the baseline is a run of another store", fix)
    return options


async def _run(group: Group, options: Options) -> Run:
    if options.dry_run:
        return Run(joined([estimate(job, options.store).document() for job in group]), options.store)
    with Store(options.store, create=True) as store:
        return await _carry_out(group, store, options)


async def _carry_out(group: Group, store: Store, options: Options) -> Run:
    await execute([group], store, options, watcher())
    finished = [results.result_of(store, job.run) for job in reported(group)]
    for result in finished:
        save_overview(result.summary, store)
    export(finished, options.out)
    return _stored_run(finished, options.store)


def _stored_run(found: Sequence[Result], store: Path) -> Run:
    summaries = [result.summary for result in found]
    return Run(runs_document(summaries), store, [RunReader(summary, store) for summary in summaries])


@contextmanager
def _saying_how_to_resume(group: Group) -> Iterator[None]:
    """Add a note to an interrupt, since the caller gets no Run from which to learn its id."""
    try:
        yield
    except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
        if (job := group[0]).stored and not all(one.run.is_over for one in group):
            interrupt.add_note(
                f"The finished trials are stored. To go on, run again with resume={job.run.id!r}"
            )
        raise
