"""`run --race`: chooses the variants of a race, and refuses one that could not be fair."""

from collections.abc import Sequence

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan
from nofluke.loading.suites import Source, load_suite
from nofluke.runner.progress import Job
from nofluke.workflows.options import Options


def variants_to_race(sources: Sequence[Source], options: Options) -> list[str]:
    """Return the variants that `--variant` names, or else all of the suite's."""
    if len(sources) > 1:
        raise NoflukeError("--race picks among the variants of one suite", "race one suite at a time")
    variants = options.variant or list(load_suite(sources[0]).suite.variants)
    if len(variants) < 2:
        fix = "name them with --variant, or leave that out to race all under the suite's `variants`"
        raise NoflukeError("--race needs at least two variants", fix)
    return variants


def enter_race(jobs: Sequence[Job], options: Options) -> None:
    """Turn new runs of variants into a race, in which none is compared with the first."""
    first = jobs[0].plan
    for job in jobs:
        _refuse_unfair(job.plan, first)
        job.run.race, job.run.reference_run = {"place": None}, None
    if options.dry_run:
        first.workspace.warn("these figures are the most that the race can take, if it drops no variant")


def _refuse_unfair(plan: Plan, first: Plan) -> None:
    """Refuse a variant whose pass rate would not mean the same as the others'."""
    if _sizes(plan) != _sizes(first):
        problem = f"variants {first.variant} and {plan.variant} differ in their cases or numbers of trials"
        raise NoflukeError(problem, "record the same cases for both, and set --trials to what both have")
    if any(planned.condition for planned in plan.cases):
        problem = "`when` would give the variants different cases, so a race could not rank them"
        raise NoflukeError(problem, "select cases without `when`, or leave out --race")
    if any(planned.needs_first_variant for planned in plan.cases):
        problem = "a `pairwise` check compares with the first variant, which a race may drop and cannot rank"
        raise NoflukeError(problem, "compare with the baseline's outputs instead, or leave out --race")


def _sizes(plan: Plan) -> list[tuple[str, int]]:
    return [(planned.id, planned.trials) for planned in plan.cases]
