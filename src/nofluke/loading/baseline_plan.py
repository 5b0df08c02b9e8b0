"""Applies a baseline to a plan: gives each case its entry, and sets the first trials of `trials: auto`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from nofluke.analysis.baseline_entries import stats_to_data
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, difference_between, masked
from nofluke.core.data import digest
from nofluke.core.fingerprints import (
    USER,
    Fingerprints,
    differs,
    match_cases,
    only,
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
    """The results that a run is compared with, and where they came from."""

    snapshot: RunSnapshot  # It has no cases if the baseline's file does not exist yet.
    _: KW_ONLY
    source: str | None = None  # What `--baseline` named: a run's id, or a path relative to the store.
    columns: Columns | None = None  # The value of `--columns`, if the source is a file of outcomes.
    accept: str | None = None  # The command that brings it up to date.
    store_flag: list[str] = field(default_factory=list)  # For the commands that a report suggests.
    renewing: bool = False  # True while its saved outputs are about to be replaced, so none is used.

    def entries(self, cases: Mapping[str, Fingerprints]) -> dict[str, CaseStats]:
        """Return the entry of each case that has one. A renamed case is found by its content."""
        saved = self.snapshot.cases
        hides_ids = any(case.holdout for case in saved.values())
        ids = {masked(key) if hides_ids and masked(key) in saved else key: key for key in cases}
        before = {key: case.fingerprints for key, case in saved.items()}
        matched = match_cases(before, {key: cases[case_id] for key, case_id in ids.items()})
        return {ids[new]: saved[old] for new, old in matched.items()}

    def outputs(self, cases: Mapping[str, Fingerprints]) -> dict[str, list[Any]]:
        """Return the saved outputs of each case whose input has not changed."""
        entries = {} if self.renewing else self.entries(cases)
        return {
            k: old.outputs for k, old in entries.items() if not differs(old.fingerprints, cases[k], "input")
        }

    def apply_to(
        self, plan: Plan, every_case: Sequence[PlannedCase], *, adaptive: bool, from_rows: bool
    ) -> None:
        """Copy into the plan all that its run needs of the baseline, so that its verdict never changes.

        `every_case` includes the unselected ones, which must not be reported as absent. `from_rows` says
        that the cases are those of a recording.
        """
        saved = self.snapshot.cases
        entries = self.entries({planned.id: planned.fingerprints for planned in every_case})
        found = {entry.id for entry in entries.values()}
        absent = [case for case in saved.values() if case.id not in found]
        pairs = [(entries[planned.id], planned) for planned in plan.cases if planned.id in entries]
        visible = [(old, new) for old, new in pairs if not (old.holdout or new.case.holdout)]
        plan.baseline = {
            "label": self.snapshot.label,
            "source": self.source,
            "store_flag": self.store_flag,
            "accept": self.accept,
            "run": self.snapshot.run,
            "judge": _judge_to_record(plan, pairs) or self.snapshot.judge,
            "digest": digest([_as_in_format_1(case) for case in saved.values()]) if saved else None,
            "absent": [case.id for case in absent if not case.holdout],
            "absent_held_out": sum(case.holdout for case in absent),
            "renamed": {new.id: old.id for old, new in visible if new.id != old.id},
            "from_rows": from_rows,
        }
        if self.columns:
            plan.baseline["columns"] = self.columns
        pairs = [(in_todays_terms(old, planned), planned) for old, planned in pairs]
        for old, planned in pairs:
            planned.baseline = {key: value for key, value in stats_to_data(old).items() if key != "outputs"}
        if adaptive:
            _set_first_round(plan, pairs)


def in_todays_terms(entry: CaseStats, planned: PlannedCase) -> CaseStats:
    """Return a case's entry with the case's present id, and today's fingerprint for each unchanged part."""
    fingerprints = without_former(entry.fingerprints)
    for name in fingerprints.keys() & planned.fingerprints.keys():
        if not differs(entry.fingerprints, planned.fingerprints, name):
            fingerprints[name] = planned.fingerprints[name]
    if "input" in fingerprints and not differs(entry.fingerprints, planned.fingerprints, USER):
        # Another tool's case now has our input, so a user on one side alone would look like an edit.
        fingerprints.pop(USER, None)
        fingerprints |= without_former(only(planned.fingerprints, (USER,)))
    today = {check.former: check.fingerprint for check in planned.checks}
    checks = [replace(one, fingerprint=today.get(one.fingerprint, one.fingerprint)) for one in entry.checks]
    judge = entry.judge if any(check.asks_judge for check in planned.checks) else None
    holdout = bool(planned.case.holdout)
    return replace(
        entry, id=planned.id, holdout=holdout, fingerprints=fingerprints, checks=checks, judge=judge
    )


def _set_first_round(plan: Plan, pairs: list[tuple[CaseStats, PlannedCase]]) -> None:
    """Set the trials that each case starts with under `trials: auto`, if any can be compared."""
    gate, unchanged, with_new_check = plan.suite.gate, [], []
    for old, planned in pairs:
        if planned.id in gate.quarantine or not same_content(old.fingerprints, planned.fingerprints):
            continue
        if not difference_between(old.fingerprints, planned.fingerprints):
            unchanged.append(planned)
        elif {check.fingerprint for check in old.checks} & {check.fingerprint for check in planned.checks}:
            with_new_check.append(planned)
    if not unchanged and not with_new_check:
        return
    first = first_rounds(len(unchanged) + len(with_new_check))
    plan.rounds = [first, first]
    for planned in plan.cases:
        planned.trials = max(DEFAULT_TRIALS, fewest_trials(planned, gate))
    for planned in unchanged:
        planned.trials = planned.fixed = max(first, fewest_trials(planned, gate))
    for planned in with_new_check:  # A new check is tried as often as a new case would be.
        planned.trials = planned.fixed = max(first, planned.trials)


def _as_in_format_1(case: CaseStats) -> dict[str, Any]:
    """Return an entry without what format 1 lacked, so that a run begun against such a file still resumes."""
    data = {key: value for key, value in stats_to_data(case).items() if key not in ("judge", "fingerprints")}
    fingerprints = without_former(case.fingerprints)
    fingerprints.pop("meta", None)
    return data | {"fingerprints": fingerprints} if fingerprints else data


def _judge_to_record(plan: Plan, pairs: list[tuple[CaseStats, PlannedCase]]) -> dict[str, Any] | None:
    """Return one of the entries' judges, preferring one that differs from today's so that it is reported."""
    today, judges = plan.workspace.judge, [old.judge for old, _ in pairs if old.judge]
    others = [judge for judge in judges if today and not same_judge(judge, today.record)]
    return next(iter(others + judges), None)
