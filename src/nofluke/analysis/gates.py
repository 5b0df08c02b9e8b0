"""From a run's counts to its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Literal

from nofluke.analysis.check_changes import sums_of_tally
from nofluke.analysis.percent import mean_text, percent
from nofluke.core.case import KIND_TRIALS
from nofluke.core.data import count
from nofluke.core.gate import Bars, Gate
from nofluke.core.results import CaseRecord, Outcomes, Tallies, Tally, Verdict
from nofluke.core.spec import validated
from nofluke.stats import intervals, repeats
from nofluke.stats.repeats import Counts

CAPABILITY_BAR = 0.9

Ran = list[tuple[Tally, Tally]]  # Each case's trials that were fixed in advance, and all its trials.


@dataclass(frozen=True)
class Rule:
    """One bar, and the cases that it is held against."""

    scope: str  # Reads after the measure: " of tag unit". For `every`, it says why: ", as it is new".
    measure: Literal["rate", "at_k", "all_k", "every"]
    bar: float
    cases: list[tuple[CaseRecord, Outcomes]]
    k: int = 1
    confidence: float | None = None


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str  # A clause.
    within_luck: bool = False  # The bar was missed, but by no more than chance explains.
    short: frozenset[str] = frozenset()  # The ids of its cases that did not pass every trial.


def rulings(gate: Gate, tallies: Tallies, covered: set[str] | None) -> list[Ruling]:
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
    ] + list(_mean_rulings(gate, ran))


def has_threshold(gate: Gate, case: CaseRecord) -> bool:
    """Tell whether a bar or the case's kind says how often it must pass."""
    return gate.has_bar or case.kind is not None or not gate.tags.keys().isdisjoint(case.tags)


def idle_gates(gate: Gate, tallies: Sequence[Tally]) -> list[str]:
    """The tags and checks that have a bar, but no case in this run."""
    tags = {tag for tally in tallies for tag in tally.case.tags}
    checks = {name for tally in tallies for name in tally.case.checks}
    return [f"tag {tag}" for tag in gate.tags if tag not in tags] + [
        f"check {name}" for name in gate.checks if name not in checks
    ]


def _rules(gate: Gate, ran: Ran, covered: set[str] | None) -> Iterator[Rule]:
    yield from _bar_rules("", gate, ran, gate.confidence)
    for tag, bars in gate.tags.items():
        tagged = [both for both in ran if tag in both[0].case.tags]
        yield from _bar_rules(f" of tag {tag}", bars, tagged, gate.confidence)
    for name, bar in gate.checks.items():
        if bar.pass_rate is None:
            continue
        checked = [
            (t.case, t.by_check[name]) for t in _counted(ran, bar.pass_rate == 1) if name in t.by_check
        ]
        yield Rule(f" of check {name}", "rate", bar.pass_rate, checked, confidence=gate.confidence)
    capability = [(t.case, t.outcomes) for t in _counted(ran, False) if t.case.kind == "capability"]
    k = min([KIND_TRIALS["capability"], *(outcomes.total for _, outcomes in capability)])
    yield Rule(" of the capability cases", "at_k", CAPABILITY_BAR, capability, k)
    whole = [(tally.case, tally.outcomes) for tally in _counted(ran, True)]
    yield Rule("", "every", 1, [(case, outcomes) for case, outcomes in whole if case.kind == "regression"])
    if not gate.has_bar:
        why = "no bar in `gate` covers it" if covered is None else "it is new or edited since the baseline"
        bare = [
            (case, outcomes)
            for case, outcomes in whole
            if not has_threshold(gate, case) and case.id not in (covered or ())
        ]
        yield Rule(f", as {why}", "every", 1, bare)


def _mean_rulings(gate: Gate, ran: Ran) -> Iterator[Ruling]:
    """Hold each check's mean value to its bar, with ungraded results as 0 and as 1. They must agree."""
    for name, bar in gate.checks.items():
        if bar.mean is None:
            continue
        tallies = _counted(ran, bar.mean == 1)
        cases = {tally.case.id: of for tally in tallies if (of := sums_of_tally(tally).get(name))}
        if not cases:
            continue
        least = fmean(of.mean for of in cases.values())
        most = least + fmean(of.unknown for of in cases.values())
        trials = len(cases) ** 2 / sum(1 / of.trials for of in cases.values())
        ruling, best = (_judge_mean(name, mean, trials, bar.mean, gate.confidence) for mean in (least, most))
        if ruling.verdict != best.verdict:
            outcome = f"the mean of check {name} reaches its bar of {bar.mean:g}"
            ruling = Ruling("undecided", f"ungraded trials could change whether {outcome}")
        yield replace(ruling, short=frozenset(key for key, of in cases.items() if of.mean < bar.mean))


