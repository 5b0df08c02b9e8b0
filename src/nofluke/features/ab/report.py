"""Reporting an A/B test, in the terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.formatting import p_text, percent
from nofluke.core.data import count
from nofluke.features.ab.analysis import ArmResult, Experiment
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, plain, warning_line
from nofluke.stats.means import Sample


def experiment_document(experiment: Experiment) -> dict[str, Any]:
    units = experiment.units
    results = [_result_document(result, units.arms[0].name) for result in experiment.results]
    return {
        "format": FORMAT,
        **results[0],
        "arms": {arm.name: _sample_document(arm.samples[0]) for arm in units.arms},
        "control": units.arms[0].name,
        "final": experiment.design.final,
        "confidence": 1 - experiment.alpha,
        "events": units.events,
        "split": {
            "units": {arm.name: arm.units for arm in units.arms},
            "expected": {arm.name: share for arm, share in zip(units.arms, experiment.shares, strict=True)},
            "p": experiment.split_p,
            "in_several_arms": units.in_several_arms,
        },
        "results": results,
        "problems": experiment.problems,
        "warnings": list(experiment.warnings()),
    }


def _result_document(result: ArmResult, control: str) -> dict[str, Any]:
    value, interval, p, _ = result.difference or (None, None, None, False)
    return {
        "verdict": result.verdict,
        "metric": result.metric.name,
        "lower_is_better": result.metric.lower_is_better,
        "arm": result.arm,
        "arms": {control: _sample_document(result.before), result.arm: _sample_document(result.after)},
        "difference": {"value": value, "interval": interval and list(interval)},
        "p": p,
        "more_units": result.more_units,
    }


def _sample_document(sample: Sample) -> dict[str, Any]:
    return {"units": sample.size, "mean": sample.mean if sample.size else None}


def experiment_lines(experiment: Experiment) -> Iterator[RenderableType]:
    units = experiment.units
    arms = ", ".join(f"{arm.name} {arm.units:,}" for arm in units.arms)
    yield plain(f"{count(units.events, 'event')} of {count(experiment.size, 'unit')}: {arms}")
    yield from map(warning_line, experiment.warnings())
    yield ""
    if experiment.problems:  # Show no numbers, since a reader would trust them.
        yield Text.assemble(coloured("invalid", loud=True), "  The arms cannot be compared.")
        yield from map(plain, experiment.problems)
        return
    yield _table(experiment)
    yield ""
    clear = []
    for result in experiment.results:
        if result.verdict in ("better", "worse"):
            clear.append(f"{result.arm} is {result.verdict} on {result.metric.name}")
        else:
            yield plain(_units_needed(result, experiment))
    together = f" for all {len(experiment.results)} results together" if len(experiment.results) > 1 else ""
    if experiment.design.final:
        yield f"95% confidence{together}, if the experiment's size was fixed in advance."
    else:
        yield f"95% confidence{together}, however often you look."
    conclusion = f"Against {units.arms[0].name}, {'; '.join(clear) or 'any difference so far may be luck'}."
    yield Text.assemble(coloured(experiment.verdict, loud=True), "  ", plain(conclusion))


def _table(experiment: Experiment) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    headings = ["metric", "arm", experiment.units.arms[0].name, "this arm", "difference"]
    if experiment.design.final:
        headings.append("p")
    for heading in (*headings, ""):
        table.add_column(plain(heading), no_wrap=True)
    for result in experiment.results:
        metric, is_rate = result.metric, result.metric.name in experiment.units.rates
        traits = {"sum": metric.summed, "lower is better": metric.lower_is_better}
        notes = ", ".join(note for note, applies in traits.items() if applies)
        cells = [_mean(result.before, is_rate), _mean(result.after, is_rate), _difference(result, is_rate)]
        if experiment.design.final:
            p = result.difference and result.difference.p
            cells.append("" if p is None else p_text(max(p, 1e-300)))
        name = f"{metric.name} ({notes})" if notes else metric.name
        table.add_row(plain(name), plain(result.arm), *cells, coloured(result.verdict))
    return table


def _mean(sample: Sample, is_rate: bool) -> str:
    if not sample.size:
        return "unknown"
    return percent(sample.mean) if is_rate else _number(sample.mean)


def _difference(result: ArmResult, is_rate: bool) -> str:
    def signed(value: float) -> str:
        text = _number(value * 100, 2) if is_rate else _number(value, 3)
        return f"+{text}" if value > 0 else text

    if result.difference is None:
        return "unknown"
    value, interval = result.difference[:2]
    bounds = " to ".join(map(signed, interval)) if interval else "no interval yet"
    return f"{signed(value)}{' points' if is_rate else ''} ({bounds})"


def _number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _units_needed(result: ArmResult, experiment: Experiment) -> str:
    detect, about = experiment.design.detect, f"{result.arm} on {result.metric.name}"
    effect = "a difference of this size" if detect is None else f"a change of {percent(detect)}"
    if result.more_units == 0:
        return f"{about}: there are enough units to show {effect} 4 times in 5."
    if result.more_units is not None:
        return f"{about}: about {count(result.more_units, 'more unit')} would show {effect} 4 times in 5."
    if detect is None and result.difference and result.difference.interval:
        return f"{about}: the arms are level. For the units that a change of 5% needs, add --detect 0.05."
    return f"{about}: too few units, or too few that differ, to say how many more are needed."
