"""From a run's counts to its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Literal

from nofluke.analysis.check_changes import sums_of_tally
from nofluke.analysis.percent import mean_text, percent
from nofluke.core.case import KIND_TRIALS
from nofluke.core.config import validated
from nofluke.core.data import count
from nofluke.core.gate import Gate, Thresholds
from nofluke.core.results import CaseRecord, StatusCounts, Tallies, Tally, Verdict
from nofluke.stats import intervals, repeats
from nofluke.stats.repeats import Counts

CAPABILITY_THRESHOLD = 0.9

Ran = list[tuple[Tally, Tally]]  # Each case's trials that were fixed in advance, and all its trials.


@dataclass(frozen=True)
class Rule:
    """One bar, and the cases that it is held against."""

    scope: str  # Reads after the measure: " of tag unit". For `every`, it says why: ", as it is new".
    measure: Literal["rate", "at_k", "all_k", "every"]
    threshold: float
    cases: list[tuple[CaseRecord, StatusCounts]]
    k: int = 1
    confidence: float | None = None


@dataclass(frozen=True)
class GateResult:
    verdict: Verdict
    reason: str  # A clause.
    within_luck: bool = False  # The threshold was missed, but by no more than chance explains.
    short: frozenset[str] = frozenset()  # The ids of its cases that did not pass every trial.


def gate_results(gate: Gate, tallies: Tallies, covered: set[str] | None) -> list[GateResult]:
    """`covered` are the cases that the baseline answers for, if there is one."""
    ran = [both for both in zip(tallies.fixed, tallies.whole, strict=True) if both[0].outcomes.total]
    rules = list(_rules(gate, [both for both in ran if both[0].case.gate is None], covered))
    for both in ran:
        if (case := both[0].case).gate is not None:
            own = _rules(validated(Gate, case.gate), [both], covered)
            rules += [
                rule if rule.measure == "every" else replace(rule, scope=f" of {case.id}") for rule in own
            ]
    return [
        replace(_rule_on(rule), short=frozenset(case.id for case, of in rule.cases if of.passed < of.total))
        for rule in rules
        if rule.cases
    ] + list(_mean_results(gate, ran))


def has_threshold(gate: Gate, case: CaseRecord) -> bool:
    """Tell whether a bar or the case's kind says how often it must pass."""
    return gate.has_threshold or case.kind is not None or not gate.tags.keys().isdisjoint(case.tags)


def idle_gates(gate: Gate, tallies: Sequence[Tally]) -> list[str]:
    """The tags and checks that have a bar, but no case in this run."""
    tags = {tag for tally in tallies for tag in tally.case.tags}
    checks = {name for tally in tallies for name in tally.case.checks}
    return [f"tag {tag}" for tag in gate.tags if tag not in tags] + [
        f"check {name}" for name in gate.checks if name not in checks
    ]


def _rules(gate: Gate, ran: Ran, covered: set[str] | None) -> Iterator[Rule]:
    yield from _threshold_rules("", gate, ran, gate.confidence)
    for tag, thresholds in gate.tags.items():
        tagged = [both for both in ran if tag in both[0].case.tags]
        yield from _threshold_rules(f" of tag {tag}", thresholds, tagged, gate.confidence)
    for name, threshold in gate.checks.items():
        if threshold.pass_rate is None:
            continue
        checked = [
            (t.case, t.by_check[name]) for t in _counted(ran, threshold.pass_rate == 1) if name in t.by_check
        ]
        yield Rule(f" of check {name}", "rate", threshold.pass_rate, checked, confidence=gate.confidence)
    capability = [(t.case, t.outcomes) for t in _counted(ran, False) if t.case.kind == "capability"]
    k = min([KIND_TRIALS["capability"], *(outcomes.total for _, outcomes in capability)])
    yield Rule(" of the capability cases", "at_k", CAPABILITY_THRESHOLD, capability, k)
    whole = [(tally.case, tally.outcomes) for tally in _counted(ran, True)]
    yield Rule("", "every", 1, [(case, outcomes) for case, outcomes in whole if case.kind == "regression"])
    if not gate.has_threshold:
        why = (
            "no threshold in `gate` covers it"
            if covered is None
            else "it is new or edited since the baseline"
        )
        bare = [
            (case, outcomes)
            for case, outcomes in whole
            if not has_threshold(gate, case) and case.id not in (covered or ())
        ]
        yield Rule(f", as {why}", "every", 1, bare)


def _mean_results(gate: Gate, ran: Ran) -> Iterator[GateResult]:
    """Hold each check's mean value to its bar, with ungraded results as 0 and as 1. They must agree."""
    for name, threshold in gate.checks.items():
        if threshold.mean is None:
            continue
        tallies = _counted(ran, threshold.mean == 1)
        cases = {tally.case.id: of for tally in tallies if (of := sums_of_tally(tally).get(name))}
        if not cases:
            continue
        least = fmean(of.mean for of in cases.values())
        most = least + fmean(of.unknown for of in cases.values())
        trials = len(cases) ** 2 / sum(1 / of.trials for of in cases.values())
        gate_result, best = (
            _judge_mean(name, mean, trials, threshold.mean, gate.confidence) for mean in (least, most)
        )
        if gate_result.verdict != best.verdict:
            outcome = f"the mean of check {name} reaches its threshold of {threshold.mean:g}"
            gate_result = GateResult("undecided", f"ungraded trials could change whether {outcome}")
        yield replace(
            gate_result, short=frozenset(key for key, of in cases.items() if of.mean < threshold.mean)
        )


