"""What is wrong with a monitored suite, going by its newest run and those before it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent
from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.baseline import drift_results
from nofluke.analysis.matching import Pair
from nofluke.analysis.snapshots import CaseStats
from nofluke.analysis.summary import Summary
from nofluke.core.data import count, digest
from nofluke.core.gate import Drift
from nofluke.features.monitor.check_pools import CheckPools
from nofluke.features.monitor.pooling import ALARM, Burden, Measure, Pool, Rate, Sums, means_of, still_fallen
from nofluke.stats.exact import Table

Severity = Literal["warning", "critical"]

_NAMES = {"cost": "cost", "tokens": "token use", "seconds": "time"}
_USUAL_COST = Burden(0.2)
# A provider has slow minutes, which slow all of a run's trials together and so look nothing like luck.
_USUAL_TIME = Burden(0.5, smallest=0.25, lasting=3)


@dataclass(frozen=True)
class Problem:
    kind: str  # pass_rate, check, score, cost, tokens, seconds, gate, undecided or run.
    severity: Severity
    reason: str  # A clause.
    cases: tuple[str, ...] = ()  # Those that are shown to have regressed.
    grew: bool = False  # It is clearly worse than it was in the last round.


def measures(drift: Drift) -> dict[str, Measure]:
    watched: dict[str, Measure] = {
        "pass_rate": Rate(),
        "score": Burden(0, smallest=0.01),  # Of the marks that were lost.
        "cost": _USUAL_COST if drift.cost is None else Burden(drift.cost),
        "seconds": _USUAL_TIME if drift.seconds is None else Burden(drift.seconds, smallest=0.01),
    }
    return watched | ({} if drift.tokens is None else {"tokens": Burden(drift.tokens)})


class Evidence:
    """One round: a run, what is remembered of the runs before it, and perhaps a run to confirm it."""

    def __init__(self, summary: Summary, remembered: dict[str, Any], *, replayed: bool) -> None:
        """A `replayed` agent gives the same answers again, which must not be counted twice."""
        self.summary, self._replayed = summary, replayed
        self._pools: dict[str, Pool] = {}
        self._key = _baseline_key(summary)
        self._ids: list[str] = []
        self._first_missed: list[GateResult] | None = (
            None  # Once a second run has taken the first one's place.
        )
        self._certain: list[GateResult] = []
        self._remembered = remembered if remembered.get("baseline") == self._key else {}
        self._fallen: set[str] = set(self._remembered.get("fallen", ()))  # Ids as the baseline has them.
        self._spread = False  # Beyond those cases, in this round.
        self._regressed: list[set[str]] = []  # In each of this round's runs, by its own test.
        self._counts: dict[str, Table] = {}  # In the newest run, with the top-ups of `trials: auto`.
        self._checks = CheckPools()
        if (comparison := summary.against_baseline) is None or not comparison.pairs:
            return
        self._checks.start(comparison.pairs, self._remembered.get("checks", {}), replayed=replayed)
        self._ids = sorted(comparison.before.cases)
        for name, measure in measures(summary.gate.drift).items():
            kept = self._remembered.get("pools", {}).get(name, {})
            if name == "score" and not kept and not any(case.graded for case in chain(*comparison.pairs)):
                continue  # It would only repeat pass and fail, which the exact tests see better.
            baseline = self._sums(name, comparison.pairs, lambda pair: pair[0])
            self._pools[name] = Pool.restored(measure, baseline, kept, with_runs=not replayed)
        self._add(comparison)
        if self._is_blind():
            self._pools, self._checks = {}, CheckPools()

    def _add(self, comparison: SnapshotComparison) -> None:
        # A case that `when` skipped has no trials. The case that it waits for tells the story.
        ran = [(old, new) for old, new in comparison.pairs if not new.skipped_trials]
        for name, pool in self._pools.items():
            pool.add(self._sums(name, ran, lambda pair: pair[1]))
        self._checks.add(ran)
        self._counts = {
            old.id: (case.before, case.whole)
            for (old, new), case in zip(comparison.pairs, comparison.counts(), strict=True)
            if not new.skipped_trials
        }
        regressed = {comparison.pairs[row][0].id for row in comparison.decision().regressed}
        self._regressed.append(regressed & self._counts.keys())

    def _sums(self, name: str, pairs: list[Pair], side: Callable[[Pair], CaseStats]) -> Sums:
        rows = {pair[0].id: _row(name, side(pair)) for pair in pairs}
        return np.array([rows.get(case_id, (0, 0, 0)) for case_id in self._ids], dtype=float)

    def _is_blind(self) -> bool:
        """Whether an agent that failed every trial of a round would get past."""
        pool = self._pools["pass_rate"]
        failing = pool.runs[-1] * [1 if self._replayed else 2, 0, 0]
        return not pool.measure.fell(pool.baseline, failing, ALARM)

    @property
    def is_pooled(self) -> bool:
        return bool(self._pools)

    def wants_confirming(self, *, gate_is_alarmed: bool) -> bool:
        if self._replayed:
            return False
        doubtful = not gate_is_alarmed and self._missed() and all(map(self._may_be_luck, self._missed()))
        new_case = self._pools and not self._pools["pass_rate"].alarmed and self._regressed[0] - self._fallen
        pools = chain(self._pools.values(), self._checks.pools.values())
        return bool(doubtful or new_case) or any(pool.is_suspicious() for pool in pools)

    def confirm(self, summary: Summary) -> None:
        self._certain = [gate_result for gate_result in self._missed() if not self._may_be_luck(gate_result)]
        self._first_missed, self.summary = self._missed(), summary
        if summary.against_baseline and _baseline_key(summary) == self._key:
            self._add(summary.against_baseline)

    def settle(self) -> list[Problem]:
        """The gravest first."""
        known_alone = self._fallen if self._pools and not self._pools["pass_rate"].alarmed else set()
        for pool in chain(self._pools.values(), self._checks.pools.values()):
            pool.settle()
        self._settle_cases()
        self._spread = bool(known_alone) and self._spread_beyond(known_alone)
        alarmed = [name for name, pool in self._pools.items() if pool.alarmed]
        if "score" in alarmed and "pass_rate" in alarmed:
            alarmed.remove("score")
        problems = [*map(self._pooled_problem, alarmed), *self._gate_problems()]
        if self._fallen and "pass_rate" not in alarmed:
            problems.append(self._case_problem())
        if "pass_rate" not in alarmed:
            problems += self._check_problems()
        return sorted(problems, key=lambda problem: problem.severity != "critical")

    def _settle_cases(self) -> None:
        if not self._pools:  # Then the gate decides.
            self._fallen = set()
        elif self._replayed:  # No second run can confirm a fall, so only a case that never passes counts.
            self._fallen = {case for case in self._regressed[0] if not self._counts[case][1][0]}
        else:
            self._fallen = still_fallen(self._fallen, self._regressed, self._counts)

    def _spread_beyond(self, known: set[str]) -> bool:
        """Tell whether other cases have fallen too, which an incident about a few must not hide."""
        pool, others = self._pools["pass_rate"], [case not in known for case in self._ids]
        if self._fallen - known:
            return True
        return pool.alarmed and pool.measure.fell(pool.baseline[others], pool.newest(2)[others], ALARM)

    def _case_problem(self) -> Problem:
        comparison = self.summary.against_baseline
        assert comparison is not None
        names = tuple(new.id for old, new in comparison.pairs if old.id in self._fallen and not new.holdout)
        reason = f"{count(len(self._fallen), 'case')} regressed against {comparison.before.label}"
        return Problem("pass_rate", "critical", reason, names, self._spread)

    def _check_problems(self) -> Iterator[Problem]:
        comparison = self.summary.against_baseline
        for key, pool in self._checks.pools.items():
            if not pool.alarmed:
                continue
            assert comparison is not None
            whole = pool.newest(runs := len(pool.runs))
            over = f"over the last {runs} runs" if runs > 1 else "in the last run"
            old, new = map(percent, means_of(pool.baseline, whole))
            name, cases = self._checks.describe(key, Rate().fallen_cases(pool.baseline, whole, ALARM))
            reason = f"{name} passes {new} {over}, against {old} in {comparison.before.label}"
            reason += ", in cases that fail other checks too"
            sudden = pool.measure.fell(pool.baseline, pool.newest(2), ALARM)
            yield Problem("check", "critical" if sudden else "warning", reason, cases, pool.fell_further)

    def to_remember(self) -> dict[str, Any]:
        pools = {name: pool.to_data() for name, pool in self._pools.items()}
        memory = {
            "baseline": self._key,
            "pools": pools,
            "fallen": sorted(self._fallen),
            "checks": self._checks.to_data(),
        }
        return memory if pools else self._remembered

    def _missed(self) -> list[GateResult]:
        """The gates that the newest run did not pass, less those whose place the pools take."""
        missed = [gate_result for gate_result in self.summary.gate_results if gate_result.verdict != "passed"]
        if not self._pools or (comparison := self.summary.against_baseline) is None:
            return missed
        pairwise = comparison.pairwise  # Pairwise verdicts are not pooled.
        lost = pairwise is not None and (pairwise.change == "worse" or pairwise.doubt)
        doubted = comparison.stopped_passing or comparison.matching.judges
        # The pools may not count the extra trials of `trials: auto`, so they are slow to see a check fall.
        unpooled = self.summary.run.rounds and any(fall.p <= ALARM for fall in comparison.check_regressions())
        is_known = any(pool.alarmed for pool in (self._pools["pass_rate"], *self._checks.pools.values()))
        hidden = unpooled and not is_known and comparison.decision().change != "worse"
        stands = lost or hidden or (comparison.gate_verdict == "undecided" and doubted)
        replaced = [
            gate_result
            for gate_result in self._baseline_results()
            if not (stands and gate_result.reason == comparison.reason)
        ]
        return [gate_result for gate_result in missed if gate_result not in replaced]

    def _baseline_results(self) -> list[GateResult]:
        if (comparison := self.summary.against_baseline) is None:
            return []
        drift = drift_results(self.summary.gate.drift, comparison) if comparison.pairs else ()
        # A drift that cannot be judged is no better known from many runs than from one.
        return [
            GateResult(comparison.gate_verdict, comparison.reason),
            *(gate_result for gate_result in drift if gate_result.verdict != "undecided"),
        ]

    def _may_be_luck(self, gate_result: GateResult) -> bool:
        return (
            gate_result.within_luck
            or gate_result.verdict == "undecided"
            or gate_result in self._baseline_results()
        )

    def _gate_problems(self) -> Iterator[Problem]:
        """A miss that luck may explain counts only if no run of the round is without one."""
        missed = self._missed()
        if self._first_missed == []:
            missed = [gate_result for gate_result in missed if not self._may_be_luck(gate_result)]
        for gate_result in missed or self._certain:
            if gate_result.verdict == "failed":
                yield Problem("gate", "critical", gate_result.reason)
            else:
                yield Problem("undecided", "warning", gate_result.reason)

    def _pooled_problem(self, name: str) -> Problem:
        pool = self._pools[name]
        whole = pool.newest(runs := len(pool.runs))
        over = f"over the last {runs} runs" if runs > 1 else "in the last run"
        old, new = means_of(pool.baseline, whole)
        if isinstance(pool.measure, Rate):
            return self._rate_problem(pool, pool.measure, over)
        assert isinstance(pool.measure, Burden)
        if name == "score":
            return Problem(name, "warning", f"the score is {1 - new:.2f} {over}, down from {1 - old:.2f}")
        rise = f"by {percent(new / old - 1)}" if old else "from nothing"
        allowed = f"more than the {percent(pool.measure.allowed)} allowed"
        return Problem(name, "warning", f"{_NAMES[name]} is up {rise} {over}, {allowed}")

    def _rate_problem(self, pool: Pool, rate: Rate, over: str) -> Problem:
        comparison = self.summary.against_baseline
        assert comparison is not None
        whole, outcomes = pool.newest(len(pool.runs)), self.summary.outcomes
        old, new = means_of(pool.baseline, whole)
        reason = (
            f"the pass rate is {percent(new)} {over}, against {percent(old)} in {comparison.before.label}"
        )
        fallen = self._fallen | {self._ids[row] for row in rate.fallen_cases(pool.baseline, whole, ALARM)}
        names = tuple(new.id for old, new in comparison.pairs if old.id in fallen and not new.holdout)
        if fallen:
            reason += f", and {count(len(fallen), 'case')} regressed"
        if outcomes.ungraded:
            reason += f" ({count(outcomes.ungraded, 'trial')} of the last run could not be graded)"
        sudden = bool(self._fallen) or rate.fell(pool.baseline, pool.newest(2), ALARM)
        grew = pool.fell_further or self._spread
        return Problem("pass_rate", "critical" if sudden else "warning", reason, names, grew)


def _baseline_key(summary: Summary) -> str | None:
    """Evidence against one baseline says nothing against another."""
    if summary.run.baseline is None or summary.against_baseline is None:
        return None
    comparison = summary.against_baseline
    # Without a check that it had, a case of the baseline passes more often than the earlier runs could.
    lost = sorted(comparison.matching.lost_checks)
    return digest([summary.run.baseline["digest"], sorted(comparison.before.cases), *lost])


def _row(name: str, case: CaseStats) -> tuple[float, float, float]:
    if name == "pass_rate":  # An ungraded trial is no pass: in production, an outage is a problem too.
        return case.outcomes.total, case.outcomes.passed, case.outcomes.passed
    size, mean, squares = case.samples.get(name, (0, 0, 0))
    mean = 1 - mean if name == "score" else mean
    return size, size * mean, squares + size * mean**2
