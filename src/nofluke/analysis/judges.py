"""Assess a run's judge: whether it is calibrated, and what the pass rate would be without its errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from nofluke.analysis.gates import GateResult
from nofluke.analysis.pairwise import PositionBias, position_bias
from nofluke.analysis.ratings import Rating, Ratings
from nofluke.analysis.sampling import drawn, key_of, strata_of
from nofluke.core.data import count
from nofluke.core.results import Label, RunRecord, Tally
from nofluke.stats.agreement import Share, corrected_by_errors, corrected_by_strata, share
from nofluke.stats.intervals import RateEstimate

_HOW = "see `nofluke label` and `nofluke calibrate`"
_FEWEST_LABELS = 10


class Corrected(NamedTuple):
    """A run's pass rate, corrected for the judge's errors in one check."""

    check: str
    estimate: RateEstimate
    labels: int
    source: Literal["labels", "calibration"]  # Labels of this run's own trials, or of other outputs.


class CalibrationStatus(NamedTuple):
    problem: str | None  # Why the check does not count as calibrated. It reads on from "the judge".
    entry: dict[str, Any] | None = None  # The calibration record's entry, if that applies to this run.


@dataclass
class Judges:
    """What is known of the judge and the people who rated a run's trials."""

    run: RunRecord
    tallies: Sequence[Tally]  # Of the trials that were fixed in advance.
    ratings: Ratings
    labels: Sequence[Label]

    def __post_init__(self) -> None:
        # A quarantined case is no part of the pass rate that is corrected.
        self.tallies = [Tally(tally.case) if tally.case.quarantine else tally for tally in self.tallies]

    @cached_property
    def rubrics(self) -> dict[str, set[str]]:
        """Return the fingerprints of the rubrics of each check that uses the judge."""
        found: dict[str, set[str]] = {}
        for tally in self.tallies:
            for question in tally.case.questions:
                if question.by == "judge":
                    found.setdefault(question.name, set()).add(question.rubric)
        return found

    @cached_property
    def calibrations(self) -> dict[str, CalibrationStatus]:
        return {name: self._calibration(name, rubrics) for name, rubrics in self.rubrics.items()}

    @property
    def is_calibrated(self) -> bool:
        return not any(status.problem for status in self.calibrations.values())

    def _calibration(self, name: str, rubrics: set[str]) -> CalibrationStatus:
        assert self.run.judge is not None
        if (record := self.run.judge["calibration"]) is None:
            return CalibrationStatus(f"is not calibrated, so its verdicts may be wrong; {_HOW}")
        file, entries = record["file"], record["checks"]
        if entries is None:
            return CalibrationStatus(f"is not calibrated: there is no {file} yet; {_HOW}")
        same_judge = [entry for entry in entries if entry["judge"] == self.run.judge["fingerprint"]]
        fitting = [entry for entry in same_judge if rubrics <= set(entry["rubrics"])]
        # A check that was renamed leaves its old entry behind, and that must not outvote the new one.
        entry = min(fitting, key=lambda one: (one["check"] != name, one["verdict"] == "passed"), default=None)
        if entry is None:
            changed = "rubric or prompt" if same_judge else "judge or settings"
            why = f"is for another {changed}" if any(one["judge"] for one in entries) else "names no judge"
            return CalibrationStatus(f"is not calibrated: {file} {why}; calibrate again")
        if new := [model for model in self.ratings.models if model not in entry["models"]]:
            why = f"is for {', '.join(entry['models']) or 'another model'}, but {new[0]} answered"
            return CalibrationStatus(f"is not calibrated: {file} {why}; calibrate again")
        if entry["verdict"] == "passed":
            return CalibrationStatus(None, entry)
        problem = "failed its calibration" if entry["verdict"] == "failed" else "is not calibrated"
        why = entry["reason"][0].lower() + entry["reason"][1:].rstrip(".")
        return CalibrationStatus(f"{problem}: {why}", entry)

    def _calibration_problems(self) -> list[str]:
        checks: dict[str, list[str]] = {}
        for name, status in self.calibrations.items():
            if status.problem:
                checks.setdefault(status.problem, []).append(name)
        return [f"{self._judge_of(names)} {problem}" for problem, names in checks.items()]

    def _judge_of(self, names: list[str]) -> str:
        if len(names) == len(self.rubrics):
            return "the judge"
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        return f"the judge of check {', '.join(names[:3])}{more}"

    def gate_results(self) -> Iterator[GateResult]:
        """Leave the run undecided if its judge is known to be unfit, or must be calibrated and is not."""
        entries = {name: status.entry for name, status in self.calibrations.items() if status.entry}
        if self.run.gate.get("calibrated") and self.is_calibrated:
            yield GateResult("passed", "the judge is calibrated")
        elif self.run.gate.get("calibrated"):
            yield GateResult("undecided", self._calibration_problems()[0])
        elif unfit := [name for name, entry in entries.items() if entry["verdict"] == "failed"]:
            fix = "improve it or its rubric, and calibrate again"
            yield GateResult("undecided", f"{self._judge_of(unfit)} failed its calibration; {fix}")
        for name, ratings in self.ratings.by_name.items():
            # Against a baseline or a variant, the comparison reports this.
            bias = position_bias([rating for rating in ratings if not rating.question.against])
            if bias and bias.is_total:
                why = f"in check {name}, the judge picks from a pair by position and not by content"
                yield GateResult("undecided", f"{why}, so it cannot detect a loss; use another judge")

    @cached_property
    def bias(self) -> PositionBias | None:
        return position_bias(self.ratings.all())

    @property
    def pairwise_outcomes(self) -> Counter[str]:
        return Counter(rating.outcome for rating in self.ratings.all() if rating.outcome)

    @property
    def waiting(self) -> int:
        """Return the number of questions that a person has yet to answer."""
        return sum(one.passed is None and one.question.by == "person" for one in self.ratings.all())

    def warnings(self) -> Iterator[str]:
        if not self.run.gate.get("calibrated"):
            yield from self._calibration_problems()
        if len(self.ratings.models) > 1:
            yield f"the judge changed during the run: {', '.join(self.ratings.models)}"
        if self.bias and self.bias.warning:
            yield self.bias.warning
        if any(tally.case.kind == "regression" and tally.case.pairwise_checks for tally in self.tallies):
            yield "even an unchanged agent loses some pairs, so `pairwise` does not suit `kind: regression`"
        if self.waiting:
            yield f"{count(self.waiting, 'question')} to answer: nofluke label {self.run.id}"

    def corrected(self, judged: RateEstimate) -> Iterator[Corrected]:
        """Yield the pass rate `judged` with one check's errors taken out, for each check that has labels."""
        for name, ratings in self.ratings.given_by("judge").items():
            fixed = [one for one in ratings if one.trial < self.tallies[one.case].outcomes.total]
            deciding = [rating for rating in fixed if rating.decisive]
            if not deciding or any(rating.question.nested for rating in ratings):
                continue
            by_labels = self._by_labels(name, ratings, deciding, judged)
            if corrected := by_labels or self._by_calibration(name, deciding, judged):
                yield corrected

    @cached_property
    def _cases_rated(self) -> int:
        return sum(bool(tally.outcomes.total) for tally in self.tallies)

    def _weight(self, rating: Rating) -> float:
        """Return a trial's weight in the mean of the cases' rates."""
        return 1 / max(1, self.tallies[rating.case].outcomes.total) / self._cases_rated

    def _by_labels(
        self, name: str, ratings: list[Rating], deciding: list[Rating], judged: RateEstimate
    ) -> Corrected | None:
        cases = [tally.case for tally in self.tallies]
        # Only labels given on this run were drawn from this run's strata.
        given = [label for label in self.labels if label.run == self.run.id and label.check == name]
        own = {(label.case, label.trial): label.passed for label in given}
        if len(own) < _FEWEST_LABELS or len({one.question.negated for one in ratings}) > 1:
            return None
        strata, negated = strata_of(ratings, cases, self.run.seed), ratings[0].question.negated
        parts, used = {}, 0
        for verdict in {one.passed for one in deciding}:
            sample = drawn(strata.get((verdict, True), []), own, cases)
            labels = share([(own[key_of(one, cases)] != negated, self._weight(one)) for one in sample])
            if labels is None:
                return None
            used += len(sample)
            parts[verdict] = sum(self._weight(one) for one in deciding if one.passed == verdict), labels
        passes = parts.pop(not negated, (0.0, Share(1, 1)))
        return Corrected(name, corrected_by_strata(judged, passes, list(parts.values())), used, "labels")

    def _by_calibration(self, name: str, deciding: list[Rating], judged: RateEstimate) -> Corrected | None:
        entry = self.calibrations[name].entry
        if entry is None or entry["verdict"] == "undecided":
            return None
        sizes = entry["effective_labels"]
        errors = [Share(entry[f"{kind}_rate"], sizes.get(kind, 0)) for kind in ("false_pass", "false_fail")]
        if not all(error.size and error.value is not None for error in errors):
            return None
        asked = sum(map(self._weight, deciding))
        passes = sum(self._weight(one) for one in deciding if one.passed == (not one.question.negated))
        estimate = corrected_by_errors(judged, passes, asked, *errors)
        return Corrected(name, estimate, entry["labels"], "calibration") if estimate else None
