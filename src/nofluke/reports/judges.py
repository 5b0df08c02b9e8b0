"""What a report says about a run's judge: as facts, and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from nofluke.analysis.formatting import percent, span
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.reports.text import Fact, dollars

_OUTCOMES = ("won", "tied", "lost")


def judge_facts(summary: Summary) -> Iterator[Fact]:
    judges, record = summary.judges, summary.run.judge
    if judges is None or record is None or not judges.rubrics:
        return
    ratings = judges.ratings
    parts = [", ".join(ratings.models) or record["name"], count(ratings.calls, "call")]
    if ratings.kept:
        parts.append(f"{count(ratings.kept, 'earlier verdict')} kept")
    if ratings.tokens:
        parts.append(count(ratings.tokens, "token"))
    parts.append(f"cost {dollars(ratings.cost)}")
    if judges.is_calibrated:
        parts.append("calibrated")
    yield Fact("Judge", ", ".join(parts))
    if outcomes := judges.pairwise_outcomes:
        text = ", ".join(f"{outcomes[outcome]:,} {outcome}" for outcome in _OUTCOMES)
        if judges.bias:
            text += f"; the same verdict in both orders in {percent(judges.bias.consistency)}"
        yield Fact("Pairwise", text)
    for check, (value, bounds), labels, source in summary.corrected:
        errors = "the judge's errors" if len(judges.rubrics) == 1 else f"the errors of check {check}"
        basis = f"{count(labels, 'label')} of {'this run' if source == 'labels' else 'its calibration'}"
        yield Fact("Corrected", f"({span(bounds)}) without {errors}, by {basis}", percent(value))


def judge_keys(summary: Summary) -> dict[str, Any]:
    """Return the keys of a run's JSON that its judge fills in."""
    judges, record = summary.judges, summary.run.judge
    if judges is None or record is None or not judges.rubrics:
        return {}
    corrected = {
        check: {"value": value, "interval": list(bounds), "labels": labels, "from": source}
        for check, (value, bounds), labels, source in summary.corrected
    }
    judge = {
        "name": record["name"],
        "fingerprint": record["fingerprint"],
        "models": judges.ratings.models,
        "calls": judges.ratings.calls,
        "kept": judges.ratings.kept,
        "cost": judges.ratings.cost,
        "tokens": judges.ratings.tokens,
        "calibrated": judges.is_calibrated,
        "checks": {
            name: {
                "rubrics": sorted(judges.rubrics[name]),
                "calibrated": status.problem is None,
                "corrected_pass_rate": corrected.get(name),
            }
            for name, status in judges.calibrations.items()
        },
    }
    pairwise: dict[str, Any] | None = None
    if outcomes := judges.pairwise_outcomes:
        pairwise = {outcome: outcomes[outcome] for outcome in _OUTCOMES}
        pairwise["position_bias"] = judges.bias and asdict(judges.bias)
    only = next(iter(corrected.values())) if len(corrected) == 1 else None
    return {"judge": judge, "corrected_pass_rate": only, "pairwise": pairwise}
