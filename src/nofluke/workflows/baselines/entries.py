"""A run as a baseline: the outputs that it keeps of each case, and the counts that go with them."""

import json
from collections import Counter, defaultdict
from dataclasses import replace

from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.results import CaseRecord, Status, TrialRecord
from nofluke.core.secrets import redact_data
from nofluke.reports.result import Result
from nofluke.runner.loop import run_to_end
from nofluke.workflows.baselines.output_checks import OutputCheckGrader
from nofluke.workflows.results import snapshot_with_examples

OUTPUTS = 5  # Saved for each case.
_RIVALS = 10  # Likewise, for a pairwise judge.
_OUTPUT_CHARS = 2000  # A longer one is saved only if a check needs it.
_DISTINCT = 200  # Outputs of one case that are counted, to find the commonest.


def snapshot_to_save(result: Result, recount: OutputCheckGrader | None = None) -> RunSnapshot:
    """Saving a run says that its answers are right, whatever the old baseline made of them."""
    summary = result.summary
    if not summary.finished:
        fix = f"finish it with `nofluke run --resume {summary.run.id}`, or name another"
        raise NoflukeError(f"run {summary.run.id} has not finished", fix)
    snapshot = snapshot_with_examples(result.store, summary.run, summary.all_tallies)
    cases = [tally.case for tally in summary.tallies]
    seen: list[Counter[str]] = [Counter() for _ in cases]
    first_with: defaultdict[int, dict[str, int]] = defaultdict(dict)  # The trial that gave each output.
    for trial in result.trials():
        case, counted = cases[trial.case], seen[trial.case]
        if case.checks and _status_otherwise(trial, case) == "passed":
            text = _text(trial)
            has_room = (
                counted.total() < _RIVALS if _duels(case) else text in counted or len(counted) < _DISTINCT
            )
            if has_room and (case.baseline_checks or len(text) <= _OUTPUT_CHARS):
                counted[text] += 1
                first_with[trial.case].setdefault(text, trial.index)
    for case, counted in zip(cases, seen, strict=True):
        snapshot.cases[case.id].outputs = [] if case.holdout else list(map(json.loads, _kept(counted, case)))
        if case.baseline_checks or case.skipped_checks:  # Its score is not one that a later run could match.
            snapshot.cases[case.id].samples.pop("score", None)
            snapshot.cases[case.id].graded = False
    due = [
        (
            at,
            snapshot.cases[case.id],
            {index for text, index in first_with[at].items() if seen[at][text] == 1},
        )
        for at, case in enumerate(cases)
        if {*case.baseline_checks} - {*case.pairwise_checks} and snapshot.cases[case.id].outcomes.total
    ]
    if due:
        run_to_end((recount or OutputCheckGrader(result)).apply(due))
    return replace(
        snapshot,
        cases={key: case for key, case in snapshot.cases.items() if case.outcomes.total},
        rounds=None,
    )


def only_crashed(case: CaseStats) -> bool:
    """Tell whether the agent never answered. An entry of that would let it go on crashing."""
    return case.outcomes.error > 0 == case.outcomes.passed + case.outcomes.failed


def without_crashed(snapshot: RunSnapshot, result: Result) -> tuple[RunSnapshot, list[CaseStats]]:
    """Return the side without the cases that only crashed, and those cases. Refuse a run that has many."""
    run = result.summary.run
    crashed = [case for case in snapshot.cases.values() if only_crashed(case)]
    quarantine = run.gate.get("quarantine") or {}
    counted = [case for case in crashed if case.id not in quarantine]
    if counted and 2 * len(counted) >= len(snapshot.cases.keys() - quarantine.keys()):
        raise NoflukeError(
            f"run {run.id} is no baseline: {describe_crashes(counted)}",
            "mend the agent or what it depends on, and measure again; `gate.quarantine` sets a case aside",
        )
    return replace(
        snapshot, cases={key: case for key, case in snapshot.cases.items() if not only_crashed(case)}
    ), crashed


def describe_crashes(cases: list[CaseStats]) -> str:
    example = next((case for case in cases if case.failure), None)
    cause = f", such as {example.id} ({example.failure['reason']})" if example and example.failure else ""
    return f"the agent only crashed in {count(len(cases), 'case')}{cause}"


def _text(trial: TrialRecord) -> str:
    """Return the output as JSON. It is blanked again, as a later trial may have given its secret away."""
    return json.dumps(redact_data(trial.trace.output), sort_keys=True)


def _duels(case: CaseRecord) -> bool:
    return any(question.against == "baseline" for question in case.questions)


def _kept(counted: Counter[str], case: CaseRecord) -> list[str]:
    if _duels(case):  # A fair sample, repeats and all, so that an unchanged agent wins as often as it loses.
        return sorted(counted.elements())
    commonest = sorted(counted, key=lambda text: (-counted[text], text))[:OUTPUTS]
    # Any saved output will pass, so a rare slip must not be among them.
    least = max(counted.values(), default=0) / 2 if case.baseline_checks else 0
    return sorted(text for text in commonest if counted[text] >= least)


def _status_otherwise(trial: TrialRecord, case: CaseRecord) -> Status:
    """Leaving out the checks against a baseline or a rival."""
    apart = {*case.baseline_checks, *case.pairwise_checks}
    if not trial.grades or not apart:
        return trial.status
    fingerprints = {one.passed for position, one in enumerate(trial.grades) if position not in apart}
    return "failed" if False in fingerprints else "ungraded" if None in fingerprints else "passed"
