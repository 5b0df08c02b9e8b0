"""Gates on a run's comparison with its baseline: regressions, drift, and cases that were added or lost."""

import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent
from nofluke.analysis.gated import GatedComparison
from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.new_cases import new_case_results, new_check_results
from nofluke.core.config import given
from nofluke.core.data import count
from nofluke.core.gate import Drift, Gate
from nofluke.core.results import RunRecord, Tally
from nofluke.stats import means

_METRIC_NAMES = {"cost": "cost", "tokens": "token use", "seconds": "time"}
_DRIFT_P = 0.05  # Two-sided, like every p that we print.
_SMALLEST_RISE = {"seconds": 0.01}  # A smaller change is the machine's noise.


def baseline_results(
    run: RunRecord,
    gate: Gate,
    tallies: Sequence[Tally],
    comparison: SnapshotComparison | None,
    by_class: Container[str],
) -> Iterator[GateResult]:
    """Apply the gates of a run that names a baseline. `comparison` is None if the file did not exist."""
    assert run.baseline is not None
    if comparison is None:
        fix = f"if this run is good, save it with `{_saving_command(run.id, run.baseline)}`"
        if command := run.baseline.get("accept"):
            fix = f"make one with `{command}`"
        yield GateResult("undecided", f"there is no baseline yet; {fix}")
        return
    known = {new.id for _, new in comparison.pairs} | comparison.matching.other_judge
    accept = _how_to_accept(run.id, run.baseline)
    if known or not run.by_check:
        yield GateResult(comparison.gate_verdict, comparison.reason)
    yield from _lost_cases(run.baseline, run.by_check, accept)
    if comparison.pairs:
        yield from drift_results(gate.drift, comparison)
    if not run.by_check:
        return
    new_cases = [tally for tally in tallies if tally.case.id not in known]
    yield from new_case_results(gate, new_cases, by_class, accept)
    yield from new_check_results(gate, tallies, comparison.matching.new_checks, by_class, accept)
    # With nothing to compare, a threshold alone must not pass a suite whose cases were all edited.
    is_selected = any(run.selection.get(key) for key in ("cases", "tags", "picked_from"))
    is_clean = not given(gate.drift) and all(tally.state == "passed" for tally in new_cases)
    needs_no_baseline = any(tally.outcomes.total for tally in new_cases) and (is_selected or is_clean)
    if not known and not needs_no_baseline:
        yield GateResult("undecided", f"{comparison.reason}; {accept}")


def replayed_run_results(comparison: GatedComparison | None) -> Iterator[GateResult]:
    """Hold a run that names no baseline to the run that it replayed. That only adds to its gate."""
    if comparison is None:
        return
    if comparison.gate_verdict == "failed":
        yield GateResult("failed", comparison.reason)
    elif doubt := comparison.falls_on_same_replies():
        yield GateResult("undecided", doubt)


def _how_to_accept(run_id: str, baseline: Mapping[str, Any]) -> str:
    """Say how to make the baseline agree with the suite as it is now."""
    if command := baseline.get("accept"):
        return f"run `{command}`"
    if baseline.get("source") or not baseline["label"].lower().endswith(".json"):
        return "use a newer baseline"
    return f"save this run with `{_saving_command(run_id, baseline)}`"


def _saving_command(run_id: str, baseline: Mapping[str, Any]) -> str:
    return shlex.join(["nofluke", "baseline", run_id, "--out", baseline["label"], *baseline["store_flag"]])


def _lost_cases(baseline: Mapping[str, Any], by_check: bool, accept: str) -> Iterator[GateResult]:
    """Leave the run undecided if the baseline has cases that the suite no longer does."""
    absent, held_out = baseline["absent"], baseline.get("absent_held_out", 0)
    if absent and baseline.get("from_rows"):
        # Where a recording's rows make the cases, an agent that crashed would simply leave them out.
        cases = f"{count(len(absent), 'case')} of the baseline, such as {absent[0]}"
        yield GateResult("undecided", f"the recording has no row for {cases}")
    elif by_check and (absent or held_out):
        names = [*absent[:3], "..."] if len(absent) > 3 else list(absent)
        if held_out:
            names.append(f"{held_out:,} held out")
        cases = f"{count(len(absent) + held_out, 'case')} of {baseline['label']} ({', '.join(names)})"
        yield GateResult("undecided", f"the suite has lost {cases}; if that is intended, {accept}")


def drift_results(drift: Drift, comparison: SnapshotComparison) -> Iterator[GateResult]:
    """Fail a run whose cost, tokens or time rose beyond the allowed share, by more than luck explains."""
    for metric, allowed in given(drift).items():
        samples, name, limit = comparison.samples(metric), _METRIC_NAMES[metric], percent(allowed)
        if not samples or len(samples) < len(comparison.pairs):
            why = "it is not known for every case in both runs"
            yield GateResult("undecided", f"the drift in {name} cannot be judged, as {why}")
            continue
        shift = comparison.shifts[metric]
        rise = f"by {percent(shift.after / shift.before - 1, [allowed])}" if shift.before else "from zero"
        against_limit = means.shift([(old.scaled(1 + allowed), new) for old, new in samples])
        is_over = against_limit.after > against_limit.before * (1 + 1e-5)
        if not is_over or shift.after - shift.before < _SMALLEST_RISE.get(metric, 0):
            yield GateResult("passed", f"{name} is within its allowed drift of {limit}")
        elif against_limit.p <= _DRIFT_P:
            yield GateResult("failed", f"{name} is up {rise}, more than the {limit} allowed")
        else:
            yield GateResult("passed", f"{name} is up {rise}, but luck could explain the part over {limit}")
