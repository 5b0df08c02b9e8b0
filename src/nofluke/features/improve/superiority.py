"""The superiority test: whether a skill or a proposed prompt is clearly better than its control.

An ordinary variant passes unless it is worse. Here, only a clear gain passes.
"""

from collections.abc import Sequence
from dataclasses import replace

from nofluke.analysis.comparison import Conclusion, SnapshotComparison, undecided
from nofluke.analysis.formatting import points, span
from nofluke.analysis.matching import Pair
from nofluke.analysis.significance import Scenario
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.stats import decision, repeats
from nofluke.stats.decision import Change
from nofluke.stats.means import Sample

WITHOUT, WITH = "without_skill", "with_skill"
ORIGINAL, PROPOSED = "original", "proposed"


class SuperiorityTest(SnapshotComparison):
    """Compares the control, `before`, with the skill or the proposed prompt. `kind` is the `RunKind.name`."""

    def __init__(self, before: RunSnapshot, after: RunSnapshot, kind: str) -> None:
        # A `when` can bring a tuning case into the last test, but the proposal was fitted to it.
        held_out = kind == "prompt"
        super().__init__(_counted(before, only_held_out=held_out), _counted(after, only_held_out=held_out))
        self._kind = kind
        self._subject, self._success = (
            ("the skill", "earns its place") if kind == "skill" else ("the proposed prompt", "is better")
        )

    def _change(self, scenario: Scenario) -> Change:
        """Return the change. A higher score or one fixed case is no gain if fewer trials pass in all."""
        change = super()._change(scenario)
        before, after = map(repeats.pass_rate, zip(*self.tables(scenario), strict=True))
        return "no_clear_difference" if change == "better" and after < before else change

    def _conclude(self) -> Conclusion:
        subject = self._subject
        if not (self.before.finished and self.after.finished and self.pairs):
            return super()._conclude()
        best_case, worst_case = self._change("best_case"), self._change("worst_case")
        doubt = count(self.ungraded, "ungraded trial")
        if best_case == "better" and worst_case != "better":
            return undecided(f"{doubt} could change whether {subject} is better")
        if best_case == "better" and (crashes := self._crash_doubt()):
            fix = "fix those errors, or make the agent answer in place of crashing"
            return undecided(f"{crashes}, so the gain may not be from {subject}; {fix}")
        if best_case == "better":
            return Conclusion(best_case, "passed", f"{subject} {self._success}: {self._evidence(best_case)}")
        if best_case == "worse":
            return Conclusion("worse", "failed", f"{subject} makes things worse: {self._evidence('worse')}")
        if not gain_could_show([(old.outcomes.total, new.outcomes.total) for old, new in self.pairs]):
            return undecided(f"with so few trials, no gain from {subject} could show")
        if worst_case == "worse":
            reason = f"{subject} is not better, and {doubt} could hide that it is worse"
            return Conclusion("undecided", "failed", reason)
        return Conclusion(best_case, "failed", f"{subject} is not clearly better: {self._why_not_better()}")

    def _crash_doubt(self) -> str | None:
        """Say how often the control crashed, if it mostly did or the gain is gone without the crashes."""
        errors = sum(old.outcomes.error for old, _ in self.pairs)
        trials = sum(old.outcomes.total for old, _ in self.pairs)
        if not errors:
            return None
        answered = SuperiorityTest(_without_errors(self.before), _without_errors(self.after), self._kind)
        if 2 * errors <= trials and answered.verdict == "better":
            return None
        return f"{errors:,} of {count(trials, 'trial')} of {self.before.label} ended in an error"

    def _why_not_better(self) -> str:
        if self.rates == (1, 1):
            return "every trial passes either way, so these cases cannot show a gain"
        if self.rates == (0, 0):
            return "no trial passes either way"
        assert self.difference is not None
        value, bounds, _ = self.difference
        change = points(value, signed=True)
        return f"the pass rate changed by {change} (95% range {span(bounds, signed=True)})"

    @property
    def pass_either_way(self) -> list[Pair]:
        return [pair for pair in self.pairs if all(c.outcomes.passed == c.outcomes.total for c in pair)]

    @property
    def fail_either_way(self) -> list[Pair]:
        return [
            pair for pair in self.pairs if not any(c.outcomes.passed or c.outcomes.ungraded for c in pair)
        ]

    @property
    def warnings(self) -> list[str]:
        return []  # The usual ones warn that a loss could be missed, but here only a gain passes.


def _counted(snapshot: RunSnapshot, *, only_held_out: bool) -> RunSnapshot:
    """Return the cases that the test counts, marking those whose score should be compared too."""
    cases = [case for case in snapshot.cases.values() if case.holdout or not only_held_out]
    return replace(
        snapshot, cases={c.id: replace(c, graded=c.graded or _has_partial_scores(c)) for c in cases}
    )


def _without_errors(snapshot: RunSnapshot) -> RunSnapshot:
    """Return a snapshot without the trials that ended in an error."""
    cases = {}
    for case in snapshot.cases.values():
        samples = dict(case.samples)
        if (scores := samples.pop("score", None)) and (size := scores.size - case.outcomes.error) > 0:
            mean = scores.size * scores.mean / size  # An error scores 0.
            squares = scores.squares + scores.size * scores.mean**2 - size * mean**2
            samples["score"] = Sample(size, mean, max(0.0, squares))
        cases[case.id] = replace(case, outcomes=replace(case.outcomes, error=0), samples=samples)
    return replace(snapshot, cases=cases)


def _has_partial_scores(case: CaseStats) -> bool:
    """Tell whether trials earned partial scores. If no trial passes, only those can show a gain."""
    scores = case.samples.get("score")
    return scores is not None and abs(scores.size * scores.mean - case.outcomes.passed) > 1e-9


def gain_could_show(trials: Sequence[tuple[int, int]]) -> bool:
    """Tell whether going from no pass to all would be significant, given each case's trials in both runs."""
    return decision.decide([((0, before), (after, after)) for before, after in trials]).change == "better"
