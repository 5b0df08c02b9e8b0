"""The two ends of a search, and the commits between them."""

from dataclasses import replace

from nofluke.core import limits
from nofluke.core.errors import NoflukeError
from nofluke.files.git.repository import UNSHALLOW, Repository
from nofluke.loading.planning import Planner
from nofluke.loading.selection import refuse_unknown_selection
from nofluke.loading.suites import Source
from nofluke.processes.platform import require_posix
from nofluke.runner.progress import Job
from nofluke.store.store import Store
from nofluke.workflows.commits.against import interleaved_jobs
from nofluke.workflows.commits.planners import CommitPlanner, label_of
from nofluke.workflows.options import Options
from nofluke.workflows.resume import resumed_jobs


def new_ends(source: Source, good: str, bad: str, options: Options) -> list[Job]:
    """Plan the runs of the good commit and the bad one."""
    require_posix("`nofluke bisect`")
    variant = options.variant[0] if options.variant else None
    planner = Planner(source, variant)
    refuse_unknown_selection([planner], options.selection)
    repository = Repository.around(planner.loaded.folder)
    commits = [repository.resolve(ref) for ref in (good, bad)]
    commits_between(repository, *commits)
    sides = []
    for ref, commit in zip((good, bad), commits, strict=True):
        details = {"ref": ref, "commit": commit, "label": label_of(ref, commit), "variant": variant}
        sides.append(CommitPlanner(planner.loaded, variant, details | {"bisect": True}))
    selection = replace(options.selection, trials=options.trials or "auto")
    return interleaved_jobs(sides[0], sides[1], selection, options)


def resumed_ends(search: str, source: Source | None, refs: list[str | None], options: Options) -> list[Job]:
    """Plan the ends of a stored search again. `refs` are --good and --bad, which may be left out."""
    with Store(options.store) as store:
        search = _find_search(store, search)
    jobs = resumed_jobs([source] if source else [], replace(options, resume=search, variant=[]))
    for flag, ref, job in zip(("--good", "--bad"), refs, jobs, strict=True):
        if job.run.kind and ref not in (None, job.run.kind.details["ref"], job.run.git_commit):
            raise NoflukeError(f"{flag} has changed since search {search} started", "leave it out")
    if jobs[0].run.kind and options.variant not in ([], [jobs[0].run.kind.details["variant"]]):
        raise NoflukeError(f"--variant has changed since search {search} started", "leave it out")
    return jobs


def _find_search(store: Store, wanted: str) -> str:
    """Return the id of a search, which is that of its bad end's run. `wanted` is such an id, or `latest`."""
    for run in store.runs():
        is_end = run.kind and run.kind.details.get("bisect") and not run.regraded_from
        if is_end and wanted in (run.id, "latest"):
            return run.group[-1]
    raise NoflukeError(f"there is no search {wanted!r}", "start one with `nofluke bisect SUITE --good REF`")


def commits_between(repository: Repository, good: str, bad: str) -> list[str]:
    """Return the commits from `good` to `bad`, both included, along the first parents of `bad`."""
    if good == bad:
        fix = "name an earlier commit as good; for uncommitted changes, use `nofluke run --against`"
        raise NoflukeError(f"--good and --bad are the same commit, {good[:8]}", fix)
    path = repository.first_parent_path(good, bad)
    if not path:
        raise NoflukeError(
            f"{good[:8]} is not an ancestor of {bad[:8]}", _how_to_connect(repository, good, bad)
        )
    if len(path) > limits.BISECT_COMMITS:
        problem = f"there are {len(path):,} commits to search, over the limit of {limits.BISECT_COMMITS:,}"
        raise NoflukeError(problem, "name a later commit as good")
    return [good, *path]


def _how_to_connect(repository: Repository, good: str, bad: str) -> str:
    base = repository.merge_base(good, bad)
    if base == bad:
        return "swap --good and --bad"
    if repository.is_shallow:
        return f"this is a shallow clone, so run `{UNSHALLOW}`"
    return (
        f"start where the two branches part: --good {base[:12]}"
        if base
        else "name two commits of one history"
    )
