"""Convert a case's results to and from its entry in a baseline file."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, masked
from nofluke.core.patterns import FAILED, LETTERS, PASSED, Patterns, outcomes_of, trials_with
from nofluke.core.results import METRICS, RunRecord, StatusCounts, Tallies
from nofluke.stats.means import Sample


def baseline_of(run: RunRecord, tallies: Tallies) -> RunSnapshot | None:
    """Return the copy of its baseline that a run took as it started, so that its verdict never changes."""
    about = run.baseline
    if about is None or about["digest"] is None:
        return None
    saved = [stats_from_data(tally.case.baseline) for tally in tallies.whole if tally.case.baseline]
    cases = {case.id: case for case in saved} | {key: CaseStats(id=key) for key in about["absent"]}
    judge, accept = about.get("judge"), about.get("accept")
    baseline = RunSnapshot(about["label"], cases, run=about.get("run"), judge=judge, accept=accept)
    if run.replay and not run.replay.get("run"):
        baseline.replayed_by = run.id
    return baseline


def stats_to_data(case: CaseStats) -> dict[str, Any]:
    """Return a case's entry, without the keys that have their default."""
    outcomes, case_id = case.outcomes, masked(case.id) if case.holdout else case.id
    data: dict[str, Any] = {"id": case_id, "passed": outcomes.passed, "trials": outcomes.total}
    data |= _given(error=outcomes.error, ungraded=outcomes.ungraded, holdout=case.holdout, graded=case.graded)
    for metric in METRICS:
        if sample := case.samples.get(metric):
            data[metric] = _sample_to_data(sample)
            if sample.size != outcomes.total:
                data[metric]["known"] = sample.size
    if case.checks:
        data["checks"] = [_check_to_data(case, position) for position in range(len(case.checks))]
        data["patterns"] = dict(sorted(case.patterns.items(), reverse=True))
    if not case.holdout:
        data |= _given(outputs=case.outputs, failure=case.failure)
    return data | _given(judge=case.judge, fingerprints=case.fingerprints)


def stats_from_data(data: Mapping[str, Any]) -> CaseStats:
    trials, passed, error, ungraded = (data.get(key, 0) for key in ("trials", "passed", "error", "ungraded"))
    patterns, metrics = data.get("patterns") or {}, [metric for metric in METRICS if data.get(metric)]
    return CaseStats(
        id=data["id"],
        outcomes=StatusCounts(passed, trials - passed - error - ungraded, error, ungraded),
        samples={key: _sample_from_data(data[key], data[key].get("known") or trials) for key in metrics},
        graded=data.get("graded", False),
        fingerprints=data.get("fingerprints", {}),
        holdout=data.get("holdout", False),
        failure=data.get("failure"),
        outputs=data.get("outputs", []),
        checks=[_check_from_data(check, patterns, at) for at, check in enumerate(data.get("checks") or ())],
        patterns=patterns,
        judge=data.get("judge"),
    )


def patterns_fit(patterns: Patterns, checks: int, outcomes: StatusCounts) -> bool:
    """Tell whether patterns that were read from a file agree with the rest of their entry."""
    if not checks:
        return not patterns
    well_formed = all(len(pattern) == checks and set(pattern) <= set(LETTERS) for pattern in patterns)
    return well_formed and outcomes_of(patterns) == outcomes


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _check_to_data(case: CaseStats, position: int) -> dict[str, Any]:
    check = case.checks[position]
    data: dict[str, Any] = {} if case.holdout else {"name": check.name}
    data["passed"] = trials_with(case.patterns, position, PASSED)  # For people: it is never read back.
    if check.values:
        data |= _sample_to_data(check.values)
    if check.weight != 1:
        data["weight"] = check.weight
    return data | {"fingerprint": check.fingerprint}


def _check_from_data(data: Mapping[str, Any], patterns: Patterns, position: int) -> CheckStats:
    values = None
    if data.get("mean") is not None:
        values = _sample_from_data(data, trials_with(patterns, position, PASSED + FAILED))
    return CheckStats(data.get("name") or "", data["fingerprint"], data.get("weight", 1.0), values)


def _sample_to_data(sample: Sample) -> dict[str, Any]:
    deviation = sqrt(sample.squares / max(1, sample.size - 1))
    is_rounding_error = deviation <= 1e-6 * sample.mean
    return {
        "mean": float(f"{sample.mean:.6g}"),
        "sd": 0.0 if is_rounding_error else float(f"{deviation:.3g}"),
    }


def _sample_from_data(data: Mapping[str, Any], size: int) -> Sample:
    return Sample(size, data["mean"], data["sd"] ** 2 * max(0, size - 1))
