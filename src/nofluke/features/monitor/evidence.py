"""Finding a monitored suite's problems, from its newest run and the runs before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent
from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.baseline import drift_results
from nofluke.analysis.snapshots import CaseStats
from nofluke.analysis.summary import Summary
from nofluke.core.data import count, digest
from nofluke.core.gate import Drift
from nofluke.features.monitor.check_pools import CheckPools
from nofluke.features.monitor.pooling import ALARM, LowerIsBetter, Measure, PassRate, Pool, Sums, still_fallen
from nofluke.stats.exact import Table

Severity = Literal["warning", "critical"]

_NAMES = {"cost": "cost", "tokens": "token use", "seconds": "time"}
_DEFAULT_COST = LowerIsBetter(0.2)
# A provider has slow minutes, which slow all of a run's trials together and so would look significant.
_DEFAULT_TIME = LowerIsBetter(0.5, smallest=0.25, lasting=3)


@dataclass(frozen=True)
class Problem:
    kind: str  # pass_rate, check, score, cost, tokens, seconds, gate, undecided or run.
    severity: Severity
    reason: str  # A clause, which the report turns into a sentence.
    cases: tuple[str, ...] = ()  # The ids of the cases that clearly regressed.
    grew: bool = False  # It is clearly worse than it was in the last round.


def measures(drift: Drift) -> dict[str, Measure]:
    """Return the test for each metric that the monitor watches, given the gate's `drift` limits."""
    watched: dict[str, Measure] = {
        "pass_rate": PassRate(),
        "score": LowerIsBetter(0, smallest=0.01),  # Tested as 1 - score.
        "cost": _DEFAULT_COST if drift.cost is None else LowerIsBetter(drift.cost),
        "seconds": _DEFAULT_TIME if drift.seconds is None else LowerIsBetter(drift.seconds, smallest=0.01),
    }
    return watched | ({} if drift.tokens is None else {"tokens": LowerIsBetter(drift.tokens)})


