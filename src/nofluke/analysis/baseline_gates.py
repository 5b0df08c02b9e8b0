"""What a gate makes of the comparison with the baseline."""

import shlex
from collections.abc import Iterator

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.gates import GateResult
from nofluke.analysis.percent import percent
from nofluke.core.config import given
from nofluke.core.data import count
from nofluke.core.gate import Drift
from nofluke.core.results import RunRecord
from nofluke.stats import means

_NAMES = {"cost": "cost", "tokens": "token use", "seconds": "time"}
_DRIFT_P = 0.05  # Two-sided, like every p that we print.
_SMALLEST_RISE = {"seconds": 0.01}  # Below this, it is the machine and not the agent.


def how_to_accept(run: RunRecord) -> str:
    """Say how to make the baseline agree with the suite as it is now."""
    assert run.baseline is not None
    if command := run.baseline.get("accept"):
        return f"run `{command}`"
    if run.baseline.get("source") or not run.baseline["label"].lower().endswith(".json"):
        return "use a newer baseline"
    return f"save this run with `{_saving_command(run)}`"


def _saving_command(run: RunRecord) -> str:
    assert run.baseline is not None
    return shlex.join(
        ["nofluke", "baseline", run.id, "--out", run.baseline["label"], *run.baseline["store_flag"]]
    )


def missing_baseline(run: RunRecord) -> GateResult:
    assert run.baseline is not None
    if command := run.baseline.get("accept"):
        return GateResult("undecided", f"there is no baseline yet; make one with `{command}`")
    command = _saving_command(run)
    return GateResult("undecided", f"there is no baseline yet; if this run is good, save it with `{command}`")


def lost_cases(run: RunRecord) -> Iterator[GateResult]:
    """Leave the run undecided if the baseline has cases that the suite no longer does."""
    assert run.baseline is not None
    absent, held_out = run.baseline["absent"], run.baseline.get("absent_held_out", 0)
    if absent and run.baseline.get("from_rows"):
        # Where a recording's rows make the cases, an agent that crashed would simply leave them out.
        cases = count(len(absent), "case")
        yield GateResult(
            "undecided", f"the recording has no row for {cases} of the baseline, such as {absent[0]}"
        )
    elif run.by_check and (absent or held_out):
        names = [*absent[:3], *["..."] * (len(absent) > 3), *[f"{held_out:,} held out"] * bool(held_out)]
        cases = f"{count(len(absent) + held_out, 'case')} of {run.baseline['label']} ({', '.join(names)})"
        yield GateResult(
            "undecided", f"the suite has lost {cases}; if that is intended, {how_to_accept(run)}"
        )


def drift_results(drift: Drift, comparison: SnapshotComparison) -> Iterator[GateResult]:
    for figure, allowed in given(drift).items():
        samples, what = comparison.samples(figure), _NAMES[figure]
        if not samples or len(samples) < len(comparison.pairs):
            yield GateResult(
                "undecided",
                f"the drift in {what} cannot be judged, as it is not known for every case in both runs",
            )
            continue
        shift = comparison.shifts[figure]
        rise = f"by {percent(shift.after / shift.before - 1, [allowed])}" if shift.before else "from zero"
        against_limit = means.shift([(old.scaled(1 + allowed), new) for old, new in samples])
        over = against_limit.after > against_limit.before * (1 + 1e-5)
        if not over or shift.after - shift.before < _SMALLEST_RISE.get(figure, 0):
            yield GateResult("passed", f"{what} is within its allowed drift of {percent(allowed)}")
        elif against_limit.p <= _DRIFT_P:
            yield GateResult("failed", f"{what} is up {rise}, more than the {percent(allowed)} allowed")
        else:
            yield GateResult(
                "passed", f"{what} is up {rise}, but luck could explain the part over {percent(allowed)}"
            )
