"""Each check's pass rate and mean value, with its change, for every kind of report."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from rich.text import Text

from nofluke.analysis.check_changes import CheckChange, CheckRate
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.percent import mean_text, percent, points
from nofluke.analysis.summary import Summary
from nofluke.core.gate import CheckThreshold
from nofluke.reports.text import coloured, cut, labelled, plain

_ROWS = 6
_NAME_WIDTH = 30


@dataclass(frozen=True)
class CheckRow:
    name: str
    rate: CheckRate
    change: CheckChange | None
    is_new: bool = False  # New or edited, in every case.
    threshold: CheckThreshold | None = None

    @property
    def regressed(self) -> bool:
        return self.change is not None and self.change.regressed

    @property
    def pass_rate(self) -> str:
        thresholds = [self.threshold.pass_rate or 1] if self.threshold else []
        return "not made" if self.rate.pass_rate is None else percent(self.rate.pass_rate, thresholds)

    @property
    def mean(self) -> str:
        return (
            ""
            if self.rate.mean is None
            else mean_text(self.rate.mean, self.threshold.mean if self.threshold else None)
        )

    @property
    def rate_change(self) -> str:
        if self.change is None:
            return "new" * self.is_new
        return points(round(self.change.pass_rate, 3) + 0.0, signed=True)

    @property
    def mean_change(self) -> str:
        return "" if self.change is None else f"{round(self.change.mean, 2) + 0.0:+.2f}"


def run_check_rows(summary: Summary) -> list[CheckRow]:
    """Return a run's checks, worst first."""
    compared = _compared(summary)
    changes, new = (compared.check_changes, compared.matching.new_check_names) if compared else ({}, {})
    return _worst_first(
        [
            CheckRow(name, rate, changes.get(name), name in new, summary.gate.checks.get(name))
            for name, rate in summary.checks.items()
        ]
    )


def comparison_check_rows(comparison: SnapshotComparison) -> list[CheckRow]:
    return _worst_first([CheckRow(name, one.after, one) for name, one in comparison.check_changes.items()])


def _compared(summary: Summary) -> SnapshotComparison | None:
    return (summary.against_first or summary.against_baseline) if summary.finished else None


def _worst_first(rows: list[CheckRow]) -> list[CheckRow]:
    return sorted(rows, key=lambda row: (not row.regressed, row.rate.pass_rate is None, row.rate.pass_rate))


def check_lines(rows: list[CheckRow], verbose: bool) -> Iterator[Text]:
    shown = rows[: None if verbose else _ROWS]
    rates = [f"{row.pass_rate} ({row.rate_change})" if row.rate_change else row.pass_rate for row in shown]
    name_width = min(_NAME_WIDTH, max((len(row.name) for row in shown), default=0))
    rate_width = max(map(len, rates), default=0)
    for position, (row, rate) in enumerate(zip(shown, rates, strict=True)):
        mean = f"mean {row.mean}" * bool(row.mean) + f" ({row.mean_change})" * bool(row.mean_change)
        said = plain(f"{row.name:<{name_width}}  {rate:<{rate_width}}  {mean}".rstrip())
        line = cut("").append_text(labelled("" if position else "Checks", said))
        yield line.append("  ").append_text(coloured("regressed")) if row.regressed else line
    if len(rows) > len(shown):
        yield labelled("", plain(f"and {len(rows) - len(shown):,} more; --verbose lists them all", "dim"))


def run_checks_document(summary: Summary) -> dict[str, Any]:
    document = {name: asdict(rate) for name, rate in summary.checks.items()}
    if compared := _compared(summary):
        for name, figures in document.items():
            figures["change"] = _change_document(compared.check_changes.get(name))
    return document


def comparison_checks_document(comparison: SnapshotComparison) -> dict[str, Any]:
    return {
        name: {**asdict(one.after), "before": asdict(one.before), "change": _change_document(one)}
        for name, one in comparison.check_changes.items()
    }


def _change_document(change: CheckChange | None) -> dict[str, Any] | None:
    if change is None:
        return None
    return {
        "pass_rate": round(change.pass_rate, 12),
        "mean": round(change.mean, 12),
        "regressed": change.regressed,
    }


def fallen_checks(comparison: SnapshotComparison) -> list[dict[str, Any]]:
    """Return where the checks that regressed fell. A case whose own fall is beyond luck is `regressed`."""
    return [
        {
            "id": case.id,
            "check": cell.check[0],
            "change": "regressed" if is_proven else "fell",
            "before": {"passed": was, "trials": before},
            "after": {"passed": now, "trials": after},
        }
        for cell, ((was, before), (now, after)), is_proven in comparison.fallen_cells
        if not (case := comparison.pairs[cell.case][1]).holdout
    ]
