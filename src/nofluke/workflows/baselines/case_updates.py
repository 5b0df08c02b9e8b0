"""What `accept` must do for each case: keep its entry, grade its saved trials again, or call the agent."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

from nofluke.analysis.baseline_entries import stats_to_data
from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.snapshots import DEFINING, CaseStats, difference_between, with_checks
from nofluke.core.conditions import Condition
from nofluke.core.fingerprints import only, same_content, same_judge, without_former
from nofluke.core.patterns import ERROR, FAILED, PASSED, UNGRADED
from nofluke.core.plan import PlannedCase
from nofluke.loading.baseline_file import BaselineEntry
from nofluke.loading.baseline_plan import in_todays_terms, is_judged
from nofluke.reports.accepted import Kind
from nofluke.workflows.baselines.output_checks import count_by_check
from nofluke.workflows.baselines.saved_traces import SavedTrials, TraceFinder
from nofluke.workflows.records import case_record
from nofluke.workflows.replay import Replay


@dataclass
class CaseUpdate:
    """One case's way to its new entry. With neither `entry` nor `trials`, the agent is called."""

    planned: PlannedCase
    old: BaselineEntry | None
    kind: Kind | None  # None if nothing changes.
    reason: str | None = None
    entry: BaselineEntry | None = None
    trials: SavedTrials | None = None

    @property
    def calls_agent(self) -> bool:
        return self.entry is None and self.trials is None


@dataclass
class UpdatePlanner:
    finder: TraceFinder
    judge: Mapping[str, Any] | None  # The record of today's.
    judge_models: list[str]  # The versions that it was last seen to answer with, if that is known.
    upgrading: bool  # The file is of format 1.

    def step_for(self, planned: PlannedCase, old: BaselineEntry | None, *, afresh: bool) -> CaseUpdate:
        if old is None:
            return CaseUpdate(planned, old, "new")
        was = in_todays_terms(old.stats, planned)
        edited = difference_between(was.fingerprints, planned.fingerprints)
        if not same_content(was.fingerprints, planned.fingerprints):
            return CaseUpdate(planned, old, "edited", f"{edited} edited")
        if afresh:
            return CaseUpdate(planned, old, "remeasured")
        if not edited and not was.outcomes.passed + was.outcomes.failed:
            return CaseUpdate(planned, old, "remeasured", "no trial was graded")
        judge_changed = self._judge_changed(was)
        reason = "the judge changed" if judge_changed else "checks edited" if edited else None
        if reason is None and _outputs_are_wrong(old.stats, planned):
            reason = "its saved outputs do not fit"
        if reason is None:
            return self._kept(planned, old, was)
        if (saved := self.finder.find(old)) is not None:
            saved.checks = _still_valid(saved.checks, planned, judge_changed=judge_changed)
            if all(map(replay_of(planned, saved).can_grade, saved.trials)):
                return CaseUpdate(planned, old, "regraded", reason, trials=saved)
        if edited and not judge_changed and (fewer := _without_removed_checks(was, planned)):
            return CaseUpdate(planned, old, "regraded", "a check was removed", BaselineEntry(fewer, old.run))
        return CaseUpdate(
            planned,
            old,
            "edited",
            f"{reason}, and its traces {'cannot show it' if saved else 'were not kept'}",
        )

    def _judge_changed(self, was: CaseStats) -> bool:
        if not was.judge or not self.judge:
            return False
        other_version = was.judge["models"] and self.judge_models and was.judge["models"] != self.judge_models
        return bool(other_version) or not same_judge(was.judge, self.judge)

    def _kept(self, planned: PlannedCase, old: BaselineEntry, was: CaseStats) -> CaseUpdate:
        now = _stamped(was, planned)
        if now.judge and self.judge and "content" not in now.judge:
            now.judge = {**now.judge, "content": self.judge["content"]}
        if self.upgrading:
            self._add_counts_by_check(now, planned, old)
        data = stats_to_data(now)
        if data == stats_to_data(old.stats) and not self.upgrading:
            return CaseUpdate(planned, old, None, entry=old)
        kind: Kind = "upgraded" if data["id"] == old.stats.id else "renamed"
        return CaseUpdate(planned, old, kind, entry=BaselineEntry(now, old.run))

    def _add_counts_by_check(self, stats: CaseStats, planned: PlannedCase, old: BaselineEntry) -> None:
        """Format 1 counted whole cases. Add each check's counts where they can be known with no call."""
        if any(check.against_baseline or check.skipped for check in planned.checks):
            return
        saved, outcomes = self.finder.find(old), stats.outcomes
        if saved and saved.checks == [check.former for check in planned.checks]:
            counted = replace(stats)
            count_by_check(counted, case_record(planned), saved.trials)
            if counted.outcomes == outcomes:
                stats.checks, stats.patterns = counted.checks, counted.patterns
                return
        score, checks = stats.samples.get("score"), len(planned.checks)
        is_plain = (
            score and isclose(score.mean * score.size, outcomes.passed, rel_tol=1e-5) and not stats.graded
        )
        if is_plain and (checks == 1 or not outcomes.failed + outcomes.ungraded):
            letters = {
                PASSED: outcomes.passed,
                FAILED: outcomes.failed,
                ERROR: outcomes.error,
                UNGRADED: outcomes.ungraded,
            }
            stats.patterns = {letter * checks: trials for letter, trials in letters.items() if trials}
            stats.checks = [
                CheckStats(name=check.name, fingerprint=check.fingerprint, weight=check.weight)
                for check in planned.checks
            ]


