"""Gates that hold a pass rate, pass@k, pass^k or a check's mean value to a fixed threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Literal

from nofluke.analysis.check_rates import sums_of_tally
from nofluke.analysis.formatting import mean_text, percent
from nofluke.analysis.gates import GateResult
from nofluke.core.case import KIND_TRIALS
from nofluke.core.config import validated
from nofluke.core.data import count
from nofluke.core.gate import Gate, Thresholds
from nofluke.core.results import CaseRecord, StatusCounts, Tallies, Tally
from nofluke.stats import intervals, repeats
from nofluke.stats.repeats import Counts

CAPABILITY_THRESHOLD = 0.9

Ran = list[tuple[Tally, Tally]]  # For each case: its trials that were fixed in advance, and all its trials.
Outcomes = list[tuple[CaseRecord, StatusCounts]]


@dataclass(frozen=True)
class Rule:
    """One threshold, and the cases that must meet it. The measure `every` allows no failed trial."""

    scope: str  # Follows the measure in a sentence: " of tag unit". For `every`, why: ", as it is new".
    measure: Literal["rate", "at_k", "all_k", "every"]
    threshold: float
    cases: Outcomes
    k: int = 1
    confidence: float | None = None
    check: str | None = None

    @property
    def label(self) -> str:
        names = {"at_k": f"pass@{self.k}", "all_k": f"pass^{self.k}"}
        return names.get(self.measure, "the pass rate") + self.scope

    @property
    def noun(self) -> str:
        return "regression case" if self.cases[0][0].kind == "regression" else "case"


def threshold_results(
    gate: Gate, tallies: Tallies, covered: set[str] | None, left: Mapping[str, StatusCounts]
) -> Iterator[GateResult]:
    """Apply every threshold. `covered` holds the ids of the cases that a baseline gates, if there is one.

    `left` has a case's outcomes without the mistakes that `gate.classes` covers, if it covers any.
    """
    pairs = zip(tallies.fixed, tallies.whole, strict=True)
    ran = [(fixed, whole) for fixed, whole in pairs if fixed.outcomes.total]
    rules = list(_rules(gate, [pair for pair in ran if pair[0].case.gate is None], covered, left))
    for fixed, whole in ran:
        if fixed.case.gate is not None:
            for rule in _rules(validated(Gate, fixed.case.gate), [(fixed, whole)], covered, left):
                rules.append(rule if rule.measure == "every" else replace(rule, scope=f" of {fixed.case.id}"))
    for rule in rules:
        if rule.cases:
            blamed = frozenset(case.id for case, outcomes in rule.cases if outcomes.passed < outcomes.total)
            yield replace(_apply(rule), blamed=blamed, check=rule.check)
    yield from _mean_results(gate, ran)


def has_threshold(gate: Gate, case: CaseRecord) -> bool:
    """Tell whether a threshold or the case's kind says how often it must pass."""
    return gate.has_threshold or case.kind is not None or not gate.tags.keys().isdisjoint(case.tags)


def fully_covered(left: Mapping[str, StatusCounts]) -> set[str]:
    """Return the ids of the cases whose only mistakes are those that `gate.classes` covers."""
    return {case_id for case_id, outcomes in left.items() if outcomes.passed == outcomes.total}


def unused_thresholds(gate: Gate, tallies: Sequence[Tally]) -> list[str]:
    """Name the tags and checks that have a threshold, but none of these cases."""
    tags = {tag for tally in tallies for tag in tally.case.tags}
    checks = {name for tally in tallies for name in tally.case.checks}
    unused = [f"tag {tag}" for tag in gate.tags if tag not in tags]
    return unused + [f"check {name}" for name in gate.checks if name not in checks]


def _rules(
    gate: Gate, ran: Ran, covered: set[str] | None, left: Mapping[str, StatusCounts]
) -> Iterator[Rule]:
    yield from _rate_rules("", gate, ran, gate.confidence)
    for tag, thresholds in gate.tags.items():
        tagged = [(fixed, whole) for fixed, whole in ran if tag in fixed.case.tags]
        yield from _rate_rules(f" of tag {tag}", thresholds, tagged, gate.confidence)
    for name, check in gate.checks.items():
        if check.pass_rate is not None:
            tallies = _counted(ran, strict=check.pass_rate == 1)
            checked = [(tally.case, tally.by_check[name]) for tally in tallies if name in tally.by_check]
            yield Rule(f" of check {name}", "rate", check.pass_rate, checked, 1, gate.confidence, name)
    capability = [(case, outcomes) for case, outcomes in _outcomes(ran) if case.kind == "capability"]
    k = min([KIND_TRIALS["capability"], *(outcomes.total for _, outcomes in capability)])
    yield Rule(" of the capability cases", "at_k", CAPABILITY_THRESHOLD, capability, k)
    every = _outcomes(ran, strict=True)
    yield Rule("", "every", 1, [(case, outcomes) for case, outcomes in every if case.kind == "regression"])
    why = "no threshold in `gate` covers it" if covered is None else "it is new or edited since the baseline"
    excused = {*(covered or ()), *fully_covered(left)}
    uncovered = [(case, left.get(case.id, outcomes)) for case, outcomes in every if case.id not in excused]
    yield Rule(f", as {why}", "every", 1, [one for one in uncovered if not has_threshold(gate, one[0])])


def _rate_rules(scope: str, thresholds: Thresholds, ran: Ran, confidence: float | None) -> Iterator[Rule]:
    if (rate := thresholds.pass_rate) is not None:
        yield Rule(scope, "rate", rate, _outcomes(ran, strict=rate == 1), 1, confidence)
    if at_k := thresholds.pass_at_k:
        yield Rule(scope, "at_k", at_k.min, _outcomes(ran), at_k.k, confidence)
    if all_k := thresholds.pass_all_k:
        yield Rule(scope, "all_k", all_k.min, _outcomes(ran, strict=all_k.min == 1), all_k.k, confidence)


