"""A run's figures and verdict. Every report is made from this one object."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from nofluke.analysis.baseline_gates import drift_results, how_to_accept, lost_cases, missing_baseline
from nofluke.analysis.check_changes import CheckRate, check_rates
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.gated import GatedComparison
from nofluke.analysis.gates import GateResult, gate_results, idle_gates
from nofluke.analysis.judges import Corrected, Judges
from nofluke.analysis.new_cases import new_case_results, new_check_results
from nofluke.analysis.percent import sentence
from nofluke.analysis.run_rules import RunRules
from nofluke.analysis.skipped import skipped_case_results, skipped_check_results
from nofluke.core.config import given, validated
from nofluke.core.data import count
from nofluke.core.gate import Gate
from nofluke.core.results import STATUSES, RunRecord, Status, StatusCounts, Tallies, Tally, Verdict
from nofluke.stats import differences, intervals, repeats
from nofluke.stats.repeats import Counts

_WORST_FIRST: tuple[Verdict, ...] = ("failed", "undecided", "passed")


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    return min(verdicts, key=_WORST_FIRST.index)


@dataclass(frozen=True)
class Rate:
    value: float
    these_cases: intervals.Interval
    similar_cases: intervals.Interval


@dataclass(frozen=True)
class HeldOut:
    cases: int
    trials: int
    rate: Rate
    gap: float | None  # Its rate less that of the tuning cases.
    gap_interval: intervals.Interval | None


@dataclass(frozen=True)
class CommonFailure:
    status: Status
    cause: str
    trials: int
    cases: int
    position: int  # Of the example's case.
    index: int


def counts_of(tallies: Sequence[Tally]) -> Counts:
    return [(tally.outcomes.passed, tally.outcomes.total) for tally in tallies]


def rate_of(tallies: Sequence[Tally]) -> Rate:
    counts = counts_of(tallies)
    return Rate(
        float(repeats.pass_rate(counts)), intervals.these_cases(counts), intervals.similar_cases(counts)
    )


def state_of(tally: Tally) -> str:
    """One word for how a case stands."""
    outcomes = tally.outcomes
    if tally.case.skipped:
        return "skipped"
    if outcomes.failed or outcomes.error:
        return "flaky" if outcomes.passed else "broken"
    if outcomes.ungraded:
        return "ungraded"
    return "passed" if outcomes.total >= tally.case.trials else "unfinished"


def has_recovered(tally: Tally) -> bool:
    """Tell whether a quarantined case passed every trial."""
    return bool(tally.case.quarantine) and state_of(tally) == "passed"


class Summary:
    """Totals count every trial. Rates count only those whose number was fixed in advance.

    A quarantined case is in the totals, but in no rate and no ruling.
    """

    def __init__(
        self,
        run: RunRecord,
        tallies: Tallies,
        seconds: Sequence[float],
        against_baseline: GatedComparison | None = None,
        against_first: SnapshotComparison | None = None,
        judges: Judges | None = None,
        rules: RunRules | None = None,
    ) -> None:
        """`seconds` is sorted. `against_first` is a variant's comparison with the first variant."""
        self.run = run
        self.all_tallies = tallies
        self.tallies = tallies.whole
        self.visible = [tally for tally in self.tallies if not tally.case.holdout]
        self.quarantined = [tally for tally in self.visible if tally.case.quarantine]
        self._gated = Tallies(*([tally for tally in of if not tally.case.quarantine] for of in tallies))
        self.rated = [tally for tally in self._gated.fixed if tally.outcomes.total]
        self.against_baseline, self.against_first = against_baseline, against_first
        self.judges = judges
        self.rules = rules or RunRules(run)
        self.gate = validated(Gate, run.gate)
        self.planned = sum(tally.case.trials for tally in self.tallies if not tally.case.skipped)
        self.outcomes = StatusCounts(
            *(sum(getattr(t.outcomes, status) for t in self.tallies) for status in STATUSES)
        )
        self.median_seconds, self.p95_seconds = _quantile(seconds, 0.5), _quantile(seconds, 0.95)
        self.finished = run.finished and self.outcomes.total >= self.planned

    @cached_property
    def rate(self) -> Rate | None:
        return rate_of(self.rated) if self.rated else None

    @cached_property
    def corrected(self) -> list[Corrected]:
        if self.judges is None or self.rate is None or not self.finished:
            return []
        return self.judges.corrected((self.rate.value, self.rate.these_cases))

    @cached_property
    def pass_at_k(self) -> list[float]:
        return repeats.pass_at_curve(counts_of(self.rated)) if self.rated else []

    @cached_property
    def pass_all_k(self) -> list[float]:
        return repeats.pass_all_curve(counts_of(self.rated)) if self.rated else []

    @property
    def failure_bound(self) -> float | None:
        """If every trial passed, the failure rate that this rules out at 95% confidence."""
        if not self.rated or any(t.outcomes.passed < t.outcomes.total for t in self._gated.whole):
            return None
        # The rate is a mean over cases, so the case with the fewest trials sets the limit.
        return repeats.failure_bound(len(self.rated) * min(tally.outcomes.total for tally in self.rated))

    @cached_property
    def score(self) -> float | None:
        if not any(tally.sums["score"].known for tally in self.rated):
            return None
        return sum(tally.sums["score"].total / tally.outcomes.total for tally in self.rated) / len(self.rated)

    def _known_total(self, figure: str) -> float:
        return round(sum(tally.sums[figure].total for tally in self.tallies), 12)

    @cached_property
    def known_cost(self) -> float:
        return self._known_total("cost")

    def _total(self, figure: str) -> float | None:
        known = self.rated and all(tally.sums[figure].known == tally.outcomes.total for tally in self.tallies)
        return self._known_total(figure) if known else None

    @cached_property
    def cost(self) -> float | None:
        return self._total("cost")

    @cached_property
    def tokens(self) -> int | None:
        return None if (total := self._total("tokens")) is None else round(total)

    @cached_property
    def by_tag(self) -> dict[str, list[Tally]]:
        tagged: dict[str, list[Tally]] = {}
        for tally in self.rated:
            for tag in () if tally.case.holdout else tally.case.tags:
                tagged.setdefault(tag, []).append(tally)
        return tagged

    @cached_property
    def checks(self) -> dict[str, CheckRate]:
        """Return each check's figures, by name. A name that only held-out cases have is left out."""
        shown = {name for tally in self.visible for name in tally.case.checks}
        return {name: rate for name, rate in check_rates(self.rated).items() if name in shown}

    @property
    def gated_trials(self) -> int:
        return sum(tally.outcomes.total for tally in self._gated.whole)

    @cached_property
    def held_out(self) -> HeldOut | None:
        held, tuning = (
            [tally for tally in self.rated if tally.case.holdout == side] for side in (True, False)
        )
        if not held:
            return None
        rate, trials = rate_of(held), sum(tally.outcomes.total for tally in held)
        if not tuning:
            return HeldOut(len(held), trials, rate, None, None)
        tuned = rate_of(tuning)
        # They are different cases, so the gap is only as sure as each rate is for cases like its own.
        interval = differences.between((tuned.value, tuned.similar_cases), (rate.value, rate.similar_cases))
        return HeldOut(len(held), trials, rate, rate.value - tuned.value, interval)

    @cached_property
    def gate_results(self) -> list[GateResult]:
        return list(self._gate_results()) if self.finished else []

    def _gate_results(self) -> Iterator[GateResult]:
        covered: set[str] | None = None
        yield from self.rules.gate_results()
        if self.rules.own_variants:
            if self.run.is_first_variant:
                return
            covered = {tally.case.id for tally in self.tallies}
        if self.tallies and not self._gated.whole:
            yield GateResult("undecided", "every case of this run is quarantined, so nothing was checked")
            return
        if baseline := self.against_baseline:
            # Cases that the baseline lacks have rulings of their own, except in a run of the first release.
            covered = {new.id for _, new in baseline.pairs}
            covered.update(tally.case.id for tally in self.tallies if self.run.by_check)
            yield from self._baseline_results(baseline)
        elif self.run.baseline is not None:
            covered = {tally.case.id for tally in self.tallies}
            yield missing_baseline(self.run)
        if self.against_first:
            yield GateResult(self.against_first.gate_verdict, self.against_first.reason)
        yield from gate_results(self.gate, self._gated, covered)
        yield from self.judges.gate_results() if self.judges else ()
        yield from skipped_case_results(self.gate, self._gated.whole)
        yield from skipped_check_results(self.rules, self.gate, self.rated)

    def _baseline_results(self, baseline: GatedComparison) -> Iterator[GateResult]:
        run, matching = self.run, baseline.matching
        known = {new.id for _, new in baseline.pairs} | matching.other_judge
        newcomers = [t for t in self._gated.whole if t.case.id not in known] if run.by_check else []
        # With nothing to compare, a bar alone must not pass a suite whose cases were all edited.
        is_chosen = any(run.selection.get(key) for key in ("cases", "tags", "picked_from"))
        is_clean = not given(self.gate.drift) and all(state_of(t) == "passed" for t in newcomers)
        stands_alone = not known and any(t.outcomes.total for t in newcomers) and (is_chosen or is_clean)
        if known or not run.by_check:
            yield GateResult(baseline.gate_verdict, baseline.reason)
        yield from lost_cases(run)
        yield from drift_results(self.gate.drift, baseline) if baseline.pairs else ()
        if run.by_check:
            accept = how_to_accept(run)
            yield from new_case_results(self.gate, newcomers, accept)
            yield from new_check_results(self.gate, self._gated.whole, matching.new_checks, accept)
            if not known and not stands_alone:
                yield GateResult("undecided", f"{baseline.reason}; {accept}")

    @property
    def verdict(self) -> Verdict:
        return worst([gate_result.verdict for gate_result in self.gate_results] or ["undecided"])

    @property
    def reason(self) -> str:
        """The verdict's, in one sentence."""
        if not self.gate_results:
            done = f"{self.outcomes.total:,} of {count(self.planned, 'trial')}"
            return f"The run has not finished: {done} are done."
        deciding = [gate_result for gate_result in self.gate_results if gate_result.verdict == self.verdict]
        reason = min(deciding, key=lambda gate_result: gate_result.within_luck).reason
        if others := len(deciding) - 1:
            ending = {"passed": "met", "failed": "missed", "undecided": "undecided"}[self.verdict]
            reason += f"; {count(others, 'other gate')} {'is' if others == 1 else 'are'} {ending} too"
        return sentence(reason)

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self.run.warnings, *self._own_warnings]))

    @cached_property
    def _own_warnings(self) -> list[str]:
        warnings = []
        if self.finished and (idle := idle_gates(self.gate, self.rated)):
            warnings.append(f"no case that ran has {' or '.join(idle)}, so that gate was not applied")
        missed = [gate_result for gate_result in self.gate_results if gate_result.verdict == "failed"]
        if missed and all(gate_result.within_luck for gate_result in missed):
            warnings.append(
                "the threshold was missed by no more than luck explains. A fixed threshold near the agent's true rate "
                "does that often; gate on a baseline instead (`gate.baseline`, `nofluke accept`)"
            )
        for comparison in filter(None, (self.against_baseline, self.against_first)):
            warnings.extend(comparison.warnings)
        uncovered = self.against_baseline.not_compared if self.against_baseline else {}
        broken = [t.case.id for t in self.visible if t.case.id in uncovered and state_of(t) == "broken"]
        if broken and self.verdict == "passed" and not self.run.by_check:
            warnings.append(
                f"case {broken[0]} is new or edited and never passed, which the gate's thresholds allow"
            )
        for tally in filter(has_recovered, self.quarantined):
            passes = f"{tally.outcomes.passed} of {count(tally.outcomes.total, 'trial')} passed"
            warnings.append(
                f"quarantined case {tally.case.id} has recovered ({passes}); take it out of `gate.quarantine`"
            )
        warnings.extend(self.judges.warnings() if self.judges else ())
        return warnings

    @cached_property
    def commonest_failure(self) -> CommonFailure | None:
        trials: Counter[tuple[Status, str]] = Counter()
        tallies = {i: t for i, t in enumerate(self.tallies) if not t.case.holdout and not t.case.quarantine}
        for tally in tallies.values():
            trials.update({key: cause.trials for key, cause in tally.causes.items()})
        if not trials:
            return None
        ((key, total),) = trials.most_common(1)
        hit = {i: t.causes[key] for i, t in tallies.items() if key in t.causes}
        position = max(hit, key=lambda position: hit[position].trials)
        return CommonFailure(*key, total, len(hit), position, hit[position].example)


def _quantile(ordered: Sequence[float], share: float) -> float | None:
    if not ordered:
        return None
    below, beyond = divmod((len(ordered) - 1) * share, 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * beyond
