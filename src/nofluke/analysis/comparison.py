"""Decide whether one run is better or worse than another, and say why."""

from functools import cached_property
from typing import Literal, NamedTuple

from nofluke.analysis.check_changes import CheckChange, check_changes
from nofluke.analysis.formatting import p_text, percent, points
from nofluke.analysis.matching import Pair, is_other_judge, match, two_judges
from nofluke.analysis.pairwise import PairwiseResult
from nofluke.analysis.significance import PairedTests, Scenario
from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.data import count
from nofluke.core.results import METRICS, Verdict
from nofluke.stats import differences, flips, means, repeats
from nofluke.stats.decision import ALPHA, Change
from nofluke.stats.intervals import Interval
from nofluke.stats.means import Sample, Shift


class Conclusion(NamedTuple):
    verdict: Change | Literal["undecided"]
    gate_verdict: Verdict  # What a gate makes of it.
    detail: str  # A clause that says why.
    continues_verdict: bool = False  # The detail reads on from the verdict: "worse", "than main: ...".


def undecided(why: str) -> Conclusion:
    return Conclusion("undecided", "undecided", why)


class SnapshotComparison(PairedTests):
    """The comparison of a new run, `after`, with a baseline or an earlier run, `before`."""

    _any_judge = True  # Compare checks that two different judges graded.
    _follows_renames = False  # A run's copy of its baseline already has the current ids.

    def __init__(
        self,
        before: RunSnapshot,
        after: RunSnapshot,
        *,
        among: int = 1,
        pairwise: PairwiseResult | None = None,
    ) -> None:
        """`among` is the number of comparisons that share the chance of a false alarm."""
        self.before, self.after, self.pairwise = before, after, pairwise
        self.matching = match(before, after, any_judge=self._any_judge, renames=self._follows_renames)
        self.not_compared = self.matching.not_compared
        super().__init__(self.matching.pairs, after.rounds, ALPHA / among)

    @cached_property
    def conclusion(self) -> Conclusion:
        return self._conclude()

    @property
    def verdict(self) -> Change | Literal["undecided"]:
        return self.conclusion.verdict

    @property
    def gate_verdict(self) -> Verdict:
        return self.conclusion.gate_verdict

    @property
    def reason(self) -> str:
        """Return the reason for the verdict, as a clause."""
        verdict, _, detail, continues_verdict = self.conclusion
        return f"{verdict.replace('_', ' ')} {detail}" if continues_verdict else detail

    def _conclude(self) -> Conclusion:
        conclusion = self._why_incomparable() or self._conclude_from_tests()
        if conclusion.gate_verdict != "passed" or not self.stopped_too_soon:
            return conclusion
        skipped = any(new.skipped_trials for _, new in self.pairs)
        fix = "but `when` skipped a case" if skipped else "so run the suite again to settle it"
        detail = f"{conclusion.detail}; `trials: auto` would have added trials here, {fix}"
        return conclusion._replace(gate_verdict="undecided", detail=detail)

    def _why_incomparable(self) -> Conclusion | None:
        for run in (self.before, self.after):
            if not run.finished:
                why = "was dropped from a race" if run.was_dropped else "has not finished"
                return undecided(f"run {run.label} {why}")
        if not self.pairs:
            return undecided(f"no case is the same here as in {self.before.label}, so nothing was compared")
        for picked, other in ((self.before, self.after), (self.after, self.before)):
            if picked.picked_from is not None and picked.picked_from == other.run:
                why = f"the cases of {picked.label} were picked for failing in {other.label}"
                return undecided(f"{why}, so luck alone would make them look better")
        return None

    def _conclude_from_tests(self) -> Conclusion:
        label, best, worst = self.before.label, self._change("best_case"), self._change("worst_case")
        if self.pairwise and self.pairwise.doubt and best != "worse":
            return undecided(f"{self.pairwise.doubt} ({self.pairwise.tally} against {label})")
        if best != worst:
            ungraded = count(self.ungraded, "ungraded trial")
            if not self.ungraded:
                ungraded = f"ungraded checks in {count(self.ungraded_checks, 'trial')}"
            if worst == "worse":
                return undecided(f"{ungraded} could change whether this is worse than {label}")
            why = f"{ungraded} could change whether this is better than {label}; it is not clearly worse"
            return Conclusion("undecided", "undecided" if self.misses_total_failure else "passed", why)
        if best != "no_clear_difference":
            detail = f"than {label}: {self._evidence(best)}"
            return Conclusion(best, "failed" if best == "worse" else "passed", detail, continues_verdict=True)
        if self.misses_total_failure:
            return undecided(f"too few trials passed in {label} or ran here for even total failure to show")
        if self.originals and self.originals.ended_alike:
            return Conclusion(best, "passed", f"from {label}, as every trial ended as it did then", True)
        drop = f"a drop under {points(self.detectable_drop)}" if self.detectable_drop else "even a large drop"
        return Conclusion(best, "passed", f"from {label}, though {drop} could go unseen", True)

    def _change(self, scenario: Scenario) -> Change:
        """Combine all the tests. A change for the worse in any of them outweighs the others."""
        if self.check_regressions("best_case") or self.check_regressions(scenario):
            return "worse"
        changes: set[str] = {self.decision(scenario).change, self.score_change(scenario)}
        if self.pairwise:
            changes.add(self.pairwise.change)
        if "worse" in changes:
            return "worse"
        return "better" if "better" in changes else "no_clear_difference"

    def _evidence(self, change: Change) -> str:
        """Describe each test that found this change."""
        if change == "worse":
            verb, is_overall = "fell", self.decision("best_case").fell
            case_verb, cases = "regressed", self.regressed
        else:
            verb, is_overall = "rose", self.decision("worst_case").rose
            case_verb, cases = "improved", self.improved
        found = []
        if is_overall:
            before, after = map(percent, self.rates)
            p = p_text(self.decision().p) + self.p_note
            found.append(f"the pass rate {verb} from {before} to {after} (p = {p})")
        if cases:
            found.append(f"{count(len(cases), 'case')} {case_verb}{_first_ids(cases)}")
        if change == "worse" and self.check_regressions():
            found.append(self._check_evidence())
        if (pairwise := self.pairwise) and pairwise.change == change:
            named = f", most clearly in {', '.join(pairwise.regressed[:3])}" if pairwise.regressed else ""
            found.append(f"pairwise, {pairwise.tally} (p = {p_text(pairwise.p)}){named}")
        if not found and (score := self.shifts.get("score")):
            return f"the score {verb} from {score.before:.2f} to {score.after:.2f} (p = {p_text(score.p)})"
        return ", and ".join(found)

    def _check_evidence(self) -> str:
        """Describe the clearest regression of a check, and count the other checks that regressed."""
        regressions = self.check_regressions()
        # A check that only held-out cases have is not in `check_changes`, and is not named.
        named = [one for one in regressions if one.name in self.check_changes]
        clearest = (named or regressions)[0]
        name = f"check {clearest.name}" if named else "a check"
        cases = [self.pairs[cell.case][1] for cell in clearest.cells]
        where = f"across {len(cases):,} cases"
        if len(cases) == 1:
            where = "in a held-out case" if cases[0].holdout else f"in case {cases[0].id}"
        ran = [(old, new) for old, new in clearest.tables if old[1] and new[1]]
        before, after = (percent(repeats.pass_rate(counts)) for counts in zip(*ran, strict=True))
        text = f"{name} fell from {before} to {after} {where} (p = {p_text(min(1.0, 2 * clearest.p))})"
        others = len({one.name for one in regressions}) - 1
        return f"{text}, and {count(others, 'other check')} regressed" if others else text

    @property
    def p_note(self) -> str:
        """Say how many trials the overall p rests on, if `trials: auto` gave it more than the rates have."""
        rounds = self.rounds
        if self._paired_difference:
            return ""
        return f" on {rounds.now} trials a case" if rounds and rounds.now > rounds.first else ""

    @property
    def regressed(self) -> list[Pair]:
        return [self.pairs[at] for at in self.decision("best_case").regressed] if self.pairs else []

    @property
    def improved(self) -> list[Pair]:
        return [self.pairs[at] for at in self.decision("worst_case").improved] if self.pairs else []

    @property
    def fell_on_same_replies(self) -> list[Pair]:
        """Return the cases in which more trials fell than rose with no live call."""
        if self.originals is None:
            return []
        cases = zip(self.pairs, self.originals.flips_on_same_replies(), strict=True)
        return [pair for pair, own in cases if own.fell > own.rose]

    @cached_property
    def ended_as_originals(self) -> set[str]:
        """Return the ids of the cases whose trials all have originals, and pass just as often as those."""
        if self.originals is None:
            return set()
        cases = zip(self.pairs, self.flips(), strict=True)
        return {
            new.id for (_, new), own in cases if own.fell == own.rose and own.trials == new.all_outcomes.total
        }

    @cached_property
    def check_changes(self) -> dict[str, CheckChange]:
        return check_changes(self.pairs, self.check_regressions())

    @cached_property
    def rates(self) -> tuple[float, float]:
        """Return the pass rates of the compared cases, before and after."""
        if self._paired_difference and self.originals:
            return self.originals.pass_rate, self.originals.pass_rate + self._paired_difference[0]
        before, after = zip(*self.tables(), strict=True)
        return float(repeats.pass_rate(before)), float(repeats.pass_rate(after))

    @cached_property
    def difference(self) -> tuple[float, Interval, Interval] | None:
        if not self.pairs:
            return None
        return self._paired_difference or differences.difference(self.tables())

    @cached_property
    def _paired_difference(self) -> tuple[float, Interval, Interval] | None:
        """Return the change from the originals to the trials that replayed them, if every case has some."""
        if self.originals is None or not self.originals.cover_every_case:
            return None
        return flips.difference(self.flips())

    def samples(self, metric: str) -> list[tuple[Sample, Sample]]:
        known = [(old, new) for old, new in self.pairs if metric in old.samples and metric in new.samples]
        return [(old.samples[metric], new.samples[metric]) for old, new in known]

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        """Return the change in each metric that both runs recorded."""
        return {metric: means.shift(samples) for metric in METRICS if (samples := self.samples(metric))}

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if None not in (self.before.suite, self.after.suite) and self.before.suite != self.after.suite:
            warnings.append(f"these are runs of two suites, {self.before.suite} and {self.after.suite}")
        old, new = self.before.judge, self.after.judge
        if old and new and is_other_judge(old, new) and not self.matching.other_judge:
            which = two_judges(old, new)
            warnings.append(f"this compares two judges' verdicts ({which}), so a change may be theirs")
        compared, left_out = len(self.pairs), len(self.not_compared.keys() - self.matching.quarantined)
        if 0 < compared < left_out:
            warnings.append(f"only {compared:,} of {compared + left_out:,} cases were compared")
        if self.gate_verdict == "passed" and (fallen := self.fell_on_same_replies):
            trials = f"trials that passed in {self.before.label} now fail on the same model replies"
            warnings.append(f"{trials}, in {count(len(fallen), 'case')}{_first_ids(fallen)}")
        if self.verdict == "no_clear_difference" and not self.one_broken_case_would_show():
            fix = "use 10 or more trials per case"
            warnings.append(f"with so few trials, one wholly broken case would not show; {fix}")
        return warnings


def _first_ids(pairs: list[Pair]) -> str:
    ids = [new.id for _, new in pairs if not new.holdout][:3]
    if not ids:
        return ""
    return f" ({', '.join(ids)}{', ...' if len(pairs) > len(ids) else ''})"