def replay_of(planned: PlannedCase, saved: SavedTrials) -> Replay:
    return Replay(planned, saved.trials.__getitem__, saved.checks, saved.run, keeps_grades=True)


def _still_valid(graded_by: list[str], planned: PlannedCase, *, judge_changed: bool) -> list[str]:
    """Blank the fingerprints of the checks whose earlier grades another judge gave."""
    judged = (check for check in planned.checks if any(one.by == "judge" for one in check.questions))
    stale = (
        {fingerprint for check in judged for fingerprint in (check.fingerprint, check.former)}
        if judge_changed
        else ()
    )
    return ["" if fingerprint in stale else fingerprint for fingerprint in graded_by]


def _outputs_are_wrong(entry: CaseStats, planned: PlannedCase) -> bool:
    """Tell whether `$baseline` would meet other outputs than those that the entry's counts were made with."""
    if not any(check.against_baseline for check in planned.checks):
        return False
    if planned.case.holdout:
        return not entry.holdout
    return not entry.outputs and entry.outcomes.passed > 0


def _stamped(stats: CaseStats, planned: PlannedCase) -> CaseStats:
    """Return an entry that is known to be of today's case, with today's fingerprints and names."""
    names: dict[str, list[str]] = {}
    for check in reversed(planned.checks):
        names.setdefault(check.fingerprint, []).append(check.name)
    checks = [replace(one, name=(names.get(one.fingerprint) or [one.name]).pop()) for one in stats.checks]
    return replace(stats, checks=checks, fingerprints=without_former(only(planned.fingerprints, DEFINING)))


def _without_removed_checks(was: CaseStats, planned: PlannedCase) -> CaseStats | None:
    """Return the entry for today's checks, if it has the counts of them all."""
    wanted, positions = Counter(check.fingerprint for check in planned.checks), []
    for position, check in enumerate(was.checks):
        if wanted[check.fingerprint]:
            wanted[check.fingerprint] -= 1
            positions.append(position)
    if wanted.total() or _outputs_are_wrong(was, planned):
        return None
    fewer = _stamped(with_checks(was, positions), planned)
    fewer.failure = None  # It may be that of a removed check.
    fewer.judge = fewer.judge if is_judged(planned) else None
    return fewer if fewer.outcomes.ungraded <= was.outcomes.ungraded else None


def with_saved_results(condition: Condition, saved: Mapping[str, CaseStats]) -> Condition:
    """Return a `when` in which the cases that are not being run stand for their results in the baseline."""

    def value(match: re.Match[str]) -> str:
        case_id, field = condition.mentions[match[0]]
        if case_id not in saved:
            return match[0]
        outcomes, score = saved[case_id].outcomes, saved[case_id].samples.get("score")
        rate = outcomes.passed / max(1, outcomes.total - outcomes.ungraded)
        return repr({"score": score.mean if score else rate, "pass_rate": rate, "passed": rate == 1}[field])

    left = {name: mention for name, mention in condition.mentions.items() if mention[0] not in saved}
    return Condition(re.sub(r"\b_\d+\b", value, condition.expression), left)