def _judge_mean(
    name: str, mean: float, trials: float, threshold: float, confidence: float | None
) -> GateResult:
    mean = min(1.0, round(mean, 9))  # A sum of floats must not miss a bar that each value meets.
    fact, the_bar = (
        f"the mean of check {name} is {mean_text(mean, threshold)}",
        f"the threshold of {threshold:g}",
    )
    if confidence is not None and 0 < threshold < 1:
        # No values from 0 to 1 vary more than passes and failures do, so their interval is wide enough.
        low, high = intervals.binomial(mean, trials, confidence)
        fact += f" ({mean_text(low, threshold)} to {mean_text(high, threshold)} at {percent(confidence)} confidence)"
        if low < threshold <= high:
            return GateResult(
                "undecided", f"{fact}, so more trials are needed to tell whether it meets {the_bar}"
            )
    if mean >= threshold:
        return GateResult("passed", f"{fact}, which meets {the_bar}")
    return GateResult("failed", f"{fact}, below {the_bar}")


def _counted(ran: Ran, allows_no_failure: bool) -> list[Tally]:
    """Top-ups would bias a rate, but where no failure is allowed, one that was seen must count."""
    return [whole if allows_no_failure else fixed for fixed, whole in ran]


def _threshold_rules(
    scope: str, thresholds: Thresholds, ran: Ran, confidence: float | None
) -> Iterator[Rule]:
    def cases(allows_no_failure: bool) -> list[tuple[CaseRecord, StatusCounts]]:
        return [(tally.case, tally.outcomes) for tally in _counted(ran, allows_no_failure)]

    if thresholds.pass_rate is not None:
        yield Rule(scope, "rate", thresholds.pass_rate, cases(thresholds.pass_rate == 1), 1, confidence)
    if threshold := thresholds.pass_at_k:
        yield Rule(scope, "at_k", threshold.min, cases(False), threshold.k, confidence)
    if threshold := thresholds.pass_all_k:
        yield Rule(scope, "all_k", threshold.min, cases(threshold.min == 1), threshold.k, confidence)


def _rule_on(rule: Rule) -> GateResult:
    """Work the rule out with ungraded trials as failures and as passes. They must agree."""
    ungraded = sum(case.ungraded for _, case in rule.cases)
    judge = _judge_every if rule.measure == "every" else _judge_threshold
    worst = judge(rule, [(case.passed, case.total) for _, case in rule.cases])
    if not ungraded:
        return worst
    best = judge(rule, [(case.passed + case.ungraded, case.total) for _, case in rule.cases])
    if best.verdict != worst.verdict:
        outcome = f"{_label(rule)} reaches its threshold of {percent(rule.threshold)}"
        if rule.measure == "every":
            outcome = f"every {_noun(rule)} passes every trial"
        return GateResult("undecided", f"{count(ungraded, 'ungraded trial')} could change whether {outcome}")
    if best.verdict != "failed":
        return worst
    return best if rule.measure == "every" else GateResult("failed", worst.reason, best.within_luck)


def _judge_every(rule: Rule, counts: Counts) -> GateResult:
    short = [
        (case, n - passes, n) for (case, _), (passes, n) in zip(rule.cases, counts, strict=True) if passes < n
    ]
    if not short:
        return GateResult("passed", f"every trial of {count(len(counts), _noun(rule))} passed")
    case, missed, trials = max(short, key=lambda item: (not item[0].holdout, item[1] / item[2]))
    name = f"a held-out {_noun(rule)}" if case.holdout else f"{_noun(rule)} {case.id}"
    others = f", and {count(len(short) - 1, 'other case')} fell short too" if len(short) > 1 else ""
    return GateResult(
        "failed", f"{name} must pass every trial{rule.scope}, but {missed} of {trials} did not{others}"
    )


def _noun(rule: Rule) -> str:
    return "regression case" if rule.cases[0][0].kind == "regression" else "case"


def _judge_threshold(rule: Rule, counts: Counts) -> GateResult:
    estimate = repeats.pass_at_k if rule.measure == "at_k" else repeats.pass_all_k
    value = estimate(counts, rule.k)
    fact, threshold = (
        f"{_label(rule)} is {percent(value, [rule.threshold])}",
        f"the threshold of {percent(rule.threshold)}",
    )
    low, high = intervals.at_k(counts, rule.k, float(value), rule.confidence or 0.95)
    if rule.confidence is not None and 0 < rule.threshold < 1:
        span = f"{percent(low, [rule.threshold])} to {percent(high, [rule.threshold])}"
        span += f" at {percent(rule.confidence)} confidence"
        if low >= rule.threshold:
            return GateResult("passed", f"{fact} ({span}), above {threshold}")
        if high < rule.threshold:
            return GateResult("failed", f"{fact} ({span}), below {threshold}")
        return GateResult(
            "undecided", f"{fact} ({span}), so more trials are needed to tell whether it meets {threshold}"
        )
    if value >= Fraction(str(rule.threshold)):
        return GateResult("passed", f"{fact}, which meets {threshold}")
    return GateResult(
        "failed", f"{fact}, below {threshold}", within_luck=rule.threshold < 1 and high >= rule.threshold
    )


def _label(rule: Rule) -> str:
    measure = {"at_k": f"pass@{rule.k}", "all_k": f"pass^{rule.k}"}.get(rule.measure, "the pass rate")
    return measure + rule.scope
