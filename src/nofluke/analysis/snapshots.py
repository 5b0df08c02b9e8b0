"""One side of a comparison: a run or a baseline, reduced to figures for each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.analysis.check_stats import (
    CheckStats,
    checks_from_data,
    checks_of,
    checks_to_data,
    narrowed,
    outcomes_of,
    patterns_of,
    score_of,
    spread_from_data,
    spread_to_data,
)
from nofluke.core.data import digest
from nofluke.core.fingerprints import CASE_CONTENT, differs, only
from nofluke.core.patterns import Patterns
from nofluke.core.results import METRICS, RunRecord, StatusCounts, Tallies
from nofluke.stats.decision import Rounds
from nofluke.stats.means import Sample

# A case is the same case in two runs if these are the same, where both know them.
DEFINING = (*CASE_CONTENT, "checks")
_MASK = "held-out:"


@dataclass(kw_only=True, slots=True)
class CaseStats:
    id: str
    outcomes: StatusCounts  # Of the trials whose number was fixed in advance, like `samples`.
    samples: dict[str, Sample] = field(default_factory=dict)
    graded: bool = False  # A trial passed with less than full marks, so its score says more than its status.
    fingerprints: dict[str, str] = field(default_factory=dict)
    holdout: bool = False
    failure: dict[str, Any] | None = None  # One example's `reason` and `output`.
    outputs: list[Any] = field(default_factory=list)
    skipped_trials: int = 0  # Planned, if `when` skipped the case.
    common: StatusCounts | None = None  # With `trials: auto`, in the rounds that every case had,
    whole: StatusCounts | None = None  # and with its top-ups.
    checks: list[CheckStats] = field(default_factory=list)  # Empty if only the whole case was counted.
    patterns: Patterns = field(default_factory=dict)  # The trials of `outcomes`, with a letter a check,
    common_patterns: Patterns | None = None  # those of `common`,
    whole_patterns: Patterns | None = None  # and those of `whole`.
    judge: dict[str, Any] | None = None  # The one that graded its judged checks, if it has any.
    quarantine: str | None = None  # The reason, if its run gives it no say.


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


def masked(case_id: str) -> str:
    """A held-out case's id in a baseline file, where a reader is not to learn which case fell."""
    return case_id if case_id.startswith(_MASK) else _MASK + digest(case_id)


def difference_between(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """What was edited, going by two sets of fingerprints."""
    return next((name for name in DEFINING if differs(old, new, name)), None)


def with_checks(case: CaseStats, positions: Sequence[int]) -> CaseStats:
    """Return the figures that a case would have with only the checks at these positions, in this order.

    A trial is ungraded if its judge was skipped for the failure of a check that is left out.
    """
    checks, patterns = [case.checks[position] for position in positions], narrowed(case.patterns, positions)
    common, whole = (of and narrowed(of, positions) for of in (case.common_patterns, case.whole_patterns))
    samples = dict(case.samples)
    if len(checks) < len(case.checks) and "score" in samples:
        del samples["score"]
        samples |= {"score": score} if (score := score_of(checks, patterns)) else {}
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
    cases = {
        fixed.case.id: CaseStats(
            id=fixed.case.id,
            outcomes=fixed.without_pairwise or fixed.outcomes,
            samples={
                name: Sample.of_sums(of.known, of.total, of.squares)
                for name, of in fixed.sums.items()
                if of.known
            },
            graded=fixed.graded,
            fingerprints=only(fixed.case.fingerprints, DEFINING),
            holdout=fixed.case.holdout,
            quarantine=fixed.case.quarantine,
            skipped_trials=fixed.case.trials if fixed.case.skipped else 0,
            common=common.without_pairwise or common.outcomes,
            whole=whole.without_pairwise or whole.outcomes,
        )
        for whole, fixed, common in zip(*tallies, strict=True)
    }
    for whole, fixed, common in zip(*tallies, strict=True) if run.by_check else ():
        figures = cases[fixed.case.id]
        if checks := checks_of(fixed):
            figures.checks, figures.patterns = checks, patterns_of(fixed)
            figures.common_patterns, figures.whole_patterns = patterns_of(common), patterns_of(whole)
    for case in (tally.case for tally in tallies.whole if tally.case.pairwise_checks):
        cases[case.id].samples.pop("score", None)  # A part of it is only relative to the rival.
        cases[case.id].graded = False
    label = f"{run.name} ({run.variant})" if run.name and run.variant and not run.group else None
    label, rounds = label or run.variant or run.name or run.id, Rounds(*run.rounds) if run.rounds else None
    return RunSnapshot(
        label, cases, run.finished, rounds, run.suite, run.id, run.selection.get("picked_from")
    )


def baseline_of(run: RunRecord, tallies: Tallies) -> RunSnapshot | None:
    """The baseline as it was when the run started. The run keeps a copy, so its verdict never changes."""
    if run.baseline is None or run.baseline["digest"] is None:
        return None
    saved = [stats_from_data(tally.case.baseline) for tally in tallies.whole if tally.case.baseline]
    absent = [CaseStats(id=case_id, outcomes=StatusCounts()) for case_id in run.baseline["absent"]]
    cases = {case.id: case for case in (*saved, *absent)}
    about = run.baseline
    return RunSnapshot(
        about["label"], cases, run=about.get("run"), judge=about.get("judge"), accept=about.get("accept")
    )


def stats_to_data(case: CaseStats) -> dict[str, Any]:
    """As a case stands in a baseline file. What has its default is left out."""
    outcomes = case.outcomes
    data: dict[str, Any] = {
        "id": masked(case.id) if case.holdout else case.id,
        "passed": outcomes.passed,
        "trials": outcomes.total,
    }
    optional = {
        "error": outcomes.error,
        "ungraded": outcomes.ungraded,
        "holdout": case.holdout,
        "graded": case.graded,
    }
    data |= {name: value for name, value in optional.items() if value}
    for name in filter(case.samples.__contains__, METRICS):
        size = case.samples[name].size
        data[name] = spread_to_data(case.samples[name]) | ({} if size == outcomes.total else {"known": size})
    if case.checks:
        data["checks"] = checks_to_data(case.checks, case.patterns, named=not case.holdout)
        data["patterns"] = dict(sorted(case.patterns.items(), reverse=True))
    shown = {} if case.holdout else {"outputs": case.outputs, "failure": case.failure}
    return data | {
        name: value
        for name, value in {**shown, "judge": case.judge, "fingerprints": case.fingerprints}.items()
        if value
    }


def stats_from_data(data: Mapping[str, Any]) -> CaseStats:
    trials, passed, error, ungraded = (
        data.get(name, 0) for name in ("trials", "passed", "error", "ungraded")
    )
    samples = {
        name: spread_from_data(data[name], data[name].get("known") or trials)
        for name in filter(data.get, METRICS)
    }
    patterns = data.get("patterns") or {}
    return CaseStats(
        id=data["id"],
        outcomes=StatusCounts(passed, trials - passed - error - ungraded, error, ungraded),
        samples=samples,
        checks=checks_from_data(data.get("checks") or (), patterns),
        patterns=patterns,
        **{
            name: data[name]
            for name in ("graded", "fingerprints", "holdout", "failure", "outputs", "judge")
            if name in data
        },
    )
