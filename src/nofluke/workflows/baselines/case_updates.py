"""Decides what `accept` does for each case: keep its entry, regrade its saved trials, or call the agent."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

from nofluke.analysis.baseline_entries import stats_to_data
from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.snapshots import DEFINING, CaseStats, difference_between, with_checks
from nofluke.core.fingerprints import only, same_content, same_judge, without_former
from nofluke.core.patterns import ERROR, FAILED, PASSED, UNGRADED
from nofluke.core.plan import PlannedCase
from nofluke.loading.baseline_file import FORMAT, BaselineEntry, key_of
from nofluke.loading.baseline_plan import in_todays_terms
from nofluke.reports.accepted import BaselineChange, ChangeKind
from nofluke.workflows.baselines.output_checks import count_by_check
from nofluke.workflows.baselines.saved_traces import SavedTrials, TraceFinder
from nofluke.workflows.records import case_record
from nofluke.workflows.stored_answers import StoredAnswers


@dataclass
class CaseUpdate:
    """How one case gets its new entry."""

    planned: PlannedCase
    old: BaselineEntry | None
    kind: ChangeKind | None  # None if nothing changes.
    reason: str | None = None
    entry: BaselineEntry | None = None  # The new entry, once it is known.
    trials: SavedTrials | None = None  # The trials to grade again, if that is enough.

    @property
    def calls_agent(self) -> bool:
        return self.entry is None and self.trials is None

    def keep_old_entry(self) -> None:
        """Leave a case that could not be measured with its old entry, under its present id."""
        self.kind = None
        if old := self.old:
            stats = replace(old.stats, id=self.planned.id, holdout=bool(self.planned.case.holdout))
            self.entry = old if key_of(stats) == old.stats.id else BaselineEntry(stats, old.run)

    def change(self, kind: ChangeKind) -> BaselineChange:
        """Return the line of `accept`'s report for this case."""
        holdout = bool(self.planned.case.holdout)
        change = BaselineChange(id=self.planned.id, kind=kind, holdout=holdout, reason=self.reason)
        old = self.old.stats if self.old else None
        if old and old.id != self.planned.id and not old.holdout:
            change.renamed_from = old.id
        if self.entry and kind not in ("renamed", "upgraded", "removed"):
            change.before, change.after = old.outcomes if old else None, self.entry.stats.outcomes
        return change