def _judge_mean(name: str, mean: float, trials: float, bar: float, confidence: float | None) -> Ruling:
    mean = min(1.0, round(mean, 9))  # A sum of floats must not miss a bar that each value meets.
    fact, the_bar = f"the mean of check {name} is {mean_text(mean, bar)}", f"the bar of {bar:g}"
    if confidence is not None and 0 < bar < 1:
        # No values from 0 to 1 vary more than passes and failures do, so their interval is wide enough.
        low, high = intervals.binomial(mean, trials, confidence)
        fact += f" ({mean_text(low, bar)} to {mean_text(high, bar)} at {percent(confidence)} confidence)"
        if low < bar <= high:
            return Ruling("undecided", f"{fact}, so more trials are needed to place it against {the_bar}")
    if mean >= bar:
        return Ruling("passed", f"{fact}, which meets {the_bar}")
    return Ruling("failed", f"{fact}, below {the_bar}")


def _counted(ran: Ran, allows_no_failure: bool) -> list[Tally]:
    """Top-ups would bias a rate, but where no failure is allowed, one that was seen must count."""
    return [whole if allows_no_failure else fixed for fixed, whole in ran]


def _bar_rules(scope: str, bars: Bars, ran: Ran, confidence: float | None) -> Iterator[Rule]:
    def cases(allows_no_failure: bool) -> list[tuple[CaseRecord, Outcomes]]:
        return [(tally.case, tally.outcomes) for tally in _counted(ran, allows_no_failure)]

    if bars.pass_rate is not None:
        yield Rule(scope, "rate", bars.pass_rate, cases(bars.pass_rate == 1), 1, confidence)
    if bar := bars.pass_at_k:
        yield Rule(scope, "at_k", bar.min, cases(False), bar.k, confidence)
    if bar := bars.pass_all_k:
        yield Rule(scope, "all_k", bar.min, cases(bar.min == 1), bar.k, confidence)


def _rule_on(rule: Rule) -> Ruling:
    """Work the rule out with ungraded trials as failures and as passes. They must agree."""
    ungraded = sum(case.ungraded for _, case in rule.cases)
    judge = _judge_every if rule.measure == "every" else _judge_bar
    worst = judge(rule, [(case.passed, case.total) for _, case in rule.cases])
    if not ungraded:
        return worst
    best = judge(rule, [(case.passed + case.ungraded, case.total) for _, case in rule.cases])
    if best.verdict != worst.verdict:
        outcome = f"{_label(rule)} reaches its bar of {percent(rule.bar)}"
        if rule.measure == "every":
            outcome = f"every {_noun(rule)} passes every trial"
        return Ruling("undecided", f"{count(ungraded, 'ungraded trial')} could change whether {outcome}")
    if best.verdict != "failed":
        return worst
    return best if rule.measure == "every" else Ruling("failed", worst.reason, best.within_luck)


def _judge_every(rule: Rule, counts: Counts) -> Ruling:
    short = [
        (case, n - passes, n) for (case, _), (passes, n) in zip(rule.cases, counts, strict=True) if passes < n
    ]
    if not short:
        return Ruling("passed", f"every trial of {count(len(counts), _noun(rule))} passed")
    case, missed, trials = max(short, key=lambda item: (not item[0].holdout, item[1] / item[2]))
    name = f"a held-out {_noun(rule)}" if case.holdout else f"{_noun(rule)} {case.id}"
    others = f", and {count(len(short) - 1, 'other case')} fell short too" if len(short) > 1 else ""
    return Ruling(
        "failed", f"{name} must pass every trial{rule.scope}, but {missed} of {trials} did not{others}"
    )


def _noun(rule: Rule) -> str:
    return "regression case" if rule.cases[0][0].kind == "regression" else "case"


def _judge_bar(rule: Rule, counts: Counts) -> Ruling:
    estimate = repeats.pass_at_k if rule.measure == "at_k" else repeats.pass_all_k
    value = estimate(counts, rule.k)
    fact, bar = f"{_label(rule)} is {percent(value, [rule.bar])}", f"the bar of {percent(rule.bar)}"
    low, high = intervals.at_k(counts, rule.k, float(value), rule.confidence or 0.95)
    if rule.confidence is not None and 0 < rule.bar < 1:
        span = f"{percent(low, [rule.bar])} to {percent(high, [rule.bar])}"
        span += f" at {percent(rule.confidence)} confidence"
        if low >= rule.bar:
            return Ruling("passed", f"{fact} ({span}), clear of {bar}")
        if high < rule.bar:
            return Ruling("failed", f"{fact} ({span}), below {bar}")
        return Ruling("undecided", f"{fact} ({span}), so more trials are needed to place it against {bar}")
    if value >= Fraction(str(rule.bar)):
        return Ruling("passed", f"{fact}, which meets {bar}")
    return Ruling("failed", f"{fact}, below {bar}", within_luck=rule.bar < 1 and high >= rule.bar)


def _label(rule: Rule) -> str:
    measure = {"at_k": f"pass@{rule.k}", "all_k": f"pass^{rule.k}"}.get(rule.measure, "the pass rate")
    return measure + rule.scope
