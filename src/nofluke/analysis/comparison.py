"""Is one run better or worse than another, and on which cases?"""

from dataclasses import replace
from functools import cached_property
from typing import Literal

from nofluke.analysis.check_changes import CheckChange, cells_of, check_changes
from nofluke.analysis.matching import Pair, is_other_judge, match, two_judges
from nofluke.analysis.pairwise import PairwiseResult
from nofluke.analysis.percent import p_text, percent, points
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.patterns import UNGRADED
from nofluke.core.results import METRICS, StatusCounts, Verdict
from nofluke.stats import allocation, checks, decision, differences, means, repeats
from nofluke.stats.checks import Cell, Fall
from nofluke.stats.decision import Change, Decision, Evidence, Method, Rounds
from nofluke.stats.exact import Count, Table, fall_p
from nofluke.stats.intervals import Interval
from nofluke.stats.means import Sample, Shift

# How ungraded trials are counted: as not passed, or so as to favour or harm the second run most.
Reading = Literal["as_shown", "kind", "harsh"]
Outcome = tuple[Change | Literal["undecided"], Verdict, str]

_SMALLEST_SCORE_CHANGE = 0.01


class SnapshotComparison:
    _any_judge = True  # Compare checks that two different judges graded.
    _follows_renames = False  # A run's copy of its baseline already has the ids of today.

    def __init__(
        self,
        before: RunSnapshot,
        after: RunSnapshot,
        *,
        among: int = 1,
        pairwise: PairwiseResult | None = None,
    ) -> None:
        """`among` is how many comparisons share the chance of a false alarm."""
        self.before, self.after, self.pairwise = before, after, pairwise
        self.alpha = decision.ALPHA / among
        self.matching = match(before, after, any_judge=self._any_judge, renames=self._follows_renames)
        self.pairs, self.not_compared = self.matching.pairs, self.matching.not_compared
        self.ungraded = sum(
            old.outcomes.ungraded + (new.whole or new.outcomes).ungraded for old, new in self.pairs
        )
        self._decisions: dict[Reading, Decision] = {}
        self._falls: dict[Reading, list[Fall]] = {}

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

    @cached_property
    def cells(self) -> list[Cell]:
        """Return the evidence on each check of each case, with ungraded results as failures on both sides."""
        return cells_of(self.pairs, ungraded_pass=False)

    @cached_property
    def _ungraded_checks(self) -> int:
        """Return the number of trials in which a check was ungraded, even if another one failed."""
        patterns = (new.whole_patterns or new.patterns for _, new in self.pairs)
        return sum(trials for of in patterns for pattern, trials in of.items() if UNGRADED in pattern)

    @cached_property
    def kind_cells(self) -> list[Cell]:
        """Return the same evidence with the second run's ungraded results as passes."""
        return cells_of(self.pairs, ungraded_pass=True) if self._ungraded_checks else self.cells

    @cached_property
    def _is_sequential(self) -> bool:
        return self.after.rounds is not None and self.after.rounds.method != Method.FIXED

    @cached_property
    def _tests_checks(self) -> bool:
        # With `trials: auto`, a check may come to differ from its case only after the scores were tested.
        return any(self._is_sequential or cell.common.is_distinct for cell in self.cells)

    @cached_property
    def _tests_scores(self) -> bool:
        """Scores that only repeat pass and fail get no say, since the exact tests see those better."""
        return any(old.graded or new.graded for old, new in self.pairs)

    @cached_property
    def _shared_alpha(self) -> float:
        """Return the chance of a false alarm for the scores, and for the checks. If both are tested, half."""
        return self.alpha * decision.SCORE_SHARE / (2 if self._tests_checks and self._tests_scores else 1)

    def check_falls(self, reading: Reading = "kind") -> list[Fall]:
        """Return the checks that regressed, overall or in a case. By default, whatever was left ungraded."""
        reading = "kind" if reading == "kind" or not self._ungraded_checks else "harsh"
        if not self._tests_checks:
            return []
        if reading not in self._falls:
            alpha = self._shared_alpha
            if not self._is_sequential:
                tables = [(case.before, case.common) for case in self.evidence(reading)]
                alpha += self.alpha * checks.idle_share(tables, self.alpha)
            cells = self.kind_cells if reading == "kind" else self.cells
            self._falls[reading] = checks.falls(cells, self.after.rounds, alpha)
        return self._falls[reading]

    @cached_property
    def check_changes(self) -> dict[str, CheckChange]:
        return check_changes(self.pairs, self.check_falls())

    @cached_property
    def fallen_cells(self) -> list[tuple[Cell, Table, bool]]:
        """Return where the checks that regressed fell, clearest first, and if that alone is beyond luck."""
        found: dict[tuple[int, tuple[str, int]], tuple[Cell, Table, bool]] = {}
        for fall in sorted(self.check_falls(), key=lambda fall: -len(fall.cells)):
            for cell, table in zip(fall.cells, fall.tables, strict=True):
                (was, before), (now, after) = table
                if now * before < was * after:
                    found[cell.case, cell.check] = cell, table, len(fall.cells) == 1
        return sorted(found.values(), key=lambda one: (not one[2], fall_p(one[1])))

    def next_trials(self) -> tuple[Rounds, list[int]]:
        """Return the rounds, and each pair's trials, that `trials: auto` wants for its next look."""
        assert self.after.rounds is not None
        cases = self.evidence("harsh")
        return allocation.next_trials(cases, self.after.rounds, self.alpha, self.cells, self._shared_alpha)

    def _change(self, reading: Reading) -> Change:
        if self.check_falls("kind") or self.check_falls(reading):
            return "worse"
        changes = (
            self.decision(reading).change,
            self._score_change(reading),
            self.pairwise and self.pairwise.change,
        )
        return "worse" if "worse" in changes else "better" if "better" in changes else "no_clear_difference"

    def _score_change(self, reading: Reading) -> Change:
        if not self._tests_scores:
            return "no_clear_difference"
        scored = [(old, new) for old, new in self.pairs if _has_scores(old) and _has_scores(new)]
        samples = [(_scores(old, reading == "harsh"), _scores(new, reading == "kind")) for old, new in scored]
        shift = means.shift(samples) if samples else Shift(0, 0, None, 1)
        if shift.p / 2 > self._shared_alpha or abs(shift.after - shift.before) < _SMALLEST_SCORE_CHANGE:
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
        return self.next_trials() != (rounds, [case.whole[1] for case in self.evidence("harsh")])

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
        kind, worst_case = self._change("kind"), self._change("harsh")
        if self.pairwise and self.pairwise.doubt and kind != "worse":
            return "undecided", "undecided", f"{self.pairwise.doubt} ({self.pairwise.tally} against {label})"
        if kind != worst_case:
            ungraded = count(self.ungraded, "ungraded trial")
            if not self.ungraded:
                ungraded = f"ungraded checks in {count(self._ungraded_checks, 'trial')}"
            doubt = f"{ungraded} could change whether this is"
            if worst_case == "worse":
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
        if worse and self.check_falls():
            grounds.append(self._check_grounds())
        if self.pairwise and self.pairwise.change == change:
            named = (
                f", most clearly in {', '.join(self.pairwise.regressed[:3])}"
                if self.pairwise.regressed
                else ""
            )
            grounds.append(f"pairwise, {self.pairwise.tally} (p = {p_text(self.pairwise.p)}){named}")
        if not grounds and (score := self.shifts.get("score")):
            grounds.append(
                f"the score {verb} from {score.before:.2f} to {score.after:.2f} (p = {p_text(score.p)})"
            )
        return ", and ".join(grounds)

    def _check_grounds(self) -> str:
        """Describe the clearest fall of a check, and count the other checks that regressed."""
        falls = self.check_falls()
        named = [fall for fall in falls if fall.cells[0].check[0] in self.check_changes]
        fall = (named or falls)[0]
        name, cases = fall.cells[0].check[0], [self.pairs[cell.case][1] for cell in fall.cells]
        where = f"across {len(cases):,} cases"
        if len(cases) == 1:
            where = "in a held-out case" if cases[0].holdout else f"in case {cases[0].id}"
        made = [table for table in fall.tables if table[0][1] and table[1][1]]
        before, after = (percent(repeats.pass_rate(side)) for side in zip(*made, strict=True))
        said = f"{f'check {name}' if named else 'a check'} fell from {before} to {after} {where}"
        said += f" (p = {p_text(min(1.0, 2 * fall.p))})"
        others = len({fall.cells[0].check[0] for fall in falls}) - 1
        return f"{said}, and {count(others, 'other check')} regressed" if others else said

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
        return differences.detectable_drop(tables, {0: rounds.overall_threshold(self.alpha)})

    def samples(self, figure: str) -> list[tuple[Sample, Sample]]:
        known = [(old, new) for old, new in self.pairs if figure in old.samples and figure in new.samples]
        return [(old.samples[figure], new.samples[figure]) for old, new in known]

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        """For each figure that both runs know."""
        return {figure: means.shift(samples) for figure in METRICS if (samples := self.samples(figure))}

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if None not in (self.before.suite, self.after.suite) and self.before.suite != self.after.suite:
            warnings.append(f"these are runs of two suites, {self.before.suite} and {self.after.suite}")
        old, new = self.before.judge, self.after.judge
        if old and new and is_other_judge(old, new) and not self.matching.other_judge:
            which = two_judges(old, new)
            warnings.append(f"this compares two judges' verdicts ({which}), so a change may be theirs")
        left_out = len(self.not_compared.keys() - self.matching.quarantined)
        if self.pairs and left_out > len(self.pairs):
            cases = len(self.pairs) + left_out
            warnings.append(f"only {len(self.pairs):,} of {cases:,} cases were compared")
        if self.verdict != "no_clear_difference":
            return warnings
        if not self._one_broken_case_would_show():
            warnings.append(
                "with so few trials, one wholly broken case would not show; use 10 or more trials per case"
            )
        return warnings


def _count(outcomes: StatusCounts, ungraded_pass: bool) -> Count:
    return outcomes.passed + ungraded_pass * outcomes.ungraded, outcomes.total


def _has_scores(case: CaseStats) -> bool:
    return "score" in case.samples or case.outcomes.ungraded == case.outcomes.total


def _scores(case: CaseStats, unknown_is_full: bool) -> Sample:
    known = case.samples.get("score", Sample(0, 0, 0))
    return known.joined(Sample(case.outcomes.total - known.size, float(unknown_is_full), 0))
