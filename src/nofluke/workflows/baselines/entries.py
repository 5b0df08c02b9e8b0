"""Turns a finished run into baseline entries: each case's counts, and a few of its outputs."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan, Selection
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.core.secrets import redact_data
from nofluke.loading.baseline_file import BaselineEntry
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.reports.result import Result
from nofluke.runner.budget import CostLimit
from nofluke.runner.loop import run_to_end
from nofluke.workflows.baselines.output_checks import OutputCheckGrader
from nofluke.workflows.comparisons import snapshot_with_examples

ENOUGH_TRIALS = 10  # With fewer, the gate may not notice that a case has broken.
SAVED_OUTPUTS = 5  # For each case.
_SAVED_FOR_PAIRWISE = 10
_OUTPUT_CHARS = 2000  # A longer output is saved only if a check needs it.
_DISTINCT_OUTPUTS = 200  # How many of a case's outputs are counted, to find the commonest.


class NewEntries:
    """The baseline entries that one run gives, by case id.

    A case in which the agent only crashed gets none, since the gate would then let it go on crashing.
    A run in which half of the cases did so is refused.
    """

    def __init__(self, snapshot: RunSnapshot, run: RunRecord, left_out: dict[str, str]) -> None:
        self._snapshot, self.run = snapshot, run
        self.left_out = left_out  # Why a case's check against `$baseline` could not be measured.
        ran = [case for case in snapshot.cases.values() if case.outcomes.total]
        self.crashed = [case for case in ran if _only_crashed(case)]
        run_id = run.id if run.started else None  # A file of outcomes is not in any store.
        self.entries = {case.id: BaselineEntry(case, run_id) for case in ran if not _only_crashed(case)}
        quarantine = run.gate.get("quarantine") or {}
        crashed = [case for case in self.crashed if case.id not in quarantine]
        if crashed and 2 * len(crashed) >= sum(case.id not in quarantine for case in ran):
            fix = (
                "fix the agent or what it depends on, and measure again; `gate.quarantine` sets a case aside"
            )
            raise NoflukeError(f"run {run.id} cannot be a baseline: {_describe_crashes(crashed)}", fix)

    @property
    def snapshot(self) -> RunSnapshot:
        cases = {case_id: entry.stats for case_id, entry in self.entries.items()}
        return replace(self._snapshot, cases=cases, rounds=None)

    def warnings(self) -> list[str]:
        """Return warnings about what was not saved, and what the gate will be unable to see."""
        cases, warnings = [entry.stats for entry in self.entries.values()], []
        if self.crashed:
            warnings.append(f"{_describe_crashes(self.crashed)}; those were not saved")
        if (fewest := min((case.outcomes.total for case in cases), default=ENOUGH_TRIALS)) < ENOUGH_TRIALS:
            trials = count(fewest, "trial")
            warnings.append(f"with {trials} a case, the gate may miss a broken one; 20 make a good baseline")
        if broken := [case.id for case in cases if not case.outcomes.passed and not case.holdout]:
            some = count(len(broken), "case")
            warnings.append(f"{some} never passed, such as {broken[0]}; the gate will allow that")
        if ungraded := sum(case.outcomes.ungraded for case in cases):
            warnings.append(f"{count(ungraded, 'ungraded trial')} may leave later comparisons undecided")
        if ids := [case_id for case_id in self.left_out if case_id in self.entries]:
            warnings.append(
                f"a check against $baseline could not be measured in {count(len(ids), 'case')}, such as "
                f"{ids[0]}: {self.left_out[ids[0]]}. "
                "The gate treats it as a new check until `nofluke accept` has measured it"
            )
        return warnings


def entries_from(
    result: Result, load_plan: Callable[[], Plan | None] = lambda: None, budget: CostLimit | None = None
) -> NewEntries:
    """Return a run's entries. Its outputs now count as correct, whatever the old baseline made of them.

    `load_plan` and `budget` are for grading the checks that use `$baseline`; see `OutputCheckGrader`.
    """
    summary = result.summary
    if summary.run.was_dropped and not summary.finished:
        fix = f"run it alone, with --variant {summary.run.variant}"
        raise NoflukeError(f"run {summary.run.id} was dropped from a race", fix)
    if not summary.finished:
        fix = f"finish it with `nofluke run --resume {summary.run.id}`, or name another"
        if not summary.run.started:  # It is another tool's.
            fix = "run it again to its end, or name another"
        raise NoflukeError(f"run {summary.run.id} has not finished", fix)
    snapshot = snapshot_with_examples(result.store, summary.run, summary.all_tallies)
    outputs, to_grade = _passing_outputs(result), []
    for position, tally in enumerate(summary.tallies):
        case, stats = tally.case, snapshot.cases[tally.case.id]
        if not case.holdout:
            stats.outputs = [json.loads(text) for text in _outputs_to_save(outputs[position], case)]
        if case.baseline_checks or case.skipped_checks:  # No later run could match this score.
            stats.samples.pop("score", None)
            stats.graded = False
        if set(case.baseline_checks) - set(case.pairwise_checks) and stats.outcomes.total:
            unique = {trials[0] for trials in outputs[position].values() if len(trials) == 1}
            to_grade.append((position, stats, unique))
    grader = OutputCheckGrader(result, load_plan, budget)
    if to_grade:
        run_to_end(grader.grade_cases(to_grade))
    return NewEntries(snapshot, summary.run, grader.left_out)


def plan_for_grading(planner: Planner) -> Plan:
    """Plan every case of a suite that is about to be saved, so that no check sees the old outputs."""
    return planner.plan(Selection(holdout=True), Baseline(RunSnapshot("", {}), renewing=True), alone=False)


def _only_crashed(case: CaseStats) -> bool:
    return case.outcomes.error > 0 and not case.outcomes.passed and not case.outcomes.failed


def _describe_crashes(cases: list[CaseStats]) -> str:
    examples = (f", such as {case.id} ({case.failure['reason']})" for case in cases if case.failure)
    return f"the agent only crashed in {count(len(cases), 'case')}{next(examples, '')}"


def _passing_outputs(result: Result) -> dict[int, dict[str, list[int]]]:
    """Return, by case position, the outputs that may be saved (as JSON) and the trials that gave each."""
    outputs: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for trial in result.trials():
        case, seen = result.case_of(trial), outputs[trial.case]
        if not case.checks or not _passed_other_checks(trial, case):
            continue
        # Redacted again, since a later trial may have revealed that a value is a secret.
        text = json.dumps(redact_data(trial.trace.output), sort_keys=True)
        if _is_pairwise(case):
            has_room = sum(map(len, seen.values())) < _SAVED_FOR_PAIRWISE
        else:
            has_room = text in seen or len(seen) < _DISTINCT_OUTPUTS
        if has_room and (case.baseline_checks or len(text) <= _OUTPUT_CHARS):
            seen.setdefault(text, []).append(trial.index)
    return outputs


def _outputs_to_save(trials_by_output: dict[str, list[int]], case: CaseRecord) -> list[str]:
    counts = Counter({text: len(trials) for text, trials in trials_by_output.items()})
    if _is_pairwise(case):  # A fair sample with its repeats, so that an unchanged agent wins half the time.
        return sorted(counts.elements())
    commonest = sorted(counts, key=lambda text: (-counts[text], text))[:SAVED_OUTPUTS]
    # A match with any saved output will pass, so a rare mistake must not be among them.
    least = max(counts.values(), default=0) / 2 if case.baseline_checks else 0
    return sorted(text for text in commonest if counts[text] >= least)


def _is_pairwise(case: CaseRecord) -> bool:
    return any(question.against == "baseline" for question in case.questions)


def _passed_other_checks(trial: TrialRecord, case: CaseRecord) -> bool:
    """Tell whether a trial passed, leaving out its checks against a baseline or another variant."""
    ignored = {*case.baseline_checks, *case.pairwise_checks}
    if not trial.grades or not ignored:
        return trial.status == "passed"
    return all(grade.passed for position, grade in enumerate(trial.grades) if position not in ignored)