def _counted(ran: Ran, *, strict: bool) -> list[Tally]:
    """Leave out top-ups, which would bias a rate, unless the rule is `strict` and allows no failure."""
    return [whole if strict else fixed for fixed, whole in ran]


def _outcomes(ran: Ran, *, strict: bool = False) -> Outcomes:
    return [(tally.case, tally.outcomes) for tally in _counted(ran, strict=strict)]


def _apply(rule: Rule) -> GateResult:
    """Apply a rule with ungraded trials as failures, and as passes. It is undecided if the two disagree."""
    ungraded = sum(outcomes.ungraded for _, outcomes in rule.cases)
    test = _test_every if rule.measure == "every" else _test_rate
    worst = test(rule, [(outcomes.passed, outcomes.total) for _, outcomes in rule.cases])
    if not ungraded:
        return worst
    best = test(rule, [(outcomes.passed + outcomes.ungraded, outcomes.total) for _, outcomes in rule.cases])
    if best.verdict != worst.verdict:
        question = f"{rule.label} reaches its threshold of {percent(rule.threshold)}"
        if rule.measure == "every":
            question = f"every {rule.noun} passes every trial"
        return GateResult("undecided", f"{count(ungraded, 'ungraded trial')} could change whether {question}")
    if best.verdict != "failed":
        return worst
    return best if rule.measure == "every" else GateResult("failed", worst.reason, best.within_luck)


def _test_every(rule: Rule, counts: Counts) -> GateResult:
    cases = zip(rule.cases, counts, strict=True)
    short = [(case, trials - passes, trials) for (case, _), (passes, trials) in cases if passes < trials]
    if not short:
        return GateResult("passed", f"every trial of {count(len(counts), rule.noun)} passed")
    case, missed, trials = max(short, key=lambda item: (not item[0].holdout, item[1] / item[2]))
    name = f"a held-out {rule.noun}" if case.holdout else f"{rule.noun} {case.id}"
    reason = f"{name} must pass every trial{rule.scope}, but {missed} of {trials} did not"
    if len(short) > 1:
        reason += f", and {count(len(short) - 1, 'other case')} fell short too"
    return GateResult("failed", reason)


def _test_rate(rule: Rule, counts: Counts) -> GateResult:
    estimate = repeats.pass_at_k if rule.measure == "at_k" else repeats.pass_all_k
    value, threshold = estimate(counts, rule.k), rule.threshold
    fact, target = f"{rule.label} is {percent(value, [threshold])}", f"the threshold of {percent(threshold)}"
    low, high = intervals.at_k(counts, rule.k, float(value), rule.confidence or 0.95)
    if rule.confidence is not None and 0 < threshold < 1:
        bounds = f"{percent(low, [threshold])} to {percent(high, [threshold])}"
        fact += f" ({bounds} at {percent(rule.confidence)} confidence)"
        if low >= threshold:
            return GateResult("passed", f"{fact}, above {target}")
        if high < threshold:
            return GateResult("failed", f"{fact}, below {target}")
        return _needs_more_trials(fact, target)
    if value >= Fraction(str(threshold)):
        return GateResult("passed", f"{fact}, which meets {target}")
    return GateResult("failed", f"{fact}, below {target}", within_luck=threshold < 1 and high >= threshold)


def _mean_results(gate: Gate, ran: Ran) -> Iterator[GateResult]:
    """Test each check's mean with ungraded results as 0, and as 1. It is undecided if the two disagree."""
    for name, check in gate.checks.items():
        if (threshold := check.mean) is None:
            continue
        tallies = _counted(ran, strict=threshold == 1)
        cases = {tally.case.id: sums for tally in tallies if (sums := sums_of_tally(tally).get(name))}
        if not cases:
            continue
        least = fmean(sums.mean for sums in cases.values())
        most = least + fmean(sums.ungraded_share for sums in cases.values())
        trials = len(cases) ** 2 / sum(1 / sums.trials for sums in cases.values())
        result, best = (_test_mean(name, mean, trials, threshold, gate.confidence) for mean in (least, most))
        if result.verdict != best.verdict:
            question = f"the mean of check {name} reaches its threshold of {threshold:g}"
            result = GateResult("undecided", f"ungraded trials could change whether {question}")
        blamed = frozenset(key for key, sums in cases.items() if sums.mean < threshold)
        yield replace(result, blamed=blamed, check=name)


def _test_mean(
    name: str, mean: float, trials: float, threshold: float, confidence: float | None
) -> GateResult:
    mean = min(1.0, round(mean, 9))  # A sum of floats must not miss a threshold that each value meets.
    fact = f"the mean of check {name} is {mean_text(mean, threshold)}"
    target = f"the threshold of {threshold:g}"
    if confidence is not None and 0 < threshold < 1:
        # No values from 0 to 1 vary more than passes and failures do, so their interval is wide enough.
        low, high = intervals.binomial(mean, trials, confidence)
        bounds = f"{mean_text(low, threshold)} to {mean_text(high, threshold)}"
        fact += f" ({bounds} at {percent(confidence)} confidence)"
        if low < threshold <= high:
            return _needs_more_trials(fact, target)
    if mean >= threshold:
        return GateResult("passed", f"{fact}, which meets {target}")
    return GateResult("failed", f"{fact}, below {target}")


def _needs_more_trials(fact: str, target: str) -> GateResult:
    return GateResult("undecided", f"{fact}, so more trials are needed to tell whether it meets {target}")
