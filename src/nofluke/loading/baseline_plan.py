"""Holding a plan to its baseline: which cases it covers, and what `trials: auto` starts them with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.analysis.baseline_entries import stats_to_data
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, difference_between, masked
from nofluke.core.data import digest
from nofluke.core.fingerprints import (
    Fingerprints,
    differs,
    match_cases,
    same_content,
    same_judge,
    without_former,
)
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.suite import DEFAULT_TRIALS
from nofluke.files.columns import Columns
from nofluke.loading.trial_counts import fewest_trials
from nofluke.stats.decision import first_rounds


@dataclass
class Baseline:
    snapshot: RunSnapshot  # With no cases if its file does not exist yet.
    source: str | None  # What `--baseline` named: a run's id, or a path relative to the store.
    store_flag: list[str]  # For the command that saves it.
    # What `--columns` said of a file of outcomes.
    columns: Columns | None = field(default=None, kw_only=True)
    accept: str | None = field(default=None, kw_only=True)  # The command that brings it up to date.
    # True while `accept` measures cases afresh, when the saved outputs are about to be replaced.
    renewing: bool = field(default=False, kw_only=True)

    def entries(self, cases: Mapping[str, Fingerprints]) -> dict[str, CaseStats]:
        """Return the entry of each of a suite's cases that has one, by its id or by its content."""
        saved = self.snapshot.cases
        hides_ids = any(case.holdout for case in saved.values())
        ids = {masked(key) if hides_ids and masked(key) in saved else key: key for key in cases}
        before = {key: case.fingerprints for key, case in saved.items()}
        matched = match_cases(before, {key: cases[case_id] for key, case_id in ids.items()})
        return {ids[new]: saved[old] for new, old in matched.items()}

    def outputs(self, questions: Mapping[str, Fingerprints]) -> dict[str, list[Any]]:
        """Return the saved outputs of each case. Answers to another input are no use."""
        entries = {} if self.renewing else self.entries(questions)
        return {
            key: entry.outputs
            for key, entry in entries.items()
            if not differs(entry.fingerprints, questions[key], "input")
        }


def in_todays_terms(entry: CaseStats, planned: PlannedCase) -> CaseStats:
    """Return a case's entry with the case's present id, and today's fingerprint for all that is unchanged."""
    fingerprints = {
        name: fingerprint if differs(entry.fingerprints, planned.fingerprints, name) else now
        for name, fingerprint in without_former(entry.fingerprints).items()
        for now in [planned.fingerprints.get(name, fingerprint)]
    }
    today = {check.former: check.fingerprint for check in planned.checks}
    checks = [replace(one, fingerprint=today.get(one.fingerprint, one.fingerprint)) for one in entry.checks]
    judge = entry.judge if is_judged(planned) else None
    holdout = bool(planned.case.holdout)
    return replace(
        entry, id=planned.id, holdout=holdout, fingerprints=fingerprints, checks=checks, judge=judge
    )


def is_judged(planned: PlannedCase) -> bool:
    return any(question.by == "judge" for check in planned.checks for question in check.questions)


def hold_to_baseline(plan: Plan, baseline: Baseline, suite: Sequence[PlannedCase], *, adaptive: bool) -> None:
    """`suite` has every case, selected or not, as choosing some cases does not lose the others."""
    saved, covered, partly_covered = baseline.snapshot.cases, [], []
    entries = baseline.entries({planned.id: planned.fingerprints for planned in suite})
    found = {entry.id for entry in entries.values()}
    lost = [case for case in saved.values() if case.id not in found]
    plan.baseline = {
        "label": baseline.snapshot.label,
        "source": baseline.source,
        "store_flag": baseline.store_flag,
        "accept": baseline.accept,
        "run": baseline.snapshot.run,
        "judge": _least_current_judge(plan, baseline.snapshot, entries),
        "digest": digest([_as_first_read(case) for case in saved.values()]) if saved else None,
        "absent": [case.id for case in lost if not case.holdout],
        "absent_held_out": sum(case.holdout for case in lost),
        "renamed": {
            planned.id: old.id
            for planned in plan.cases
            if (old := entries.get(planned.id)) and old.id != planned.id
            if not old.holdout and not planned.case.holdout
        },
        **({"columns": baseline.columns} if baseline.columns else {}),
    }
    for planned in plan.cases:
        if old := entries.get(planned.id):
            old = in_todays_terms(old, planned)
            planned.baseline = {key: value for key, value in stats_to_data(old).items() if key != "outputs"}
            if planned.id in plan.suite.gate.quarantine:
                continue
            if not difference_between(old.fingerprints, planned.fingerprints):
                covered.append(planned)
            elif _shares_a_check(old, planned):
                partly_covered.append(planned)
    if adaptive and (covered or partly_covered):
        first = first_rounds(len(covered) + len(partly_covered))
        plan.rounds = [first, first]
        for planned in plan.cases:
            planned.trials = max(DEFAULT_TRIALS, fewest_trials(planned, plan.suite.gate))
        for planned in covered:
            planned.trials = planned.fixed = max(first, fewest_trials(planned, plan.suite.gate))
        for planned in partly_covered:  # A new check is tried as often as a new case would be.
            planned.trials = planned.fixed = max(first, planned.trials)


def _shares_a_check(old: CaseStats, planned: PlannedCase) -> bool:
    known = {check.fingerprint for check in old.checks}
    is_same_case = same_content(old.fingerprints, planned.fingerprints)
    return is_same_case and any(check.fingerprint in known for check in planned.checks)


def _as_first_read(case: CaseStats) -> dict[str, Any]:
    """Leave out what format 1 lacked, so that a run that began against such a file can still be resumed."""
    data = stats_to_data(case)
    fingerprints = {
        name: fingerprint for name, fingerprint in without_former(case.fingerprints).items() if name != "meta"
    }
    kept = {key: value for key, value in data.items() if key not in ("judge", "fingerprints")}
    return kept | ({"fingerprints": fingerprints} if fingerprints else {})


def _least_current_judge(
    plan: Plan, snapshot: RunSnapshot, entries: Mapping[str, CaseStats]
) -> dict[str, Any] | None:
    """Return the judge of the plan's entries. If they have several, it is one that is not today's."""
    judges = [old.judge for planned in plan.cases if (old := entries.get(planned.id)) and old.judge]
    today = plan.workspace.judge
    others = [judge for judge in judges if today and not same_judge(judge, today.record)]
    return next(iter(others + judges), snapshot.judge)
