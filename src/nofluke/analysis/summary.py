"""Compute a run's rates, totals, gate results and verdict. Every report is made from this summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from nofluke.analysis.check_rates import CheckRate, check_rates
from nofluke.analysis.formatting import sentence
from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.skipped import skipped_case_results, skipped_check_results
from nofluke.analysis.gates.thresholds import fully_covered, threshold_results, unused_thresholds
from nofluke.analysis.race import why_dropped
from nofluke.analysis.rates import HeldOut, PassRate, counts_of, held_out_of, rate_of
from nofluke.analysis.run_rules import RunRules
from nofluke.core.config import validated
from nofluke.core.data import count
from nofluke.core.gate import Gate
from nofluke.core.results import ReplayTotals, RunRecord, Status, StatusCounts, Tallies, Tally, Verdict
from nofluke.stats import repeats

if TYPE_CHECKING:  # A run with no baseline, variant, judge or classes never loads these.
    from nofluke.analysis.classes import Confusion
    from nofluke.analysis.comparison import SnapshotComparison
    from nofluke.analysis.fields import FieldAccuracy
    from nofluke.analysis.gated import GatedComparison
    from nofluke.analysis.gates.classes import ClassGates
    from nofluke.analysis.judges import Corrected, Judges

_WORST_FIRST: tuple[Verdict, ...] = ("failed", "undecided", "passed")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=_WORST_FIRST.index, default="undecided")


class CommonFailure(NamedTuple):
    status: Status
    cause: str
    trials: int
    cases: int
    position: int  # Of an example's case.
    trial: int  # That example's index.


class Summary:
    """The results of one run.

    Totals count every trial. Rates count only the trials whose number was fixed in advance. A quarantined
    case is in the totals, but in no rate and no gate.
    """

    def __init__(
        self,
        run: RunRecord,
        tallies: Tallies,
        seconds: Sequence[float],
        against_baseline: "GatedComparison | None" = None,
        against_first: "SnapshotComparison | None" = None,
        judges: "Judges | None" = None,
        rules: RunRules | None = None,
    ) -> None:
        """`seconds` holds the trials' times, sorted. `against_first` compares a variant with the first."""
        self.run, self.gate, self.judges = run, validated(Gate, run.gate), judges
        self.rules = rules or RunRules(run)
        self.against_baseline, self.against_first = against_baseline, against_first
        self.comparisons = [comparison for comparison in (against_baseline, against_first) if comparison]
        self.all_tallies, self.tallies = tallies, tallies.whole
        self.visible = [tally for tally in self.tallies if not tally.case.holdout]
        self.quarantined = [tally for tally in self.visible if tally.case.quarantine]
        self._gated = Tallies(*([tally for tally in view if not tally.case.quarantine] for view in tallies))
        self.rated = [tally for tally in self._gated.fixed if tally.outcomes.total]
        self.planned = sum(tally.case.trials for tally in self.tallies if not tally.case.skipped)
        self.outcomes = sum((tally.outcomes for tally in self.tallies), StatusCounts())
        self.median_seconds, self.p95_seconds = _quantile(seconds, 0.5), _quantile(seconds, 0.95)
        self.finished = run.finished and self.outcomes.total >= self.planned

    @cached_property
    def rate(self) -> PassRate | None:
        return rate_of(self.rated) if self.rated else None

    @cached_property
    def held_out(self) -> HeldOut | None:
        return held_out_of(self.rated)

    @cached_property
    def corrected(self) -> "list[Corrected]":
        """Return the pass rate corrected for the judge's errors, for each check that has labels."""
        if self.judges is None or self.rate is None or not self.finished:
            return []
        return list(self.judges.corrected((self.rate.value, self.rate.these_cases)))

    @cached_property
    def pass_at_k(self) -> list[float]:
        return repeats.pass_at_curve(counts_of(self.rated)) if self.rated else []

    @cached_property
    def pass_all_k(self) -> list[float]:
        return repeats.pass_all_curve(counts_of(self.rated)) if self.rated else []

    @property
    def failure_bound(self) -> float | None:
        """Return the 95% upper bound on the failure rate, if every trial passed."""
        if not self.rated or any(tally.outcomes.passed < tally.outcomes.total for tally in self._gated.whole):
            return None
        # The rate is a mean over cases, so the case with the fewest trials sets the limit.
        return repeats.failure_bound(len(self.rated) * min(tally.outcomes.total for tally in self.rated))

    @cached_property
    def score(self) -> float | None:
        if not any(tally.sums["score"].known for tally in self.rated):
            return None
        return sum(tally.sums["score"].total / tally.outcomes.total for tally in self.rated) / len(self.rated)

    def _total(self, metric: str) -> float:
        return round(sum(tally.sums[metric].total for tally in self.tallies), 12)

    def _is_known(self, metric: str) -> bool:
        return bool(self.rated) and all(t.sums[metric].known == t.outcomes.total for t in self.tallies)

    @cached_property
    def known_cost(self) -> float:
        """Return the cost of the trials that reported one. `cost` is None unless they all did."""
        return self._total("cost")

    @cached_property
    def cost(self) -> float | None:
        return self.known_cost if self._is_known("cost") else None

    @cached_property
    def tokens(self) -> int | None:
        return round(self._total("tokens")) if self._is_known("tokens") else None

    @cached_property
    def replay(self) -> ReplayTotals | None:
        """Return the totals of the run's model calls, if it was run with replay."""
        if self.run.replay is None:
            return None
        return sum((tally.replay for tally in self.tallies if tally.replay), ReplayTotals())

    @cached_property
    def by_tag(self) -> dict[str, list[Tally]]:
        tagged: dict[str, list[Tally]] = {}
        for tally in self.rated:
            if not tally.case.holdout:
                for tag in tally.case.tags:
                    tagged.setdefault(tag, []).append(tally)
        return tagged

    @cached_property
    def checks(self) -> dict[str, CheckRate]:
        """Return each check's rates, by name. A name that only held-out cases have is left out."""
        shown = {name for tally in self.visible for name in tally.case.checks}
        return {name: rate for name, rate in check_rates(self.rated).items() if name in shown}

    @cached_property
    def fields(self) -> "dict[str, dict[str, FieldAccuracy]]":
        """Return the accuracy of each field of the `matches` checks, by check and field."""
        if not any(tally.case.fields for tally in self.rated):
            return {}
        from nofluke.analysis.fields import field_accuracies

        return field_accuracies(self.rated)

    @cached_property
    def confusion(self) -> "Confusion | None":
        """Return the results by class, if the suite has `classification`."""
        if self.run.classification is None or not self.rated:
            return None
        from nofluke.analysis.classes import Classes, Confusion

        return Confusion(Classes(self.run.classification), self.rated)

    @cached_property
    def _class_gates(self) -> "ClassGates | None":
        if self.confusion is None or not self.gate.classes:
            return None
        from nofluke.analysis.gates.classes import ClassGates

        return ClassGates(self.gate, self.confusion, self._gated)

    @property
    def gated_trials(self) -> int:
        return sum(tally.outcomes.total for tally in self._gated.whole)

    @cached_property
    def gate_results(self) -> list[GateResult]:
        if self.finished:
            return list(self._gate_results())
        if not self.run.was_dropped:
            return []
        reason = f"this run was {why_dropped(self.run)}, so its gate was not applied"
        return self.rules.gate_results() or [GateResult("undecided", reason)]

    def _gate_results(self) -> Iterator[GateResult]:
        covered: set[str] | None = None  # The cases that need no threshold, as something else gates them.
        yield from self.rules.gate_results()
        if self.rules.own_variants:
            if self.run.is_first_variant:
                return
            covered = {tally.case.id for tally in self.tallies}
        if self.tallies and not self._gated.whole:
            yield GateResult("undecided", "every case of this run is quarantined, so nothing was checked")
            return
        left = self._class_gates.uncovered() if self._class_gates else {}
        if self.run.baseline is not None and self.run.baseline.get("implied"):
            from nofluke.analysis.gates.baseline import replayed_run_results

            yield from replayed_run_results(self.against_baseline)
        elif self.run.baseline is not None:
            from nofluke.analysis.gates.baseline import baseline_results

            covered = {tally.case.id for tally in self.tallies}
            if self.against_baseline and not self.run.by_check:  # Such a run has no gate for new cases.
                covered = {new.id for _, new in self.against_baseline.pairs}
            tallies, by_class = self._gated.whole, fully_covered(left)
            yield from baseline_results(self.run, self.gate, tallies, self.against_baseline, by_class)
        if self.against_first:
            yield GateResult(self.against_first.gate_verdict, self.against_first.reason)
        if self.against_first and self.rules.first_is_baseline:
            from nofluke.analysis.gates.baseline import drift_results

            covered = {new.id for _, new in self.against_first.pairs}
            yield from drift_results(self.gate.drift, self.against_first) if covered else ()
        if self._class_gates:
            yield from self._class_gates.results()
        yield from threshold_results(self.gate, self._gated, covered, left)
        if self.judges:
            yield from self.judges.gate_results()
        yield from skipped_case_results(self.gate, self._gated.whole)
        yield from skipped_check_results(self.rules, self.gate, self.rated)

    @property
    def verdict(self) -> Verdict:
        return worst(result.verdict for result in self.gate_results)

    @property
    def reason(self) -> str:
        """Return the reason for the verdict, in one sentence."""
        if not self.gate_results and not self.run.started and self.outcomes.total >= self.planned:
            return "The run has not finished."  # A file may not say which of its cases are missing.
        if not self.gate_results:
            done = f"{self.outcomes.total:,} of {count(self.planned, 'trial')}"
            return f"The run has not finished: {done} are done."
        verdict = self.verdict
        deciding = [result for result in self.gate_results if result.verdict == verdict]
        reason = min(deciding, key=lambda result: result.within_luck).reason
        if others := len(deciding) - 1:
            ending = {"passed": "met", "failed": "missed", "undecided": "undecided"}[verdict]
            reason += f"; {count(others, 'other gate')} {'is' if others == 1 else 'are'} {ending} too"
        if self.replay and self.replay.replayed:
            calls = count(self.replay.replayed + self.replay.live, "model call")
            reason += f"; this rests on replay ({self.replay.replayed:,} of {calls})"
        return sentence(reason)

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self.run.warnings, *self._own_warnings]))

    @cached_property
    def _own_warnings(self) -> list[str]:
        warnings = []
        if self.run.is_finalist:
            warnings.append("being picked in a race flatters a rate; for a fair one, run the variant alone")
        elif self.finished and self.run.was_dropped:
            warnings.append(f"in its race, this run was {why_dropped(self.run)}")
        unused = unused_thresholds(self.gate, self.rated)
        unused += self._class_gates.unused if self._class_gates else []
        if self.finished and unused:
            warnings.append(f"no case that ran has {' or '.join(unused)}, so that gate was not applied")
        missed = [result for result in self.gate_results if result.verdict == "failed"]
        if missed and all(result.within_luck for result in missed):
            warnings.append(
                "the threshold was missed by no more than luck explains. A fixed threshold near the agent's "
                "true rate does that often; gate on a baseline instead (`gate.baseline`, `nofluke accept`)"
            )
        for comparison in self.comparisons:
            warnings.extend(comparison.warnings)
        if self.against_baseline and self.verdict == "passed" and not self.run.by_check:
            new = [tally for tally in self.visible if tally.case.id in self.against_baseline.not_compared]
            if broken := [tally.case.id for tally in new if tally.state == "broken"]:
                problem = f"case {broken[0]} is new or edited and never passed"
                warnings.append(f"{problem}, which the gate's thresholds allow")
        for tally in self.quarantined:
            if tally.has_recovered:
                passes = f"{tally.outcomes.passed} of {count(tally.outcomes.total, 'trial')} passed"
                news = f"quarantined case {tally.case.id} has recovered ({passes})"
                warnings.append(f"{news}; take it out of `gate.quarantine`")
        return [*warnings, *self.judges.warnings()] if self.judges else warnings

    @cached_property
    def commonest_failure(self) -> CommonFailure | None:
        trials: Counter[tuple[Status, str]] = Counter()
        shown = {at: t for at, t in enumerate(self.tallies) if not t.case.holdout and not t.case.quarantine}
        for tally in shown.values():
            trials.update({key: cause.trials for key, cause in tally.causes.items()})
        if not trials:
            return None
        key, total = trials.most_common(1)[0]
        causes = {at: tally.causes[key] for at, tally in shown.items() if key in tally.causes}
        position = max(causes, key=lambda position: causes[position].trials)
        return CommonFailure(*key, total, len(causes), position, causes[position].example)


def _quantile(ordered: Sequence[float], share: float) -> float | None:
    if not ordered:
        return None
    below, beyond = divmod((len(ordered) - 1) * share, 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * beyond
