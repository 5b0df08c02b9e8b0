"""`--dry-run`: estimates the calls and the cost of a run, without calling anything."""

from pathlib import Path

from nofluke.analysis.ratings import ratings_in
from nofluke.core.fingerprints import USER
from nofluke.core.results import Sums, user_usage
from nofluke.reports.estimate import Estimate
from nofluke.runner.progress import Job
from nofluke.stats.decision import MOST_TRIALS
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import grades_of


def estimate(job: Job, path: Path) -> Estimate:
    """Estimate the trials that a job has left. Prices come from earlier runs in the store at `path`."""
    plan = job.plan
    left = [planned.trials for planned in plan.cases]
    priced_by = judge_cost = user_cost = None
    costs: dict[str, Sums] = {}
    if path.exists():
        with Store(path) as store:
            if job.stored:
                tallies = tallies_of(store, job.run).whole
                left = [0 if one.case.skipped else one.case.trials - one.outcomes.total for one in tallies]
            priced_by, costs = _last_costs(job, store)
            judge_cost, user_cost = _last_judge_cost(job, store), _last_user_cost(job, store)
    if job.run.was_dropped:
        left = [0] * len(left)
    cases = list(zip(plan.cases, left, strict=True))
    cost = None
    if costs:
        usual = Sums(sum(sums.known for sums in costs.values()), sum(sums.total for sums in costs.values()))
        each = [(costs.get(planned.id, usual), trials) for planned, trials in cases if planned.agent_calls]
        cost = round(sum(trials * sums.total / sums.known for sums, trials in each), 12)
    return Estimate(
        suite=plan.name,
        variant=plan.variant,
        cases=len(cases),
        trials=sum(left),
        calls=sum(trials * planned.agent_calls for planned, trials in cases),
        conditional=sum(trials for planned, trials in cases if planned.condition),
        top_ups=sum(max(0, MOST_TRIALS - planned.fixed) for planned in plan.cases if planned.fixed),
        judge_calls=sum(
            trials * question.calls
            for planned, trials in cases
            for check in planned.checks
            if not check.skipped
            for question in check.questions
        ),
        user_calls=sum(trials * planned.user_calls for planned, trials in cases),
        user_cost=user_cost and user_cost * sum(left),
        judge_cost=judge_cost and judge_cost * sum(left),
        cost=cost,
        priced_by=priced_by,
        replayable=sum(min(trials, len(one.followed["patterns"])) for one, trials in cases if one.followed),
        warnings=plan.workspace.warnings,
    )


def _last_judge_cost(job: Job, store: Store) -> float | None:
    """Return the judge's cost for one trial, in the suite's last run that had this judge."""
    if not job.run.judge:
        return None
    for run in store.runs():
        same = run.judge and run.judge["fingerprint"] == job.run.judge["fingerprint"]
        if same and run.suite == job.run.suite and (trials := list(grades_of(store, run))):
            cost = ratings_in(store.cases(run), trials).cost
            return None if cost is None else cost / len(trials)
    return None


def _last_user_cost(job: Job, store: Store) -> float | None:
    """Return the simulated user's cost for one trial, in the suite's last run that had this user."""
    if not (users := {planned.fingerprints[USER] for planned in job.plan.cases if planned.user}):
        return None
    for run in store.runs():
        if run.suite == job.run.suite:
            same = [one for one in tallies_of(store, run).whole if one.case.fingerprints.get(USER) in users]
            if usage := user_usage(same):
                return usage.cost and usage.cost / usage.trials
    return None


def _last_costs(job: Job, store: Store) -> tuple[str | None, dict[str, Sums]]:
    """Return the id of the suite's last run that has trials, and each case's costs in it.

    An older run is never used, since it may have had another model.
    """
    for run in store.runs():
        if (run.suite, run.path, run.variant) == (job.run.suite, job.run.path, job.run.variant):
            tallies = tallies_of(store, run).whole
            if any(tally.outcomes.total for tally in tallies):
                costs = {tally.case.id: tally.sums["cost"] for tally in tallies if tally.sums["cost"].known}
                return run.id if costs else None, costs
    return None, {}
