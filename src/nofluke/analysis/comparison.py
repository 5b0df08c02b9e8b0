"""Is one run better or worse than another, and on which cases?"""

from dataclasses import replace
from functools import cached_property
from typing import Literal

from nofluke.analysis.duels import Duel
from nofluke.analysis.percent import p_text, percent, points
from nofluke.analysis.sides import CaseFigures, Side, difference_between, masked
from nofluke.core.data import count
from nofluke.core.results import FIGURES, Outcomes, Verdict
from nofluke.stats import allocation, decision, differences, means, repeats
from nofluke.stats.decision import Change, Decision, Evidence, Method
from nofluke.stats.exact import Count, Table
from nofluke.stats.intervals import Interval
from nofluke.stats.means import Sample, Shift

Pair = tuple[CaseFigures, CaseFigures]
# How ungraded trials are counted: as not passed, or so as to favour or harm the second run most.
Reading = Literal["as_shown", "kind", "harsh"]
Outcome = tuple[Change | Literal["undecided"], Verdict, str]

_SMALLEST_SCORE_CHANGE = 0.01


class Comparison:
    def __init__(self, before: Side, after: Side, *, among: int = 1, duel: Duel | None = None) -> None:
        """`among` is how many comparisons share the chance of a false alarm."""
        self.before, self.after, self.duel = before, after, duel
        self.alpha = decision.ALPHA / among
        self.pairs: list[Pair] = []
        self.not_compared: dict[str, str] = {}  # Why, by id. Held-out cases are never named.
        held_out = {masked(case.id): case for case in before.cases.values() if case.holdout}
        for case in after.cases.values():
            old = before.cases.get(case.id) or (held_out.get(masked(case.id)) if held_out else None)
            if old and old.outcomes.total and case.skipped_trials:
                unknown = Outcomes(ungraded=max(case.skipped_trials, old.outcomes.total))
                case = replace(case, outcomes=unknown, common=unknown, whole=unknown)
            if why := _why_not_compared(old, case):
                self.not_compared |= {} if case.holdout else {case.id: why}
            elif old:
                self.pairs.append((old, case))
        gone = [case.id for case in before.cases.values() if case.id not in after.cases and not case.holdout]
        self.not_compared |= dict.fromkeys(gone, "not in this run")
        self.ungraded = sum(
            old.outcomes.ungraded + (new.whole or new.outcomes).ungraded for old, new in self.pairs
        )
        self._decisions: dict[Reading, Decision] = {}

    def tables(self, reading: Reading = "as_shown") -> list[Table]:
        return [
            (_count(old.outcomes, reading == "harsh"), _count(new.outcomes, reading == "kind"))
            for old, new in self.pairs
        ]

    def evidence(self, reading: Reading) -> list[Evidence]:
        kind = reading == "kind"
        return [
            Evidence(
                before,
                _count(new.common or new.outcomes, kind),
                _count(new.whole or new.outcomes, kind),
                fixed,
            )
            for (before, (_, fixed)), (_, new) in zip(self.tables(reading), self.pairs, strict=True)
        ]

    def decision(self, reading: Reading = "as_shown") -> Decision:
        reading = reading if self.ungraded else "as_shown"
        if reading not in self._decisions:
            rounds = self.after.rounds
            self._decisions[reading] = (
                decision.decide_sequential(self.evidence(reading), rounds, self.alpha)
                if rounds
                else decision.decide(self.tables(reading), self.alpha)
            )
        return self._decisions[reading]

    def _change(self, reading: Reading) -> Change:
        changes = self.decision(reading).change, self._score_change(reading), self.duel and self.duel.change
        return "worse" if "worse" in changes else "better" if "better" in changes else "no_clear_difference"

    def _score_change(self, reading: Reading) -> Change:
        """Scores that only repeat pass and fail get no say, since the exact tests see those better."""
        if not any(old.graded or new.graded for old, new in self.pairs):
            return "no_clear_difference"
        scored = [(old, new) for old, new in self.pairs if _has_scores(old) and _has_scores(new)]
        samples = [(_scores(old, reading == "harsh"), _scores(new, reading == "kind")) for old, new in scored]
        shift = means.shift(samples) if samples else Shift(0, 0, None, 1)
        if (
            shift.p / 2 > self.alpha * decision.SCORE_SHARE
            or abs(shift.after - shift.before) < _SMALLEST_SCORE_CHANGE
        ):
            return "no_clear_difference"
        return "worse" if shift.after < shift.before else "better"

    @cached_property
    def _is_cut_short(self) -> bool:
        """Whether `trials: auto` stopped sooner than it would have for this comparison.

        It chose its trials by the run's own baseline and checks. A regrade, or another baseline, can make
        other cases look bad.
        """
        rounds = self.after.rounds
        if rounds is None or rounds.method != Method.SEQUENTIAL:
            return False
        cases = self.evidence("harsh")
        trials = [case.whole[1] for case in cases]
        return allocation.next_trials(cases, rounds, self.alpha) != (rounds, trials)

    @cached_property
    def _would_go_on(self) -> bool:
        """Whether a drop would have been followed through more rounds than the run needed."""
        rounds = self.after.rounds
        return rounds is not None and rounds.method == Method.SEQUENTIAL and not self._is_cut_short

    @cached_property
    def _is_blind(self) -> bool:
        """Whether an agent that failed every trial would get past."""
        if (rounds := self.after.rounds) is None:
            failing = [(before, (0, trials)) for before, (_, trials) in self.tables()]
            return decision.decide(failing, self.alpha).change != "worse"
        cases = self.evidence("as_shown")
        if self._would_go_on:
            rounds = replace(rounds, now=decision.MOST_TRIALS)
            cases = [case._replace(common=(0, max(case.fixed, rounds.now))) for case in cases]
        worst = [allocation.if_dead(case, len(cases), rounds.method, self.alpha) for case in cases]
        return decision.decide_sequential(worst, rounds, self.alpha).change != "worse"

    def _one_broken_case_would_show(self) -> bool:
        """Say whether the tests would name a case that passed every trial before, and now fails them all."""
        if (rounds := self.after.rounds) is None:
            return decision.one_broken_case_would_show(self.tables(), self.alpha)
        cases = self.evidence("as_shown")
        if rounds.method == Method.FIXED:
            tables = [(case.before, case.common) for case in cases]
            return decision.one_broken_case_would_show(tables, self.alpha)
        best = max(cases, key=lambda case: case.before[1])
        perfect = best._replace(before=(best.before[1], best.before[1]))
        broken = allocation.if_dead(perfect, len(cases), rounds.method, self.alpha)
        return decision.has_regressed(broken, rounds.method, self.alpha / len(cases))

    @cached_property
    def _outcome(self) -> Outcome:
        """The comparison's verdict, what a gate makes of it, and why."""
        verdict, gate_verdict, reason = self._outcome_of_tests()
        if gate_verdict != "passed" or not self._is_cut_short:
            return verdict, gate_verdict, reason
        skipped = any(new.skipped_trials for _, new in self.pairs)
        fix = "but `when` skipped a case" if skipped else "so run the suite again to settle it"
        return verdict, "undecided", f"{reason}; `trials: auto` would have added trials here, {fix}"

    def _outcome_of_tests(self) -> Outcome:
        label = self.before.label
        for side in (self.before, self.after):
            if not side.finished:
                return "undecided", "undecided", f"run {side.label} has not finished"
        if not self.pairs:
            return (
                "undecided",
                "undecided",
                f"no case is the same here as in {label}, so nothing was compared",
            )
        for picked, other in ((self.before, self.after), (self.after, self.before)):
            if picked.picked_from is not None and picked.picked_from == other.run:
                why = f"the cases of {picked.label} were picked for failing in {other.label}"
                return "undecided", "undecided", f"{why}, so luck alone would make them look better"
        kind, harsh = self._change("kind"), self._change("harsh")
        if self.duel and self.duel.doubt and kind != "worse":
            return "undecided", "undecided", f"{self.duel.doubt} ({self.duel.tally} against {label})"
        if kind != harsh:
            doubt = f"{count(self.ungraded, 'ungraded trial')} could change whether this is"
            if harsh == "worse":
                return "undecided", "undecided", f"{doubt} worse than {label}"
            return (
                "undecided",
                "undecided" if self._is_blind else "passed",
                f"{doubt} better than {label}; it is not clearly worse",
            )
        if kind != "no_clear_difference":
            return (
                kind,
                "failed" if kind == "worse" else "passed",
                f"{kind} than {label}: {self._grounds(kind)}",
            )
        if self._is_blind:
            return (
                "undecided",
                "undecided",
                f"too few trials passed in {label} or ran here for even total failure to show",
            )
        drop = self.detectable_drop
        blind_spot = (
            f"a drop under {points(drop)} could go unseen" if drop else "even a large drop could go unseen"
        )
        return kind, "passed", f"no clear difference from {label}, though {blind_spot}"

    @property
    def verdict(self) -> Change | Literal["undecided"]:
        return self._outcome[0]

    @property
    def gate_verdict(self) -> Verdict:
        return self._outcome[1]

    @property
    def reason(self) -> str:
        """A clause."""
        return self._outcome[2]

    def _grounds(self, change: Change) -> str:
        worse = change == "worse"
        decided, cases = (
            self.decision("kind" if worse else "harsh"),
            self.regressed if worse else self.improved,
        )
        verb, grounds = "fell" if worse else "rose", []
        if decided.fell if worse else decided.rose:
            before, after = map(percent, self.rates)
            p = p_text(self.decision().p) + self.p_note
            grounds.append(f"the pass rate {verb} from {before} to {after} (p = {p})")
        if cases:
            names = [new.id for _, new in cases if not new.holdout]
            listed = (
                f" ({', '.join(names[:3])}{', ...' if len(cases) > len(names[:3]) else ''})" if names else ""
            )
            grounds.append(f"{count(len(cases), 'case')} {'regressed' if worse else 'improved'}{listed}")
        if self.duel and self.duel.change == change:
            named = f", above all in {', '.join(self.duel.regressed[:3])}" if self.duel.regressed else ""
            grounds.append(f"pairwise, {self.duel.tally} (p = {p_text(self.duel.p)}){named}")
        if not grounds and (score := self.shifts.get("score")):
            grounds.append(
                f"the score {verb} from {score.before:.2f} to {score.after:.2f} (p = {p_text(score.p)})"
            )
        return ", and ".join(grounds)

    @property
    def p_note(self) -> str:
        """With `trials: auto`, the test may have seen more trials than the rates do."""
        rounds = self.after.rounds
        return f" on {rounds.now} trials a case" if rounds and rounds.now > rounds.first else ""

    @property
    def regressed(self) -> list[Pair]:
        return [self.pairs[position] for position in self.decision("kind").regressed] if self.pairs else []

    @property
    def improved(self) -> list[Pair]:
        return [self.pairs[position] for position in self.decision("harsh").improved] if self.pairs else []

    @cached_property
    def rates(self) -> tuple[float, float]:
        before, after = zip(*self.tables(), strict=True)
        return float(repeats.pass_rate(before)), float(repeats.pass_rate(after))

    @cached_property
    def difference(self) -> tuple[float, Interval, Interval] | None:
        return differences.difference(self.tables()) if self.pairs else None

    @cached_property
    def detectable_drop(self) -> float | None:
        if not self.pairs:
            return None
        if (rounds := self.after.rounds) is None:
            return differences.detectable_drop(self.tables(), {0: self.alpha * decision.OVERALL_SHARE})
        if self._would_go_on:
            return differences.detectable_drop(self.tables(), allocation.hurdles(rounds, self.alpha))
        tables = [(case.before, case.common) for case in self.evidence("as_shown")]
        return differences.detectable_drop(tables, {0: rounds.overall_bar(self.alpha)})

    def samples(self, figure: str) -> list[tuple[Sample, Sample]]:
        known = [(old, new) for old, new in self.pairs if figure in old.samples and figure in new.samples]
        return [(old.samples[figure], new.samples[figure]) for old, new in known]

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        """For each figure that both runs know."""
        return {figure: means.shift(samples) for figure in FIGURES if (samples := self.samples(figure))}

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if None not in (self.before.suite, self.after.suite) and self.before.suite != self.after.suite:
            warnings.append(f"these are runs of two suites, {self.before.suite} and {self.after.suite}")
        if (old := self.before.judge) and (new := self.after.judge):
            versions = old["models"] and new["models"] and old["models"] != new["models"]
            if versions or old.get("fingerprint") != new.get("fingerprint"):
                names = [", ".join(map(str, one["models"])) or str(one.get("name")) for one in (old, new)]
                which = " and ".join(names) if names[0] != names[1] else f"{names[0]}, set up in two ways"
                warnings.append(f"this compares two judges' verdicts ({which}), so a change may be theirs")
        if self.pairs and len(self.not_compared) > len(self.pairs):
            cases = len(self.pairs) + len(self.not_compared)
            warnings.append(f"only {len(self.pairs):,} of {cases:,} cases were compared")
        if self.verdict != "no_clear_difference":
            return warnings
        if not self._one_broken_case_would_show():
            warnings.append(
                "with so few trials, one wholly broken case would not show; use 10 or more on each side"
            )
        return warnings


def _why_not_compared(old: CaseFigures | None, new: CaseFigures) -> str | None:
    if old is None:
        return "new"
    if edited := difference_between(old.fingerprints, new.fingerprints):
        return f"{edited} edited"
    return None if old.outcomes.total and new.outcomes.total else "not run on both sides"


def _count(outcomes: Outcomes, ungraded_pass: bool) -> Count:
    return outcomes.passed + ungraded_pass * outcomes.ungraded, outcomes.total


def _has_scores(case: CaseFigures) -> bool:
    return "score" in case.samples or case.outcomes.ungraded == case.outcomes.total


def _scores(case: CaseFigures, unknown_is_full: bool) -> Sample:
    known = case.samples.get("score", Sample(0, 0, 0))
    return known.joined(Sample(case.outcomes.total - known.size, float(unknown_is_full), 0))
