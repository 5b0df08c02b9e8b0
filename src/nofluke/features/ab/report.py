"""An experiment, for the terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.formatting import p_text, percent
from nofluke.core.data import count
from nofluke.features.ab.analysis import Experiment, Pair
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, plain, warning_line
from nofluke.stats.means import Sample


def experiment_document(experiment: Experiment) -> dict[str, Any]:
    units = experiment.units
    results = [_pair_document(pair, units.arms[0].name) for pair in experiment.pairs]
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
            "in_several_arms": units.crossed,
        },
        "results": results,
        "problems": experiment.faults,
        "warnings": list(experiment.warnings()),
    }


def _pair_document(pair: Pair, control: str) -> dict[str, Any]:
    value, interval, p, _ = pair.difference or (None, None, None, False)
    return {
        "verdict": pair.verdict,
        "metric": pair.metric.name,
        "lower_is_better": pair.metric.lower_is_better,
        "arm": pair.arm,
        "arms": {control: _sample_document(pair.before), pair.arm: _sample_document(pair.after)},
        "difference": {"value": value, "interval": interval and list(interval)},
        "p": p,
        "more_units": pair.more_units,
    }


def _sample_document(sample: Sample) -> dict[str, Any]:
    return {"units": sample.size, "mean": sample.mean if sample.size else None}


def experiment_lines(experiment: Experiment) -> Iterator[RenderableType]:
    units = experiment.units
    arms = ", ".join(f"{arm.name} {arm.units:,}" for arm in units.arms)
    yield plain(f"{count(units.events, 'event')} of {count(experiment.size, 'unit')}: {arms}")
    yield from map(warning_line, experiment.warnings())
    yield ""
    if experiment.faults:  # No figures: they would be believed.
        yield Text.assemble(coloured("invalid", loud=True), "  The arms cannot be compared.")
        yield from map(plain, experiment.faults)
        return
    yield _table(experiment)
    yield ""
    yield from (plain(_outlook(pair, experiment)) for pair in experiment.pairs if not _is_clear(pair))
    together = f" for all {len(experiment.pairs)} results together" * (len(experiment.pairs) > 1)
    if experiment.design.final:
        yield f"95% confidence{together}, if the experiment's size was fixed in advance."
    else:
        yield f"95% confidence{together}, however often you look."
    found = [
        f"{pair.arm} is {pair.verdict} on {pair.metric.name}" for pair in experiment.pairs if _is_clear(pair)
    ]
    said = f"Against {units.arms[0].name}, {'; '.join(found) or 'any difference so far may be luck'}."
    yield Text.assemble(coloured(experiment.verdict, loud=True), "  ", plain(said))


def _is_clear(pair: Pair) -> bool:
    return pair.verdict in ("better", "worse")


def _table(experiment: Experiment) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    control, final = experiment.units.arms[0].name, experiment.design.final
    for heading in ("metric", "arm", control, "this arm", "difference", *["p"] * final, ""):
        table.add_column(plain(heading), no_wrap=True)
    for pair in experiment.pairs:
        metric, is_rate = pair.metric, pair.metric.name in experiment.units.rates
        notes = ["sum"] * metric.summed + ["lower is better"] * metric.lower_is_better
        means = [
            (percent(one.mean) if is_rate else _number(one.mean)) if one.size else "unknown"
            for one in (pair.before, pair.after)
        ]
        p = pair.difference and pair.difference.p
        table.add_row(
            plain(metric.name + (f" ({', '.join(notes)})" if notes else "")),
            plain(pair.arm),
            *means,
            _difference(pair, is_rate),
            *["" if p is None else p_text(max(p, 1e-300))] * final,
            coloured(pair.verdict),
        )
    return table


def _difference(pair: Pair, is_rate: bool) -> str:
    def signed(value: float) -> str:
        return "+" * (value > 0) + (_number(value * 100, 2) if is_rate else _number(value, 3))

    if pair.difference is None:
        return "unknown"
    value, interval = pair.difference[:2]
    bounds = " to ".join(map(signed, interval)) if interval else "no interval yet"
    return f"{signed(value)}{' points' * is_rate} ({bounds})"


def _number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _outlook(pair: Pair, experiment: Experiment) -> str:
    detect, about = experiment.design.detect, f"{pair.arm} on {pair.metric.name}"
    effect = "a difference of this size" if detect is None else f"a change of {percent(detect)}"
    if pair.more_units == 0:
        return f"{about}: there are enough units to show {effect} 4 times in 5."
    if pair.more_units is not None:
        return f"{about}: about {count(pair.more_units, 'more unit')} would show {effect} 4 times in 5."
    if detect is None and pair.difference and pair.difference.interval:
        return f"{about}: the arms are level. For the units that a change of 5% needs, add --detect 0.05."
    return f"{about}: too few units, or too few that differ, to say how many more are needed."
