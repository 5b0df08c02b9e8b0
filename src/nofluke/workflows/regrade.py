"""Today's checks on the traces of an earlier run."""

from dataclasses import dataclass, replace

from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.plan import PlannedCase, Selection
from nofluke.core.protocols import Agent, Context, Needs
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.core.score import Grade
from nofluke.core.trace import is_blanked
from nofluke.loading.contests import draft_of
from nofluke.loading.counts import refuse_too_few_trials, warn_of_thin_evidence
from nofluke.loading.suites import Source
from nofluke.reports.exports import check_targets
from nofluke.runner.loop import run_to_end
from nofluke.runner.rivals import Rival
from nofluke.runner.schedule import Job, Watcher
from nofluke.store.store import Store
from nofluke.store.trials import one_trial
from nofluke.workflows.baselines import baseline_again
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run, suite_file_of
from nofluke.workflows.results import one_run
from nofluke.workflows.run import execute


def prepare_regrade(store: Store, wanted: str, suite: Source | None, options: Options) -> Job:
    """Plan the regrade of a run.

    A later variant is compared with the first, which must have met the same checks. So once both are
    planned, the first is regraded here, as a run of its own.
    """
    assert store.path is not None
    earlier = one_run(store, wanted)
    if earlier.regraded_from and not earlier.finished:
        raise NoflukeError(
            f"run {earlier.id} is an unfinished regrade", f"use its source: {earlier.regraded_from}"
        )
    if earlier.rounds and not earlier.finished:  # The looks that are still due could yet find it worse.
        raise NoflukeError(
            f"run {earlier.id} has not finished", f"finish it: nofluke run --resume {earlier.id}"
        )
    source = suite or suite_file_of(earlier, store.path, "name one with --suite")
    original = store.find_run(earlier.regraded_from) if earlier.regraded_from else earlier
    if not original.group or original.is_first_variant:
        return _planned(store, earlier, original, source, options)
    first = store.find_run(earlier.rival or original.group[0])
    job = _planned(store, earlier, original, source, options, rival=first.variant)
    try:
        rival = _planned(store, first, store.find_run(original.group[0]), source, replace(options, name=None))
    except NoflukeError as error:
        error.fix = f"{earlier.variant} is compared with {first.variant}, so keep that variant as it ran"
        raise
    run_to_end(execute([[rival]], store, options, Watcher()))
    job.run.rival, job.plan.workspace.rival = rival.run.id, Rival(store, rival.run)
    return job


def _planned(
    store: Store,
    earlier: RunRecord,
    original: RunRecord,
    source: Source,
    options: Options,
    rival: str | None = None,
) -> Job:
    """Plan one run's regrade. `original` called the agent, and `rival` is the first variant's name."""
    assert store.path is not None
    draft = draft_of(source, original, store.path, with_agent=False)
    draft.rival = None if original.contest else rival  # Pairwise checks have no say in a contest.
    baseline = baseline_again(draft, earlier.baseline, options)
    plan = draft.plan(Selection(**earlier.selection), baseline)
    plan.rounds = earlier.rounds
    check_targets(options.out, plan.workspace.data_files)
    stored = {case.id: (position, case) for position, case in enumerate(store.cases(earlier))}
    unanswered = []
    for planned in plan.cases:
        position, case = stored.get(planned.id, (None, None))
        if case is None or case.fingerprints.get("input") != planned.fingerprints.get("input"):
            position = None
            unanswered.append(planned.id)
        if case is not None:
            planned.trials, planned.fixed = case.trials, case.fixed
        planned.agent = Replay(store, earlier, position, case, planned)
    if len(unanswered) == len(plan.cases):
        raise NoflukeError(f"run {earlier.id} answered none of this suite's cases", "run the suite instead")
    refuse_too_few_trials(plan.cases, draft.loaded, plan.selection.trials)
    warn_of_thin_evidence(plan.cases, plan.workspace)
    if unanswered:
        cases = count(len(unanswered), "new or reworded case")
        plan.workspace.warn(f"{cases}, such as {unanswered[0]}, had no stored answer and stayed ungraded")
    run = new_run(plan, store.path, earlier.seed, options.name)
    run.regraded_from, run.git_commit = original.id, earlier.git_commit
    run.regraded_group, run.contest = original.group, original.contest if original.group else None
    return Job(plan, run)


@dataclass
class Replay(Agent):
    """Hands over one case's stored traces."""

    key = main = "replay"
    replays = True
    store: Store
    run: RunRecord
    position: int | None
    stored: CaseRecord | None
    planned: PlannedCase

    async def answer(self, context: Context) -> None:
        trial = (
            None
            if self.position is None
            else one_trial(self.store, self.run, self.position, context.trial.index)
        )
        if trial is None:
            raise Ungraded(f"run {self.run.id} holds no answer for this trial")
        context.trace = trial.trace
        if trial.status == "ungraded" and not trial.grades:
            raise Ungraded(trial.reason)
        context.carried = self._carried(trial)

    def _carried(self, trial: TrialRecord) -> dict[int, Grade]:
        """The earlier grade stands where the trace no longer has all that the check saw."""
        assert self.stored is not None
        earlier = dict(zip(self.stored.check_fingerprints, trial.grades, strict=False))
        redacted = is_blanked(trial.trace)
        carried = {}
        for position, planned in enumerate(self.planned.checks):
            gone = (
                "folder"
                if Needs.FOLDER in planned.needs
                else "fixture"
                if Needs.FIXTURE in planned.needs
                else ""
            )
            was = earlier.get(planned.fingerprint) or earlier.get(planned.former)
            labelled = was and was.passed is not None and any(one.by == "person" for one in planned.opinions)
            if was and was.status != "skipped" and (gone or redacted or labelled):
                free = [{**judgement, "cost": 0.0, "tokens": 0} for judgement in was.judgements]
                carried[position] = was._replace(check=planned.name, judgements=free)
            elif gone:
                carried[position] = Grade(
                    planned.name, None, None, f"it needs the {gone}, which is gone; run the suite"
                )
            elif redacted:
                carried[position] = Grade(
                    planned.name, None, None, "a secret was blanked out of this trace; run the suite"
                )
        return carried