@dataclass
class UpdatePlanner:
    """Picks the cheapest update that leaves a case's entry true."""

    finder: TraceFinder
    judge: Mapping[str, Any] | None  # The record of the suite's present judge.
    judge_models: list[str]  # The model versions that it last answered with, if known.
    file_format: int

    def update_for(self, planned: PlannedCase, old: BaselineEntry | None, is_selected: bool) -> CaseUpdate:
        """Return the update for a case. One that the user selected is always measured again."""
        if old is None:
            return CaseUpdate(planned, old, "new")
        stats = in_todays_terms(old.stats, planned)
        edited = difference_between(stats.fingerprints, planned.fingerprints)
        if not same_content(stats.fingerprints, planned.fingerprints):
            return CaseUpdate(planned, old, "edited", f"{edited} edited")
        if is_selected:
            return CaseUpdate(planned, old, "remeasured")
        if not edited and not stats.outcomes.passed + stats.outcomes.failed:
            return CaseUpdate(planned, old, "remeasured", "no trial was graded")
        if judge_changed := self._judge_changed(stats):
            reason = "the judge changed"
        elif edited:
            reason = "checks edited"
        elif _outputs_are_stale(old.stats, planned):
            reason = "its saved outputs do not fit"
        else:
            return self._without_grading(planned, old, stats)
        if saved := self.finder.find(old):
            if judge_changed:  # Blank the judged checks' fingerprints, so that their grades are not kept.
                judged = [check for check in planned.checks if check.asks_judge]
                stale = {key for check in judged for key in (check.fingerprint, check.former)}
                saved.checks = ["" if fingerprint in stale else fingerprint for fingerprint in saved.checks]
            if all(map(answers_from(planned, saved).can_grade, saved.trials)):
                return CaseUpdate(planned, old, "regraded", reason, trials=saved)
        if edited and not judge_changed and (fewer := _without_removed_checks(stats, planned)):
            return CaseUpdate(planned, old, "regraded", "a check was removed", BaselineEntry(fewer, old.run))
        traces = "cannot show it" if saved else "were not kept"
        return CaseUpdate(planned, old, "edited", f"{reason}, and its traces {traces}")

    def _judge_changed(self, stats: CaseStats) -> bool:
        if not stats.judge or not self.judge:
            return False
        if stats.judge["models"] and self.judge_models and stats.judge["models"] != self.judge_models:
            return True
        return not same_judge(stats.judge, self.judge)

    def _without_grading(self, planned: PlannedCase, old: BaselineEntry, stats: CaseStats) -> CaseUpdate:
        """Return the update for a case whose counts still hold. Its names or the file's format may change."""
        stats = _with_todays_names(stats, planned)
        if stats.judge and self.judge and "content" not in stats.judge:
            stats.judge = {**stats.judge, "content": self.judge["content"]}
        if self.file_format < FORMAT:
            self._add_counts_by_check(stats, planned, old)
        elif stats_to_data(stats) == stats_to_data(old.stats):
            return CaseUpdate(planned, old, None, entry=old)
        kind: ChangeKind = "upgraded" if key_of(stats) == old.stats.id else "renamed"
        return CaseUpdate(planned, old, kind, entry=BaselineEntry(stats, old.run))

    def _add_counts_by_check(self, stats: CaseStats, planned: PlannedCase, old: BaselineEntry) -> None:
        """Add the counts for each check, which format 1 lacks, where they can be known without a call."""
        if any(check.against_baseline or check.skipped for check in planned.checks):
            return
        saved, outcomes = self.finder.find(old), stats.outcomes
        if saved and saved.checks == [check.former for check in planned.checks]:
            counted = replace(stats)
            count_by_check(counted, case_record(planned), saved.trials)
            if counted.outcomes == outcomes:
                stats.checks, stats.patterns = counted.checks, counted.patterns
                return
        # Without the trials, the counts are known only if each trial's checks agreed, and scored 0 or 1.
        score, checks = stats.samples.get("score"), len(planned.checks)
        is_binary = score and isclose(score.mean * score.size, outcomes.passed, rel_tol=1e-5)
        if is_binary and not stats.graded and (checks == 1 or not outcomes.failed + outcomes.ungraded):
            letters = {PASSED: outcomes.passed, FAILED: outcomes.failed}
            letters |= {ERROR: outcomes.error, UNGRADED: outcomes.ungraded}
            stats.patterns = {letter * checks: trials for letter, trials in letters.items() if trials}
            stats.checks = [
                CheckStats(name=check.name, fingerprint=check.fingerprint, weight=check.weight)
                for check in planned.checks
            ]


def answers_from(planned: PlannedCase, saved: SavedTrials) -> StoredAnswers:
    return StoredAnswers(planned, saved.trials.__getitem__, saved.checks, saved.run, keeps_grades=True)


def _outputs_are_stale(stats: CaseStats, planned: PlannedCase) -> bool:
    """Tell whether `$baseline` would now see other outputs than those that the entry was counted with."""
    if not any(check.against_baseline for check in planned.checks):
        return False
    if planned.case.holdout:
        return not stats.holdout
    return not stats.outputs and stats.outcomes.passed > 0


def _with_todays_names(stats: CaseStats, planned: PlannedCase) -> CaseStats:
    """Return an entry that is known to describe this case, with its present fingerprints and check names."""
    names: dict[str, list[str]] = {}
    for check in reversed(planned.checks):
        names.setdefault(check.fingerprint, []).append(check.name)
    checks = [replace(one, name=(names.get(one.fingerprint) or [one.name]).pop()) for one in stats.checks]
    return replace(stats, checks=checks, fingerprints=without_former(only(planned.fingerprints, DEFINING)))


def _without_removed_checks(stats: CaseStats, planned: PlannedCase) -> CaseStats | None:
    """Return the entry narrowed to the case's present checks, or None if it lacks the counts of one."""
    wanted, positions = Counter(check.fingerprint for check in planned.checks), []
    for position, check in enumerate(stats.checks):
        if wanted[check.fingerprint]:
            wanted[check.fingerprint] -= 1
            positions.append(position)
    if wanted.total() or _outputs_are_stale(stats, planned):
        return None
    fewer = _with_todays_names(with_checks(stats, positions), planned)
    fewer.failure = None  # The example may be a failure of a removed check.
    return fewer if fewer.outcomes.ungraded <= stats.outcomes.ungraded else None