class RoundEvidence:
    """The evidence in one round: its run, the stored pools of earlier runs, and perhaps a second run."""

    def __init__(self, summary: Summary, stored: dict[str, Any], *, is_recorded: bool) -> None:
        """`is_recorded` means a recorded agent, whose repeated answers must not be counted twice."""
        self.summary, self._is_recorded = summary, is_recorded
        self._pools: dict[str, Pool] = {}
        self._key = _baseline_key(summary)
        self._ids: list[str] = []
        self._first_missed: list[GateResult] | None = None  # The first run's, if there was a second.
        self._beyond_luck: list[GateResult] = []  # Those of them that chance cannot explain.
        self._stored = stored if stored.get("baseline") == self._key else {}
        self._fallen: set[str] = set(self._stored.get("fallen", ()))  # The baseline's ids of regressed cases.
        self._spread = False  # Whether more cases than those dropped in this round.
        self._regressed: list[set[str]] = []  # The regressed cases in each run of this round.
        self._counts: dict[str, Table] = {}  # Each case's counts in the newest run, extra trials included.
        comparison = summary.against_baseline
        pairs = comparison.pairs if comparison else []
        self._checks = CheckPools(pairs, self._stored.get("checks", {}), is_recorded=is_recorded)
        if comparison is None or not pairs:
            return
        self._ids = sorted(comparison.before.cases)
        for name, measure in measures(summary.gate.drift).items():
            kept = self._stored.get("pools", {}).get(name, {})
            if name == "score" and not kept and not any(case.graded for case in chain(*comparison.pairs)):
                continue  # It would only repeat pass and fail, which the exact tests see better.
            baseline = self._sums(name, {old.id: old for old, _ in comparison.pairs})
            self._pools[name] = Pool.from_stored(measure, baseline, kept, with_runs=not is_recorded)
        self._add(comparison)
        if self._has_too_few_trials():
            self._pools, self._checks.pools = {}, {}

    def _add(self, comparison: SnapshotComparison) -> None:
        # A case that `when` skipped has no trials. The case that it waits for shows the drop.
        ran = [(old, new) for old, new in comparison.pairs if not new.skipped_trials]
        for name, pool in self._pools.items():
            pool.add(self._sums(name, {old.id: new for old, new in ran}))
        self._checks.add(ran)
        self._counts = {
            old.id: (case.before, case.whole)
            for (old, new), case in zip(comparison.pairs, comparison.counts(), strict=True)
            if not new.skipped_trials
        }
        regressed = {comparison.pairs[row][0].id for row in comparison.decision().regressed}
        self._regressed.append(regressed & self._counts.keys())

    def _sums(self, name: str, cases: dict[str, CaseStats]) -> Sums:
        rows = [_row(name, cases[key]) if key in cases else (0, 0, 0) for key in self._ids]
        return np.array(rows, dtype=float)

    @property
    def _comparison(self) -> SnapshotComparison:
        assert self.summary.against_baseline is not None
        return self.summary.against_baseline

    def _all_pools(self) -> list[Pool]:
        return [*self._pools.values(), *self._checks.pools.values()]

    def _shown_ids(self, baseline_ids: set[str]) -> tuple[str, ...]:
        pairs = self._comparison.pairs
        return tuple(new.id for old, new in pairs if old.id in baseline_ids and not new.holdout)

    def _has_too_few_trials(self) -> bool:
        """Tell whether even an agent that failed every trial of a round would raise no alarm."""
        pool = self._pools["pass_rate"]
        failing = pool.runs[-1] * [1 if self._is_recorded else 2, 0, 0]
        return not pool.measure.fell(pool.baseline, failing, ALARM)

    @property
    def is_pooled(self) -> bool:
        return bool(self._pools)

    def wants_confirming(self, *, gate_has_incident: bool) -> bool:
        """Tell whether the run looks bad in a way that a second run could confirm or rule out."""
        if self._is_recorded:
            return False
        doubtful = not gate_has_incident and self._missed() and all(map(self._may_be_luck, self._missed()))
        new_case = self._pools and not self._pools["pass_rate"].alarmed and self._regressed[0] - self._fallen
        return bool(doubtful or new_case) or any(pool.is_suspicious() for pool in self._all_pools())

    def confirm(self, summary: Summary) -> None:
        self._beyond_luck = [result for result in self._missed() if not self._may_be_luck(result)]
        self._first_missed, self.summary = self._missed(), summary
        if summary.against_baseline and _baseline_key(summary) == self._key:
            self._add(summary.against_baseline)

    def settle(self) -> list[Problem]:
        """Update the pools' alarms, and return the round's problems with the most severe first."""
        known_alone = self._fallen if self._pools and not self._pools["pass_rate"].alarmed else set()
        for pool in self._all_pools():
            pool.settle()
        self._settle_cases()
        self._spread = bool(known_alone) and self._spread_beyond(known_alone)
        alarmed = [name for name, pool in self._pools.items() if pool.alarmed]
        if "score" in alarmed and "pass_rate" in alarmed:
            alarmed.remove("score")
        problems = [*map(self._pooled_problem, alarmed), *self._gate_problems()]
        if self._fallen and "pass_rate" not in alarmed:
            reason = f"{count(len(self._fallen), 'case')} regressed against {self._comparison.before.label}"
            cases = self._shown_ids(self._fallen)
            problems.append(Problem("pass_rate", "critical", reason, cases, self._spread))
        if "pass_rate" not in alarmed:
            problems += [self._check_problem(key) for key, pool in self._checks.pools.items() if pool.alarmed]
        return sorted(problems, key=lambda problem: problem.severity != "critical")

    def _settle_cases(self) -> None:
        if not self._pools:  # Then the gate decides.
            self._fallen = set()
        elif self._is_recorded:  # No second run can confirm a fall, so only a case that never passes counts.
            self._fallen = {case for case in self._regressed[0] if not self._counts[case][1][0]}
        else:
            self._fallen = still_fallen(self._fallen, self._regressed, self._counts)

    def _spread_beyond(self, known: set[str]) -> bool:
        """Tell whether other cases have fallen too, which an incident about a few must not hide."""
        pool, others = self._pools["pass_rate"], [case not in known for case in self._ids]
        if self._fallen - known:
            return True
        return pool.alarmed and pool.measure.fell(pool.baseline[others], pool.total(2)[others], ALARM)

    def _check_problem(self, key: str) -> Problem:
        pool = self._checks.pools[key]
        name, cases = self._checks.describe(key, pool.fallen_rows())
        reason = f"{name} passes {self._rates(pool)}, in cases that fail other checks too"
        severity: Severity = "critical" if pool.fell_suddenly() else "warning"
        return Problem("check", severity, reason, cases, pool.fell_further)

    def to_stored(self) -> dict[str, Any]:
        """Return what the next round needs. Its keys are a stored format."""
        if not self._pools:
            return self._stored
        return {
            "baseline": self._key,
            "pools": {name: pool.to_stored() for name, pool in self._pools.items()},
            "fallen": sorted(self._fallen),
            "checks": {key: pool.to_stored() for key, pool in self._checks.pools.items()},
        }

    def _missed(self) -> list[GateResult]:
        """Return the gates that the newest run did not pass, except those that the pools test instead."""
        missed = [result for result in self.summary.gate_results if result.verdict != "passed"]
        if not self._pools or (comparison := self.summary.against_baseline) is None:
            return missed
        pairwise = comparison.pairwise  # Pairwise verdicts are not pooled.
        lost = pairwise is not None and (pairwise.change == "worse" or pairwise.doubt)
        has_doubts = comparison.stopped_passing or comparison.matching.judges
        # The pools may not count the extra trials of `trials: auto`, so they are slow to see a check fall.
        unpooled = self.summary.run.rounds and any(fall.p <= ALARM for fall in comparison.check_regressions())
        is_known = any(pool.alarmed for pool in (self._pools["pass_rate"], *self._checks.pools.values()))
        hidden = unpooled and not is_known and comparison.decision().change != "worse"
        still_applies = lost or hidden or (comparison.gate_verdict == "undecided" and has_doubts)
        replaced = self._baseline_results()
        if still_applies:
            replaced = replaced[1:]
        return [result for result in missed if result not in replaced]

    def _baseline_results(self) -> list[GateResult]:
        """Return the result of the baseline gate, followed by those of the drift gates."""
        if (comparison := self.summary.against_baseline) is None:
            return []
        drift = drift_results(self.summary.gate.drift, comparison) if comparison.pairs else ()
        # A drift that cannot be judged from one run cannot be judged from many either.
        return [
            GateResult(comparison.gate_verdict, comparison.reason),
            *(result for result in drift if result.verdict != "undecided"),
        ]

    def _may_be_luck(self, result: GateResult) -> bool:
        return result.within_luck or result.verdict == "undecided" or result in self._baseline_results()

    def _gate_problems(self) -> Iterator[Problem]:
        """Yield the missed gates. A miss that chance may explain counts only if both runs missed a gate."""
        missed = self._missed()
        if self._first_missed == []:
            missed = [result for result in missed if not self._may_be_luck(result)]
        for result in missed or self._beyond_luck:
            if result.verdict == "failed":
                yield Problem("gate", "critical", result.reason)
            else:
                yield Problem("undecided", "warning", result.reason)

    def _pooled_problem(self, name: str) -> Problem:
        pool = self._pools[name]
        if not isinstance(pool.measure, LowerIsBetter):
            return self._rate_problem(pool)
        (old, new), over = pool.means(), _period(pool)
        if name == "score":
            return Problem(name, "warning", f"the score is {1 - new:.2f} {over}, down from {1 - old:.2f}")
        rise = f"by {percent(new / old - 1)}" if old else "from nothing"
        allowed = f"more than the {percent(pool.measure.allowed)} allowed"
        return Problem(name, "warning", f"{_NAMES[name]} is up {rise} {over}, {allowed}")

    def _rate_problem(self, pool: Pool) -> Problem:
        reason = f"the pass rate is {self._rates(pool)}"
        if fallen := self._fallen | {self._ids[row] for row in pool.fallen_rows()}:
            reason += f", and {count(len(fallen), 'case')} regressed"
        if ungraded := self.summary.outcomes.ungraded:
            reason += f" ({count(ungraded, 'trial')} of the last run could not be graded)"
        severity: Severity = "critical" if self._fallen or pool.fell_suddenly() else "warning"
        grew = pool.fell_further or self._spread
        return Problem("pass_rate", severity, reason, self._shown_ids(fallen), grew)

    def _rates(self, pool: Pool) -> str:
        old, new = map(percent, pool.means())
        return f"{new} {_period(pool)}, against {old} in {self._comparison.before.label}"


def _period(pool: Pool) -> str:
    return f"over the last {len(pool.runs)} runs" if len(pool.runs) > 1 else "in the last run"


def _baseline_key(summary: Summary) -> str | None:
    """Return a fingerprint of the baseline. When it changes, the stored evidence no longer applies."""
    if summary.run.baseline is None or summary.against_baseline is None:
        return None
    comparison = summary.against_baseline
    # A case that lost a check passes more easily, so its earlier runs cannot be pooled with the new ones.
    lost = sorted(comparison.matching.lost_checks)
    return digest([summary.run.baseline["digest"], sorted(comparison.before.cases), *lost])


def _row(name: str, case: CaseStats) -> tuple[float, float, float]:
    if name == "pass_rate":  # An ungraded trial counts as not passed, so an outage raises an alert.
        return case.outcomes.total, case.outcomes.passed, case.outcomes.passed
    size, mean, squares = case.samples.get(name, (0, 0, 0))
    mean = 1 - mean if name == "score" else mean
    return size, size * mean, squares + size * mean**2
