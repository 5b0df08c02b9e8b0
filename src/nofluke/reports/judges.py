"""What a run's summary says of its judge."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.text import Text

from nofluke.analysis.percent import percent
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.reports.text import dollars, labelled, plain


def judge_keys(summary: Summary) -> dict[str, Any]:
    judges, record = summary.judges, summary.run.judge
    keys: dict[str, Any] = {
        "judge": None,
        "corrected_pass_rate": None,
        "pairwise": None,
        "labels_wanted": judges.waiting if judges else 0,
    }
    if judges is None or record is None or not judges.rubrics:
        return keys
    corrected = {
        one.check: {
            "value": one.estimate[0],
            "interval": list(one.estimate[1]),
            "labels": one.labels,
            "from": one.source,
        }
        for one in summary.corrected
    }
    asked = judges.questions
    keys["judge"] = {
        "name": record["name"],
        "fingerprint": record["fingerprint"],
        "models": asked.models,
        "calls": asked.calls,
        "cost": asked.cost,
        "tokens": asked.tokens,
        "calibrated": not any(trouble for trouble, _ in judges.calibrations.values()),
        "checks": {
            name: {
                "rubrics": sorted(judges.rubrics[name]),
                "calibrated": trouble is None,
                "corrected_pass_rate": corrected.get(name),
            }
            for name, (trouble, _) in judges.calibrations.items()
        },
    }
    keys["corrected_pass_rate"] = next(iter(corrected.values())) if len(corrected) == 1 else None
    if outcomes := judges.pairwise_outcomes:
        keys["pairwise"] = {
            **{outcome: outcomes[outcome] for outcome in ("won", "tied", "lost")},
            "position_bias": judges.bias and asdict(judges.bias),
        }
    return keys


def judge_lines(summary: Summary) -> Iterator[Text]:
    judges, record = summary.judges, summary.run.judge
    if judges is None or record is None or not judges.rubrics:
        return
    asked = judges.questions
    parts = [", ".join(asked.models) or record["name"], count(asked.calls, "call")]
    parts += [count(asked.tokens, "token")] if asked.tokens else []
    parts += [f"cost {dollars(asked.cost)}"]
    parts += [] if any(trouble for trouble, _ in judges.calibrations.values()) else ["calibrated"]
    yield labelled("Judge", plain(", ".join(parts)))
    if outcomes := judges.pairwise_outcomes:
        tally = ", ".join(f"{outcomes[outcome]:,} {outcome}" for outcome in ("won", "tied", "lost"))
        bias = judges.bias
        orders = f"; the same verdict in both orders in {percent(bias.consistency)}" if bias else ""
        yield labelled("Pairwise", tally + orders)
    for one in summary.corrected:
        value, bounds = one.estimate
        whose = "the judge's errors" if len(judges.rubrics) == 1 else f"the errors of check {one.check}"
        source = (
            f"{count(one.labels, 'label')} of {'this run' if one.source == 'labels' else 'its calibration'}"
        )
        span = " to ".join(map(percent, bounds))
        yield labelled(
            "Corrected", Text(percent(value), "bold"), plain(f"  ({span}) without {whose}, by {source}")
        )
