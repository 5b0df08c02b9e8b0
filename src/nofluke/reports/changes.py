"""What a report says about a comparison, as facts and rows. Each format lays them out."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import p_text, percent, points, sentence, span
from nofluke.core.data import count
from nofluke.reports.checks import CheckRow, check_rows
from nofluke.reports.text import Fact, dollars, duration
from nofluke.stats.exact import Count, fall_p, has_fallen
from nofluke.stats.flips import total

_DIRECTIONS = ("regressed", "improved", "fell", "rose")  # Only the first two are beyond luck.
_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "score": ("Score", "{:.3f}".format),
    "cost": ("Cost", dollars),
    "tokens": ("Tokens", "{:,.0f}".format),
    "seconds": ("Time", duration),
}


class ChangeRow(NamedTuple):
    """A change in the pass rate of a case, or of one of its checks."""

    id: str
    direction: str  # One of _DIRECTIONS.
    before: Count
    after: Count
    check: str = ""
    example: dict[str, Any] | None = None  # The `reason` and `output` of a failure in the worse run.
    holdout: bool = False

    @property
    def reason(self) -> str:
        return str((self.example or {}).get("reason", ""))

    @property
    def is_noise(self) -> bool:
        """Tell whether no change at all would most often look like this, as with 19/20 and then 2/2."""
        if self.direction in ("regressed", "improved"):
            return False
        table = (self.before, self.after) if self.direction == "fell" else (self.after, self.before)
        return self.before[1] != self.after[1] and fall_p(table) > 0.5

    @property
    def passes(self) -> tuple[str, str]:
        return "{}/{}".format(*self.before), "{}/{}".format(*self.after)


class ComparisonContent:
    def __init__(self, comparison: SnapshotComparison) -> None:
        self.comparison, self.verdict = comparison, comparison.verdict
        self.title = f"{comparison.after.label} against {comparison.before.label}"
        self.reason = sentence(comparison.reason)

    @property
    def checks(self) -> list[CheckRow]:
        changes = self.comparison.check_changes
        return check_rows({name: change.after for name, change in changes.items()}, changes, (), {})

    @cached_property
    def case_changes(self) -> list[ChangeRow]:
        """Return the cases whose rate changed whatever their ungraded trials did, clearest first."""
        comparison, ranked = self.comparison, []
        proven = {new.id: "regressed" for _, new in comparison.regressed}
        proven |= {new.id: "improved" for _, new in comparison.improved}
        scenarios = comparison.counts(), comparison.counts("best_case"), comparison.counts("worst_case")
        for (old, new), shown, best, worst in zip(comparison.pairs, *scenarios, strict=True):
            fall, rise = (best.before, best.whole), (worst.whole, worst.before)
            if new.id in comparison.ended_as_originals:
                continue
            if new.holdout or not (has_fallen(fall) or has_fallen(rise)):
                continue
            direction = proven.get(new.id, "fell" if has_fallen(fall) else "rose")
            example = new.failure if direction in ("regressed", "fell") else old.failure
            rank = _DIRECTIONS.index(direction), fall_p(fall if has_fallen(fall) else rise)
            ranked.append((rank, ChangeRow(new.id, direction, shown.before, shown.whole, example=example)))
        return [row for _, row in sorted(ranked, key=lambda entry: entry[0])]

    @cached_property
    def shown_changes(self) -> list[ChangeRow]:
        """Return the changes of cases that a person is shown. The JSON has them all."""
        return [row for row in self.case_changes if not row.is_noise]

    @property
    def notable_changes(self) -> list[ChangeRow]:
        """Return the changes of cases that are beyond luck, or that go the same way as the verdict."""
        notable = {"regressed", "improved", {"worse": "fell", "better": "rose"}.get(self.verdict)}
        return [row for row in self.shown_changes if row.direction in notable]

    @cached_property
    def _all_check_changes(self) -> list[ChangeRow]:
        rows = {}
        # Single cases come last, so that a cell's own test replaces that of its group.
        for regression in sorted(self.comparison.check_regressions(), key=lambda one: -len(one.cells)):
            direction = "regressed" if len(regression.cells) == 1 else "fell"
            for cell, table in zip(regression.cells, regression.tables, strict=True):
                if has_fallen(table):
                    case = self.comparison.pairs[cell.case][1]
                    row = ChangeRow(case.id, direction, *table, regression.name, holdout=case.holdout)
                    rows[cell.case, cell.check] = row
        return sorted(
            rows.values(), key=lambda row: (row.direction == "fell", fall_p((row.before, row.after)))
        )

    @property
    def check_changes(self) -> list[ChangeRow]:
        """Return the cases in which a check that regressed fell, clearest first."""
        return [row for row in self._all_check_changes if not row.holdout]

    @cached_property
    def blamed(self) -> set[str]:
        """Return the ids of the cases that regressed. If the overall rate fell, add every case that fell."""
        comparison = self.comparison
        if comparison.gate_verdict == "undecided":
            return {new.id for _, new in comparison.pairs if new.all_outcomes.ungraded}
        if comparison.gate_verdict == "passed":
            return set()
        blamed = {new.id for _, new in comparison.regressed} | {row.id for row in self._all_check_changes}
        if comparison.pairwise:
            blamed.update(comparison.pairwise.regressed)
        if comparison.decision("best_case").fell:
            cases = zip(comparison.pairs, comparison.tables("best_case"), strict=True)
            fallen = {new.id for (_, new), table in cases if has_fallen(table)}
            if comparison.originals:
                flips = zip(comparison.pairs, comparison.flips("best_case"), strict=True)
                fallen |= {new.id for (_, new), own in flips if own.fell > own.rose}
            blamed |= fallen - comparison.ended_as_originals
        return blamed

    def left_out(self, *, with_quarantined: bool = True) -> dict[str, list[str]]:
        """Return the ids of the cases that were not compared, in whole or on some check, by reason."""
        matching, by_reason = self.comparison.matching, dict[str, list[str]]()
        for case_id, why in matching.not_compared.items():
            if with_quarantined or case_id not in matching.quarantined:
                by_reason.setdefault(why, []).append(case_id)
        new_checks = matching.new_check_names.items()
        return by_reason | {f"only the new or edited check {name}": ids for name, ids in new_checks}

    def rate_facts(self, *, verbose: bool = False, arrow: str = "→") -> Iterator[Fact]:
        """Yield the change in pass rate and its intervals. `verbose` adds the detectable drop."""
        comparison = self.comparison
        if comparison.difference is None:
            return
        value, these, similar = comparison.difference
        rates = f" {arrow} ".join(map(percent, comparison.rates))
        p = p_text(comparison.decision().p) + comparison.p_note
        yield Fact("Change", f"({rates}, p = {p})", points(value, signed=True))
        spans = f"{span(these, signed=True)} on these cases, {span(similar, signed=True)} on similar ones"
        yield Fact("95% range", spans)
        if comparison.originals:
            fell, rose, trials = total(comparison.flips())
            yield Fact(
                "Paired", f"of {count(trials, 'trial')} with an original, {fell:,} fell and {rose:,} rose"
            )
        if verbose and (drop := comparison.detectable_drop) is not None:
            yield Fact("", f"This much data catches a drop of {points(drop)}, 4 times in 5")

    def metric_facts(self, *, verbose: bool = False, arrow: str = "→") -> Iterator[Fact]:
        """Yield the change in graded scores, and in cost, tokens and time if it is clear or `verbose`."""
        for metric, shift in self.comparison.shifts.items():
            label, show = _METRICS[metric]
            is_noise = metric == "seconds" and abs(shift.after - shift.before) < 0.01
            is_clear = shift.p <= 0.05 and show(shift.before) != show(shift.after) and not is_noise
            values = f"{show(shift.before)} {arrow} {show(shift.after)}"
            note = f"p = {p_text(shift.p)}" if is_clear else "no clear difference"
            if metric == "score":
                if self.comparison.has_graded_scores:
                    yield Fact(label, f"{values}  ({note})")
            elif is_clear or verbose:
                size = f"{shift.after / shift.before - 1:+.0%}, " if is_clear and shift.before else ""
                yield Fact(label, f"{values} a trial  ({size}{note})")
