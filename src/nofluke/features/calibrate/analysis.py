"""Compares a judge's verdicts with people's labels, and decides whether the judge is good enough."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from pydantic import Field

from nofluke.analysis.formatting import percent, sentence
from nofluke.analysis.gates import GateResult
from nofluke.analysis.summary import worst
from nofluke.core.config import NUMERIC, Config
from nofluke.core.config import Share as Rate
from nofluke.core.data import count
from nofluke.core.results import Verdict
from nofluke.stats.agreement import Share, share

PASS, FAIL = "pass", "fail"
FEWEST_LABELS, FEWEST_OF_A_CLASS = 20, 5
_MOST_MISSED = 0.5  # Of any one class. Agreement alone would hide a judge that ignores a rare class.


@dataclass(kw_only=True)
class Standard(Config):
    min_agreement: Rate = 0.8
    max_false_pass: Rate = 0.2
    confidence: Annotated[float, Field(ge=0.5, lt=1), NUMERIC] | None = None


@dataclass(kw_only=True, slots=True)
class Example:
    name: str
    human: str
    judge: str | None  # None if it gave no verdict, which counts as a disagreement.
    reason: str = ""
    weight: float = 1.0
    swapped: str | None = None  # Its verdict with the two outputs in the other order.


@dataclass(kw_only=True)
class Calibration:
    examples: Sequence[Example]
    standard: Standard
    check: str | None = None
    judge: str | None = None  # Its fingerprint, if a known judge gave the verdicts.
    judge_name: str | None = None
    models: list[str] = field(default_factory=list)
    rubrics: list[str] = field(default_factory=list)
    same_in_both_orders: float | None = None
    cost: float | None = None  # Of asking the judge just now.
    doubt: str | None = None  # Why its rates may look better than they are.
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if both := [one for one in self.examples if one.swapped is not None]:
            self.same_in_both_orders = sum(one.swapped == one.judge for one in both) / len(both)

    @cached_property
    def agreement(self) -> Share | None:
        return share([(one.human == one.judge, one.weight) for one in self.examples])

    @cached_property
    def kappa(self) -> float | None:
        """Return Cohen's (1960) kappa of the weighted labels, or None if chance alone would always agree."""
        if self.agreement is None:
            return None
        total = sum(example.weight for example in self.examples)
        by_human: defaultdict[str | None, float] = defaultdict(float)
        by_judge: defaultdict[str | None, float] = defaultdict(float)
        for example in self.examples:
            by_human[example.human] += example.weight / total
            by_judge[example.judge] += example.weight / total
        chance = sum(by_human[label] * by_judge[label] for label in by_human)
        return None if chance > 1 - 1e-12 else (self.agreement.value - chance) / (1 - chance)

    @cached_property
    def false_pass(self) -> Share | None:
        """Return the share of the outputs labelled fail that the judge passed."""
        return share([(one.judge == PASS, one.weight) for one in self.examples if one.human == FAIL])

    @cached_property
    def false_fail(self) -> Share | None:
        """Return the share of the outputs labelled pass that the judge did not pass."""
        return share([(one.judge != PASS, one.weight) for one in self.examples if one.human == PASS])

    @cached_property
    def classes(self) -> Counter[str]:
        return Counter(one.human for one in self.examples)

    @property
    def disagreements(self) -> list[Example]:
        """Return the examples on which the judge and the label differ, with false passes first."""
        wrong = [one for one in self.examples if one.human != one.judge]
        return sorted(wrong, key=lambda one: (one.judge != PASS, one.judge is None))

    @cached_property
    def _gate_result(self) -> GateResult:
        if shortage := self._shortage():
            return GateResult("undecided", shortage)
        assert self.agreement is not None
        standard = self.standard
        results = [self._against("agreement", self.agreement, standard.min_agreement, 1)]
        if self.false_pass is not None:
            results.append(self._against("the false-pass rate", self.false_pass, standard.max_false_pass, -1))
        if all(result.verdict != "failed" for result in results):
            results += self._hidden_faults()
        verdict = worst(result.verdict for result in results)
        reason = ", and ".join(result.reason for result in results if result.verdict == verdict)
        if silent := sum(one.judge is None for one in self.examples):
            reason += f"; the judge gave no verdict on {silent:,} of {len(self.examples):,}"
        return GateResult(verdict, reason)

    def _hidden_faults(self) -> list[GateResult]:
        """Return what is wrong with a judge whose agreement and false passes are within their thresholds."""
        if self.kappa is not None and self.kappa < 1e-9:
            reason = f"the judge agrees with the labels no more than chance would (kappa {self.kappa:z.2f})"
            return [GateResult("failed", reason)]
        tested = [name for name, labels in self.classes.items() if labels >= FEWEST_OF_A_CLASS]
        faults = [fault for name in tested if name != FAIL and (fault := self._class_fault(name))]
        if self.doubt and self.disagreements:
            faults.append(GateResult("undecided", self.doubt))
        return sorted(faults, key=lambda fault: fault.verdict != "failed")[:1]

    def _class_fault(self, name: str) -> GateResult | None:
        missed = share([(one.judge != name, one.weight) for one in self.examples if one.human == name])
        assert missed is not None
        limit = self.standard.max_false_pass
        fact = f"the judge misses {percent(missed.value, [limit])} of the outputs labelled {name}"
        if missed.value > max(_MOST_MISSED, limit) + 1e-9:
            return GateResult("failed", fact)
        if name == PASS or _is_position(name) or self._against("", missed, limit, -1).verdict == "passed":
            return None
        return GateResult(
            "undecided",
            f"{fact}, which may be over the false-pass limit of {percent(limit)} if {name} means fail; "
            "write the labels as pass and fail, or raise --max-false-pass",
        )

    def _shortage(self) -> str | None:
        if (labels := len(self.examples)) < FEWEST_LABELS:
            return f"{count(labels, 'label')} cannot test a judge; it takes {FEWEST_LABELS} or more"
        commonest = [name for name, _ in self.classes.most_common(2)]
        needed = [PASS, FAIL] if self.classes.keys() & {PASS, FAIL} else commonest
        if len(needed) < 2:
            return f"every label is {needed[0]}, and it takes {FEWEST_OF_A_CLASS} of each of two classes"
        rarest = min(needed, key=self.classes.__getitem__)
        if self.classes[rarest] < FEWEST_OF_A_CLASS:
            return f"only {self.classes[rarest]} of the labels say {rarest}, and it takes {FEWEST_OF_A_CLASS}"
        return None

    def _against(self, what: str, rate: Share, threshold: float, sign: int) -> GateResult:
        """Compare a rate with its threshold. `sign` is 1 if higher is better, and -1 if lower is."""
        fact, bounds = f"{what} is {percent(rate.value, [threshold])}", (rate.value, rate.value)
        if confidence := self.standard.confidence:
            bounds = rate.interval(confidence)
            fact += f" ({' to '.join(percent(bound, [threshold]) for bound in bounds)})"
        meets = [sign * (bound - threshold) >= -1e-9 for bound in bounds]
        limit = f"the {'threshold' if sign > 0 else 'limit'} of {percent(threshold)}"
        if all(meets):
            return GateResult("passed", f"{fact}, {'which meets' if sign > 0 else 'within'} {limit}")
        if any(meets):
            return GateResult("undecided", f"{fact}, so more labels are needed to place it against {limit}")
        return GateResult("failed", f"{fact}, {'below' if sign > 0 else 'over'} {limit}")

    @property
    def verdict(self) -> Verdict:
        return self._gate_result.verdict

    @property
    def reason(self) -> str:
        return sentence(self._gate_result.reason)


def _is_position(label: str) -> bool:
    """Tell whether a label names a place in a pair or on a scale, and so cannot mean fail."""
    return label.isdigit() or label in ("a", "b", "tie")
