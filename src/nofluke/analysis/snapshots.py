"""Snapshots: a run or a baseline, reduced to the counts and sums that a comparison needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nofluke.analysis.check_stats import (
    CheckStats,
    checks_of,
    narrowed,
    patterns_of,
    score_of,
    uncounted_checks,
)
from nofluke.core.data import digest
from nofluke.core.fingerprints import CASE_CONTENT, differs, only
from nofluke.core.patterns import Patterns, outcomes_of
from nofluke.core.results import FollowingTrial, RunRecord, StatusCounts, Tallies, Tally
from nofluke.stats.decision import Rounds
from nofluke.stats.means import Sample

# A case is the same in two runs if these fingerprints match, where both runs have them.
DEFINING = (*CASE_CONTENT, "checks")
_MASK = "held-out:"


class Followed(NamedTuple):
    """The trials of a replayed case, and their originals."""

    run: str  # The originals'.
    original_checks: dict[str, int]  # Each check's position in an original's pattern, by its fingerprint.
    originals: list[str]  # Their patterns.
    checks: dict[str, int]  # The same for this run, without the checks that cannot be compared across runs.
    trials: list[FollowingTrial]


@dataclass(kw_only=True, slots=True)
class CaseStats:
    """One case's results. `outcomes`, `samples` and `patterns` count only trials fixed in advance."""

    id: str
    outcomes: StatusCounts = field(default_factory=StatusCounts)
    samples: dict[str, Sample] = field(default_factory=dict)  # By metric.
    graded: bool = False  # A trial passed with a score below 1, so its score says more than its status.
    fingerprints: dict[str, str] = field(default_factory=dict)
    holdout: bool = False
    failure: dict[str, Any] | None = None  # One example's `reason` and `output`.
    outputs: list[Any] = field(default_factory=list)  # Passing ones, for checks against `$baseline`.
    skipped_trials: int = 0  # The planned trials, if `when` skipped the case.
    common: StatusCounts | None = None  # As in `Tallies`. A baseline has neither `common` nor `whole`.
    whole: StatusCounts | None = None
    checks: list[CheckStats] = field(default_factory=list)  # Empty if only the whole case was counted.
    patterns: Patterns = field(default_factory=dict)
    common_patterns: Patterns | None = None
    whole_patterns: Patterns | None = None
    judge: dict[str, Any] | None = None  # The one that graded its judged checks, if it has any.
    quarantine: str | None = None  # The reason, if it is quarantined.
    followed: Followed | None = None  # In the rounds that every case had.

    @property
    def all_outcomes(self) -> StatusCounts:
        return self.whole or self.outcomes


@dataclass
class RunSnapshot:
    label: str
    cases: dict[str, CaseStats]
    finished: bool = True
    rounds: Rounds | None = None
    suite: str | None = None
    run: str | None = None  # The id of the run that it is, or was saved from.
    picked_from: str | None = None  # The run in which its cases were picked for failing.
    judge: dict[str, Any] | None = None  # Its `name`, `fingerprint` and `models`.
    accept: str | None = None  # For a run's baseline, the command that brings it up to date.
    was_dropped: bool = False  # From a race.
    replayed_by: str | None = (
        None  # For a run's baseline, that run's id if it followed the baseline's trials.
    )


def masked(case_id: str) -> str:
    """Return a held-out case's id for a baseline file, hashed so that no reader learns which case fell."""
    return case_id if case_id.startswith(_MASK) else _MASK + digest(case_id)


def difference_between(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Name the part of a case that was edited, going by its old and new fingerprints."""
    return next((name for name in DEFINING if differs(old, new, name)), None)


def with_checks(case: CaseStats, positions: Sequence[int]) -> CaseStats:
    """Return the results that a case would have with only the checks at these positions, in this order.

    A trial is ungraded if its judge was skipped for the failure of a check that is left out.
    """
    checks, patterns = [case.checks[position] for position in positions], narrowed(case.patterns, positions)
    common, whole = (one and narrowed(one, positions) for one in (case.common_patterns, case.whole_patterns))
    samples = dict(case.samples)
    if len(checks) < len(case.checks) and "score" in samples:
        del samples["score"]
        if score := score_of(checks, patterns):
            samples["score"] = score
    return replace(
        case,
        outcomes=outcomes_of(patterns),
        common=outcomes_of(common) if common else None,
        whole=outcomes_of(whole) if whole else None,
        samples=samples,
        graded=case.graded and any(check.values for check in checks),
        checks=checks,
        patterns=patterns,
        common_patterns=common,
        whole_patterns=whole,
    )


def snapshot_of(run: RunRecord, tallies: Tallies) -> RunSnapshot:
    cases = {}
    for whole, fixed, common in zip(*tallies, strict=True):
        case, known = fixed.case, [(metric, sums) for metric, sums in fixed.sums.items() if sums.known]
        cases[case.id] = stats = CaseStats(
            id=case.id,
            outcomes=fixed.without_pairwise or fixed.outcomes,
            samples={metric: Sample.of_sums(sums.known, sums.total, sums.squares) for metric, sums in known},
            graded=fixed.graded,
            fingerprints=only(case.fingerprints, DEFINING),
            holdout=case.holdout,
            quarantine=case.quarantine,
            skipped_trials=case.trials if case.skipped else 0,
            common=common.without_pairwise or common.outcomes,
            whole=whole.without_pairwise or whole.outcomes,
        )
        if run.by_check and (checks := checks_of(fixed)):
            stats.checks, stats.patterns = checks, patterns_of(fixed)
            stats.common_patterns, stats.whole_patterns = patterns_of(common), patterns_of(whole)
            stats.followed = _followed(common)
        if case.pairwise_checks:  # Part of its score is only relative to the reference output.
            stats.samples.pop("score", None)
            stats.graded = False
    label = run.variant or run.name or run.id
    if run.name and run.variant and not run.group:
        label = f"{run.name} ({run.variant})"
    rounds, picked_from = Rounds(*run.rounds) if run.rounds else None, run.selection.get("picked_from")
    return RunSnapshot(
        label, cases, run.finished, rounds, run.suite, run.id, picked_from, was_dropped=run.was_dropped
    )


def _followed(tally: Tally) -> Followed | None:
    followed = tally.case.followed
    if not followed or not tally.following:
        return None
    uncounted = uncounted_checks(tally)
    before = {check: at for at, check in enumerate(followed["checks"])}
    now = {check: at for at, check in enumerate(tally.case.check_fingerprints) if at not in uncounted}
    return Followed(followed["run"], before, followed["patterns"], now, tally.following)
