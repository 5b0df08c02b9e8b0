"""A round of the monitor in Prometheus's text format."""

from collections.abc import Iterator

from nofluke.analysis.summary import Summary
from nofluke.core.results import STATUSES
from nofluke.core.secrets import redact
from nofluke.features.monitor.report import Round
from nofluke.reports.text import visible

Series = list[tuple[dict[str, str], float | None]]  # The labels and the value of each.


def prometheus_text(done: Round, undelivered: int) -> str:
    """All are gauges. A figure that is unknown is left out."""
    lines = []
    for name, meaning, series in _metrics(done, undelivered):
        if known := [(labels, value) for labels, value in series if value is not None]:
            lines += [f"# HELP nofluke_{name} {meaning}", f"# TYPE nofluke_{name} gauge"]
        for labels, value in known:
            pairs = (f'{key}="{_escaped(text)}"' for key, text in {"suite": done.suite, **labels}.items())
            lines.append(f"nofluke_{name}{{{','.join(pairs)}}} {float(value)!r}")
    return "".join(f"{line}\n" for line in lines)


def _metrics(done: Round, undelivered: int) -> Iterator[tuple[str, str, Series]]:
    severities: Series = [({"severity": one}, done.severity == one) for one in ("warning", "critical")]
    yield "round_timestamp_seconds", "When the last round ended.", [({}, round(done.ended))]
    yield "round_success", "1 if the last round could be run.", [({}, not done.failed_to_run)]
    yield "incident", "1 while an incident of this severity is open.", severities
    yield "undelivered_alerts", "Alerts that wait to be sent again.", [({}, undelivered)]
    if done.runs:
        yield from _of_run(done.runs[-1])


def _of_run(summary: Summary) -> Iterator[tuple[str, str, Series]]:
    compared, rate = summary.against_baseline, summary.rate
    yield "pass_rate", "The pass rate of the last run.", [({}, rate.value if rate else None)]
    bounds = zip(("low", "high"), rate.these_cases if rate else (), strict=False)
    yield "pass_rate_bound", "Its 95% interval.", [({"bound": name}, value) for name, value in bounds]
    if compared and compared.pairs:
        yield "baseline_pass_rate", "The baseline's, on the cases that both have.", [({}, compared.rates[0])]
    yield "score", "The mean score.", [({}, summary.score)]
    yield (
        "trials",
        "Trials by how they ended.",
        [({"status": s}, getattr(summary.outcomes, s)) for s in STATUSES],
    )
    yield "cost_dollars", "What the agent spent in the run.", [({}, summary.cost)]
    yield "tokens", "The tokens that it used.", [({}, summary.tokens)]
    yield "trial_median_seconds", "The median time of a trial.", [({}, summary.median_seconds)]
    yield "trial_p95_seconds", "The 95th percentile.", [({}, summary.p95_seconds)]
    cases: Series = [
        ({"case": tally.case.id}, tally.outcomes.passed / tally.outcomes.total)
        for tally in summary.all_tallies.fixed
        if tally.outcomes.total and not tally.case.holdout
    ]
    yield "case_pass_rate", "The pass rate of each case.", cases
    checks = summary.checks.items()
    yield (
        "check_pass_rate",
        "The pass rate of each check.",
        [({"check": n}, of.pass_rate) for n, of in checks],
    )
    yield "check_mean", "The mean value of each check.", [({"check": n}, of.mean) for n, of in checks]
    quarantined: Series = [({"case": tally.case.id}, 1) for tally in summary.quarantined]
    yield "case_quarantined", "1 for each case that is quarantined.", quarantined


def _escaped(text: str) -> str:
    return visible(redact(text), keep="\n").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
