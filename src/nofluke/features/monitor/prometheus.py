"""Writing a round of the monitor in Prometheus's text format."""

from collections.abc import Iterator

from nofluke.analysis.summary import Summary
from nofluke.core.results import STATUSES
from nofluke.core.secrets import redact
from nofluke.features.monitor.report import Round
from nofluke.reports.text import visible

Series = list[tuple[dict[str, str], float | None]]  # The labels and the value of each sample.


def prometheus_text(finished: Round, undelivered: int) -> str:
    """Return the round's metrics, all as gauges. A value that is unknown is left out."""
    lines = []
    for name, meaning, series in _metrics(finished, undelivered):
        if known := [(labels, value) for labels, value in series if value is not None]:
            lines += [f"# HELP nofluke_{name} {meaning}", f"# TYPE nofluke_{name} gauge"]
        for labels, value in known:
            pairs = (f'{key}="{_escaped(text)}"' for key, text in {"suite": finished.suite, **labels}.items())
            lines.append(f"nofluke_{name}{{{','.join(pairs)}}} {float(value)!r}")
    return "".join(f"{line}\n" for line in lines)


def _metrics(finished: Round, undelivered: int) -> Iterator[tuple[str, str, Series]]:
    severities: Series = [({"severity": one}, finished.severity == one) for one in ("warning", "critical")]
    yield "round_timestamp_seconds", "When the last round ended.", [({}, round(finished.ended))]
    yield "round_success", "1 if the last round could be run.", [({}, not finished.failed_to_run)]
    yield "incident", "1 while an incident of this severity is open.", severities
    yield "undelivered_alerts", "Alerts that wait to be sent again.", [({}, undelivered)]
    if finished.runs:
        yield from _run_metrics(finished.runs[-1])


def _run_metrics(summary: Summary) -> Iterator[tuple[str, str, Series]]:
    compared, rate = summary.against_baseline, summary.rate
    if rate:
        low, high = rate.these_cases
        bounds: Series = [({"bound": "low"}, low), ({"bound": "high"}, high)]
        yield "pass_rate", "The pass rate of the last run.", [({}, rate.value)]
        yield "pass_rate_bound", "The 95% interval of the pass rate.", bounds
    if compared and compared.pairs:
        yield "baseline_pass_rate", "The baseline's pass rate on the same cases.", [({}, compared.rates[0])]
    trials: Series = [({"status": status}, getattr(summary.outcomes, status)) for status in STATUSES]
    yield "score", "The mean score.", [({}, summary.score)]
    yield "trials", "The number of trials with each status.", trials
    yield "cost_dollars", "What the agent spent in the run.", [({}, summary.cost)]
    yield "tokens", "The tokens that the agent used in the run.", [({}, summary.tokens)]
    yield "trial_median_seconds", "The median time of a trial.", [({}, summary.median_seconds)]
    yield "trial_p95_seconds", "The 95th percentile of a trial's time.", [({}, summary.p95_seconds)]
    cases: Series = [
        ({"case": tally.case.id}, tally.outcomes.passed / tally.outcomes.total)
        for tally in summary.all_tallies.fixed
        if tally.outcomes.total and not tally.case.holdout
    ]
    check_rates: Series = [({"check": name}, check.pass_rate) for name, check in summary.checks.items()]
    check_means: Series = [({"check": name}, check.mean) for name, check in summary.checks.items()]
    quarantined: Series = [({"case": tally.case.id}, 1) for tally in summary.quarantined]
    yield "case_pass_rate", "The pass rate of each case.", cases
    yield "check_pass_rate", "The pass rate of each check.", check_rates
    yield "check_mean", "The mean value of each check.", check_means
    yield "case_quarantined", "1 for each case that is quarantined.", quarantined


def _escaped(text: str) -> str:
    return visible(redact(text), keep="\n").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
