"""Write a comparison as JSON. Keys may be added but never renamed, and an unknown value is null."""

from typing import Any

from nofluke.analysis.check_changes import CheckChange
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.summary import Summary
from nofluke.core.results import METRICS
from nofluke.reports.changes import ChangeRow, ComparisonContent
from nofluke.stats.flips import total
from nofluke.stats.means import Shift


def add_comparisons(document: dict[str, Any], summary: Summary) -> None:
    """Fill in the keys of a run's JSON that come from its comparisons."""
    comparison = summary.comparisons[-1]
    document["comparison"] = comparison_document(comparison)
    if summary.against_baseline:
        document["baseline_comparison"] = comparison_document(summary.against_baseline)
    if summary.finished:
        for name, check in document["checks"].items():
            change = comparison.check_changes.get(name)
            check["change"] = change and _check(change)["change"]


def comparison_document(comparison: SnapshotComparison) -> dict[str, Any]:
    content, pairwise = ComparisonContent(comparison), comparison.pairwise
    value, these, similar = comparison.difference or (None, None, None)
    intervals = {"these_cases": these and list(these), "similar_cases": similar and list(similar)}
    before, after = comparison.rates if comparison.pairs else (None, None)
    return {
        "verdict": content.verdict,
        "reason": content.reason,
        "before": {"run": comparison.before.label, "pass_rate": before},
        "after": {"run": comparison.after.label, "pass_rate": after},
        "p": comparison.decision().p if comparison.pairs else None,
        "cases_compared": len(comparison.pairs),
        "difference": {"value": value, **intervals},
        "paired": total(comparison.flips())._asdict() if comparison.originals else None,
        "regressed": [new.id for _, new in comparison.regressed if not new.holdout],
        "improved": [new.id for _, new in comparison.improved if not new.holdout],
        "not_compared": list(comparison.not_compared),
        "not_compared_because": comparison.not_compared,
        "checks": {name: _check(change) for name, change in comparison.check_changes.items()},
        "check_changes": [{"id": row.id, "check": row.check, **_row(row)} for row in content.check_changes],
        "new_checks": comparison.matching.new_check_names,
        "detectable_drop": comparison.detectable_drop,
        **{metric: _shift(comparison.shifts.get(metric)) for metric in METRICS},
        "pairwise": pairwise
        and {"won": pairwise.won, "tied": pairwise.tied, "lost": pairwise.lost, "p": pairwise.p},
        "changes": [{"id": row.id, **_row(row), "example": row.example} for row in content.case_changes],
        "warnings": comparison.warnings,
    }


def _check(change: CheckChange) -> dict[str, Any]:
    before, after = ({"pass_rate": one.pass_rate, "mean": one.mean} for one in (change.before, change.after))
    size = {"pass_rate": round(change.pass_rate, 12), "mean": round(change.mean, 12)}
    return {**after, "before": before, "change": {**size, "regressed": change.regressed}}


def _row(row: ChangeRow) -> dict[str, Any]:
    before, after = ({"passed": passed, "trials": trials} for passed, trials in (row.before, row.after))
    return {"change": row.direction, "before": before, "after": after}


def _shift(shift: Shift | None) -> dict[str, Any] | None:
    if shift is None:
        return None
    change = {"value": shift.after - shift.before, "interval": shift.interval and list(shift.interval)}
    return {"before": shift.before, "after": shift.after, "difference": change, "p": shift.p}
