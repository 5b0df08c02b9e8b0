"""How far a run's judge can be trusted: its calibration, and the pass rate corrected for its errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from nofluke.analysis.gates import GateResult
from nofluke.analysis.pairwise import PositionBias, position_bias
from nofluke.analysis.ratings import Rating, Ratings
from nofluke.analysis.sampling import drawn, key_of, strata_of
from nofluke.core.data import count
from nofluke.core.results import Label, RunRecord, Tally
from nofluke.stats.agreement import Estimate, Share, corrected_by_errors, corrected_by_strata, share

_HOW = "see `nofluke label` and `nofluke calibrate`"
_FEWEST_LABELS = 10


@dataclass(frozen=True)
class Corrected:
    check: str
    estimate: Estimate
    labels: int
    source: Literal["labels", "calibration"]  # Labels of this run's own trials, or of other outputs.


@dataclass
class Judges:
    run: RunRecord
    tallies: Sequence[Tally]  # Of the trials that were fixed in advance.
    questions: Ratings
    labels: Sequence[Label]

    def __post_init__(self) -> None:
        # A quarantined case is no part of the pass rate that is corrected.
        self.tallies = [Tally(tally.case) if tally.case.quarantine else tally for tally in self.tallies]

    @cached_property
    def rubrics(self) -> dict[str, set[str]]:
        """Of each check that uses the judge."""
        found: dict[str, set[str]] = {}
        for tally in self.tallies:
            for question in tally.case.questions:
                if question.by == "judge":
                    found.setdefault(question.name, set()).add(question.rubric)
        return found

    @cached_property
    def calibrations(self) -> dict[str, tuple[str | None, dict[str, Any] | None]]:
        """For each check: why it does not count as calibrated, and the record's entry if that still holds."""
        return {name: self._calibration(name, rubrics) for name, rubrics in self.rubrics.items()}

    def _calibration(self, name: str, rubrics: set[str]) -> tuple[str | None, dict[str, Any] | None]:
        assert self.run.judge is not None
        if (record := self.run.judge["calibration"]) is None:
            return f"is not calibrated, so its verdicts may be wrong; {_HOW}", None
        file, entries = record["file"], record["checks"]
        if entries is None:
            return f"is not calibrated: there is no {file} yet; {_HOW}", None
        same_judge = [entry for entry in entries if entry["judge"] == self.run.judge["fingerprint"]]
        fitting = [entry for entry in same_judge if rubrics <= set(entry["rubrics"])]
        # A check that was renamed leaves its old entry behind, and that must not outvote the new one.
        entry = min(fitting, key=lambda one: (one["check"] != name, one["verdict"] == "passed"), default=None)
        if entry is None:
            changed = "rubric or prompt" if same_judge else "judge or settings"
            why = f"is for another {changed}" if any(one["judge"] for one in entries) else "names no judge"
            return f"is not calibrated: {file} {why}; calibrate again", None
        if new := [model for model in self.questions.models if model not in entry["models"]]:
            was = ", ".join(entry["models"]) or "another model"
            return f"is not calibrated: {file} is for {was}, but {new[0]} answered; calibrate again", None
        if entry["verdict"] != "passed":
            did = "failed its calibration" if entry["verdict"] == "failed" else "is not calibrated"
            return f"{did}: {entry['reason'][0].lower()}{entry['reason'][1:].rstrip('.')}", entry
        return None, entry

    def _uncalibrated(self) -> list[str]:
        by_trouble: dict[str, list[str]] = {}
        for name, (trouble, _) in self.calibrations.items():
            if trouble:
                by_trouble.setdefault(trouble, []).append(name)
        return [
            f"the judge{_of(names, len(self.rubrics))} {trouble}" for trouble, names in by_trouble.items()
        ]

    def gate_results(self) -> Iterator[GateResult]:
        """Leave the run undecided if its judge is known to be unfit, or must be calibrated and is not."""
        if self.run.gate.get("calibrated"):
            troubles = self._uncalibrated()
            yield (
                GateResult("undecided", troubles[0])
                if troubles
                else GateResult("passed", "the judge is calibrated")
            )
        elif unfit := [
            name for name, (_, entry) in self.calibrations.items() if entry and entry["verdict"] == "failed"
        ]:
            fix = "improve it or its rubric, and calibrate again"
            yield GateResult(
                "undecided", f"the judge{_of(unfit, len(self.rubrics))} failed its calibration; {fix}"
            )
        for name, said in self.questions.said.items():
            # Against a baseline or a variant, the comparison says this.
            bias = position_bias([one for one in said if not one.question.against])
            if bias and bias.is_blind:
                why = f"in check {name}, the judge picks from a pair by position and not by content"
                yield GateResult("undecided", f"{why}, so it cannot detect a loss; use another judge")

    @cached_property
    def bias(self) -> PositionBias | None:
        return position_bias([one for said in self.questions.said.values() for one in said])

    @property
    def pairwise_outcomes(self) -> Counter[str]:
        return Counter(one.outcome for said in self.questions.said.values() for one in said if one.outcome)

    @property
    def waiting(self) -> int:
        """Questions that a person has yet to answer."""
        return sum(one.passed is None for said in self.questions.of("person").values() for one in said)

    def warnings(self) -> Iterator[str]:
        yield from () if self.run.gate.get("calibrated") else self._uncalibrated()
        if len(self.questions.models) > 1:
            yield f"the judge changed during the run: {', '.join(self.questions.models)}"
        if self.bias and self.bias.warning:
            yield self.bias.warning
        if any(tally.case.kind == "regression" and tally.case.pairwise_checks for tally in self.tallies):
            yield "even an unchanged agent loses some pairs, so `pairwise` does not suit `kind: regression`"
        if self.waiting:
            yield f"{count(self.waiting, 'question')} to answer: nofluke label {self.run.id}"

    def corrected(self, judged: Estimate) -> list[Corrected]:
        """The run's pass rate with one check's errors taken out, for each check that has labels."""
        found = []
        for name, said in self.questions.of("judge").items():
            if any(one.question.nested for one in said):
                continue
            deciding = [
                one for one in said if one.decisive and one.trial < self.tallies[one.case].outcomes.total
            ]
            if deciding and (
                one := self._by_labels(name, said, deciding, judged)
                or self._by_record(name, deciding, judged)
            ):
                found.append(one)
        return found

    @cached_property
    def _cases_rated(self) -> int:
        return sum(bool(tally.outcomes.total) for tally in self.tallies)

    def _weight(self, said: Rating) -> float:
        """A trial's part in the mean of the cases' rates."""
        return 1 / max(1, self.tallies[said.case].outcomes.total) / self._cases_rated

    def _by_labels(
        self, name: str, said: list[Rating], deciding: list[Rating], judged: Estimate
    ) -> Corrected | None:
        cases = [tally.case for tally in self.tallies]
        # Only labels given on this run were drawn from this run's strata.
        own = {
            (one.case, one.trial): one.passed
            for one in self.labels
            if (one.run, one.check) == (self.run.id, name)
        }
        if len(own) < _FEWEST_LABELS or len({one.question.negated for one in said}) > 1:
            return None
        strata, negated, parts, used = strata_of(said, cases, self.run.seed), said[0].question.negated, {}, 0
        for verdict in {one.passed for one in deciding}:
            sample = drawn(strata.get((verdict, True), []), own, cases)
            labels = share([(own[key_of(one, cases)] != negated, self._weight(one)) for one in sample])
            if labels is None:
                return None
            used += len(sample)
            parts[verdict] = sum(self._weight(one) for one in deciding if one.passed == verdict), labels
        passes = parts.pop(not negated, (0.0, Share(1, 1)))
        return Corrected(name, corrected_by_strata(judged, passes, list(parts.values())), used, "labels")

    def _by_record(self, name: str, deciding: list[Rating], judged: Estimate) -> Corrected | None:
        entry = self.calibrations[name][1]
        if entry is None or entry["verdict"] == "undecided":
            return None
        errors = [
            Share(entry[f"{kind}_rate"], entry["effective_labels"].get(kind, 0))
            for kind in ("false_pass", "false_fail")
        ]
        if not all(error.size and error.value is not None for error in errors):
            return None
        asked = sum(map(self._weight, deciding))
        passes = sum(self._weight(one) for one in deciding if one.passed == (not one.question.negated))
        estimate = corrected_by_errors(judged, passes, asked, *errors)
        return Corrected(name, estimate, entry["labels"], "calibration") if estimate else None


def _of(names: list[str], checks: int) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return "" if len(names) == checks else f" of check {', '.join(names[:3])}{more}"
