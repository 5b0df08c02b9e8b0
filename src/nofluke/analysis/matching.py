"""Pair up the cases of two snapshots, on the checks that they have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.analysis.snapshots import CaseStats, RunSnapshot, difference_between, masked, with_checks
from nofluke.core.fingerprints import match_cases, same_content, same_judge
from nofluke.core.results import StatusCounts

Pair = tuple[CaseStats, CaseStats]  # Where both have checks, they are the same ones in the same order.


@dataclass
class Matching:
    """The paired cases of two snapshots, and what was left out."""

    pairs: list[Pair] = field(default_factory=list)
    not_compared: dict[str, str] = field(default_factory=dict)  # Why, by id. No held-out case is named.
    earlier_ids: dict[str, str] = field(default_factory=dict)  # By the id that each case has now.
    new_check_names: dict[str, list[str]] = field(default_factory=dict)  # Case ids, by check name.
    new_checks: dict[str, list[int]] = field(default_factory=dict)  # New or edited checks, by case id.
    lost_checks: list[str] = field(default_factory=list)  # Fingerprints that only the earlier run has.
    quarantined: set[str] = field(default_factory=set)
    other_judge: set[str] = field(default_factory=set)  # The ids of cases whose judge has changed.
    judges: tuple[Mapping[str, Any], Mapping[str, Any]] | None = None  # Those of one such case, then and now.

    def add(self, old: CaseStats, new: CaseStats, judges_differ: bool) -> str | None:
        """Pair two cases on what they share. If that is nothing, return why."""
        edited = difference_between(old.fingerprints, new.fingerprints)
        by_check = bool(old.checks and new.checks) and same_content(old.fingerprints, new.fingerprints)
        if edited and not by_check:
            return f"{edited} edited"
        if not old.outcomes.total or not (new.outcomes.total or new.skipped_trials):
            return "no trials in one of the runs"
        shared = shared_checks(old, new) if by_check else []
        if edited and not shared:
            return f"{edited} edited"
        if edited:
            kept, known = {at for at, _ in shared}, {at for _, at in shared}
            self.lost_checks += [check.fingerprint for at, check in enumerate(old.checks) if at not in kept]
            if added := [at for at in range(len(new.checks)) if at not in known]:
                self.new_checks[new.id] = added
            if not new.holdout:
                for name in dict.fromkeys(new.checks[at].name for at in added):
                    self.new_check_names.setdefault(name, []).append(new.id)
        if judges_differ:
            self.other_judge.add(new.id)
            if not (shared := [(was, at) for was, at in shared if not new.checks[at].judged]):
                return "judge changed"
        if not shared or (not edited and not judges_differ and len(shared) < len(new.checks)):
            old = replace(old, checks=[])  # Compare the case only as a whole.
        elif edited or judges_differ or any(was != at for was, at in shared):
            old = with_checks(old, [was for was, _ in shared])
            new = with_checks(new, [at for _, at in shared])
        if new.skipped_trials:
            unknown = StatusCounts(ungraded=max(new.skipped_trials, old.outcomes.total))
            new = replace(new, outcomes=unknown, common=unknown, whole=unknown)
        self.pairs.append((old, new))
        return None


def match(before: RunSnapshot, after: RunSnapshot, *, any_judge: bool, renames: bool) -> Matching:
    """Pair the cases of two snapshots. Unless `any_judge`, verdicts of two judges are not compared.

    With `renames`, a case whose id has changed is found by its content.
    """
    matching, earlier = Matching(), _earlier_cases(before, after, renames)
    for new in after.cases.values():
        why: str | None = "new"
        if old := earlier.get(new.id):
            matching.earlier_ids[new.id] = old.id
        if new.quarantine:
            why = f"quarantined: {new.quarantine}"
            matching.quarantined.add(new.id)
        elif old:
            if new.followed and new.followed.run != before.run and before.replayed_by != after.run:
                new = replace(new, followed=None)  # It followed some other run.
            was, now = old.judge or before.judge or {}, new.judge or after.judge or {}
            changed = not any_judge and any(check.judged for check in new.checks) and is_other_judge(was, now)
            why = matching.add(old, new, changed)
            if new.id in matching.other_judge:
                matching.judges = was, now
        if why and not new.holdout:
            matching.not_compared[new.id] = why
    found = set(matching.earlier_ids.values())
    gone = [case.id for case in before.cases.values() if case.id not in found and not case.holdout]
    matching.not_compared |= {case_id: "not in this run" for case_id in gone if case_id not in after.cases}
    return matching


def _earlier_cases(before: RunSnapshot, after: RunSnapshot, renames: bool) -> dict[str, CaseStats]:
    """Return, by its id now, each case as the earlier snapshot has it."""
    # A baseline file hides the ids of held-out cases.
    has_held_out = any(case.holdout for case in before.cases.values())
    ids = {masked(case_id): case_id for case_id in after.cases} if has_held_out else {}
    cases = {
        case.id if case.id in after.cases else ids.get(case.id, case.id): case
        for case in before.cases.values()
    }
    if not renames:
        return {case_id: cases[case_id] for case_id in after.cases if case_id in cases}
    fingerprints = ({key: case.fingerprints for key, case in run.items()} for run in (cases, after.cases))
    return {
        case_id: cases[was]
        for case_id, was in match_cases(*fingerprints).items()
        if case_id == was or _have_a_check_in_common(cases[was], after.cases[case_id])
    }


def _have_a_check_in_common(old: CaseStats, new: CaseStats) -> bool:
    return not difference_between(old.fingerprints, new.fingerprints) or bool(shared_checks(old, new))


def shared_checks(old: CaseStats, new: CaseStats) -> list[tuple[int, int]]:
    """Return the positions, then and now, of each check that was not edited."""
    unmatched: dict[str, list[int]] = {}
    for position, check in enumerate(old.checks):
        unmatched.setdefault(check.fingerprint, []).append(position)
    return [
        (unmatched[check.fingerprint].pop(0), position)
        for position, check in enumerate(new.checks)
        if unmatched.get(check.fingerprint)
    ]


def two_judges(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Name two judges so that a reader can tell them apart."""
    names = [", ".join(map(str, one["models"])) or str(one.get("name")) for one in (old, new)]
    return " and ".join(names) if names[0] != names[1] else f"{names[0]}, set up in two ways"


def is_other_judge(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> bool:
    """Tell whether a judge was set up in another way, or another version of its model answered."""
    if not old or not new:
        return False
    other_version = old["models"] and new["models"] and old["models"] != new["models"]
    return bool(other_version) or not same_judge(old, new)
