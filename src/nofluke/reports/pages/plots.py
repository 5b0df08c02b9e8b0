"""Lay out plots in percent of their box, for the templates to draw as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, floor, log10

from nofluke.analysis.formatting import percent, span
from nofluke.analysis.rates import counts_of
from nofluke.analysis.summary import Summary
from nofluke.reports.pages.runs import RunView
from nofluke.reports.text import dollars, duration
from nofluke.stats import intervals

_MOST_KS = 25
_LABEL_CHARS = 20  # With a longer name, points are numbered and a legend names them.
_LABEL_GAP = 8  # Percent of the height.


@dataclass
class Point:
    x: float
    y: float
    title: str
    interval: tuple[float, float] | None = None
    href: str | None = None
    label: str = ""
    label_y: float = 0


@dataclass
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass
class Plot:
    title: str
    x: Axis
    y: Axis
    series: dict[str, list[Point]]  # By name. Each is joined by a line.
    x_name: str = ""
    banded: bool = False  # Intervals are joined into a band.
    events: list[tuple[float, str]] = field(default_factory=list)  # Upright lines, with their words.

    @property
    def has_legend(self) -> bool:
        """Tell whether there are several series, and the labels of their points do not name them."""
        return len(self.series) > 1 and any(one[0].label != name for name, one in self.series.items() if one)


def axis(low: float, high: float, show: Callable[[float], str]) -> Axis:
    """Return an axis that covers `low` to `high`, with about four round ticks."""
    rough = (high - low or 1) / 4
    unit = 10 ** floor(log10(rough))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size >= rough * 0.999)
    first = floor(low / step + 1e-9)
    values = [round(n * step, 12) for n in range(first, max(first + 1, ceil(high / step - 1e-9)) + 1)]
    return Axis(values[0], values[-1], [(value, show(value)) for value in values])


def rate_axis(points: Sequence[Point]) -> Axis:
    lows = (point.interval[0] if point.interval else point.y for point in points)
    return axis(min(0.96, *lows), 1, percent)


def rate_point(x: float, summary: Summary, name: str, href: str) -> Point:
    assert summary.rate is not None
    value, interval = summary.rate.value, summary.rate.these_cases
    return Point(x, value, f"{name}: {percent(value)} ({span(interval)})", interval, href)


def repeats_plot(summary: Summary) -> Plot | None:
    if (most := len(summary.pass_at_k)) < 2:
        return None
    counts = counts_of(summary.rated)
    ks = sorted({1 + round((most - 1) * n / (_MOST_KS - 1)) for n in range(_MOST_KS)})

    def point(sign: str, k: int, value: float) -> Point:
        interval = intervals.at_k(counts, k, min(1, max(0, value)))
        return Point(k, value, f"pass{sign}{k} {percent(value)} ({span(interval)})", interval)

    series = {}
    for sign, word, curve in (("@", "any", summary.pass_at_k), ("^", "all", summary.pass_all_k)):
        name = f"pass{sign}k, {word} of k trials ({percent(curve[-1])} at {most:,})"
        series[name] = [point(sign, k, curve[k - 1]) for k in ks]
    whole_ticks = [k for k, _ in axis(0, most, str).ticks if 1 < k <= most and k % 1 == 0]
    ticks = ks if most <= 10 else [1, *whole_ticks]
    across = Axis(1, most, [(k, f"{k:,.0f}") for k in ticks])
    up = rate_axis([one for line in series.values() for one in line])
    return Plot("pass@k and pass^k", across, up, series, "k", banded=True)


def price_plot(variants: Sequence[RunView]) -> Plot | None:
    """Plot the variants' pass rates against cost or, if that is unknown, against tokens or time."""
    rated = [(view.summary, view.links.run) for view in variants if view.summary.rate]
    measures: list[tuple[str, Callable[[Summary], float | None], Callable[[float], str]]] = [
        ("cost a trial", cost_a_trial, dollars),
        ("tokens a trial", lambda one: one.tokens and one.tokens / one.outcomes.total, "{:,.0f}".format),
        ("median time", lambda one: one.median_seconds, duration),
    ]
    for name, measure, show in measures:
        prices = [price for summary, _ in rated if (price := measure(summary)) is not None]
        if len(prices) == len(rated) > 1 and any(prices):
            points = []
            for price, (summary, href) in zip(prices, rated, strict=True):
                label = str(summary.run.variant)
                point = rate_point(price, summary, f"{label}, {show(price)}", href)
                points.append(replace(point, label=label))
            across, up = axis(0, max(prices) * 1.05, show), rate_axis(points)
            _spread_labels(points, across, up)
            return Plot(f"Pass rate against {name}", across, up, _series_of(points), name)
    return None


def _series_of(points: list[Point]) -> dict[str, list[Point]]:
    """Make each point a series. Long names often differ only at their ends, so none is cut."""
    if all(len(point.label) <= _LABEL_CHARS for point in points):
        return {point.label: [point] for point in points}
    return {f"{n}. {point.label}": [replace(point, label=str(n))] for n, point in enumerate(points, 1)}


def cost_a_trial(summary: Summary) -> float | None:
    return None if summary.cost is None else summary.cost / summary.outcomes.total


def _spread_labels(points: list[Point], across: Axis, up: Axis) -> None:
    """Move a label down if it would cover a neighbour's."""
    placed: list[Point] = []
    for point in sorted(points, key=lambda point: -point.y):
        near = [other.label_y for other in placed if abs(across.at(other.x) - across.at(point.x)) < 20]
        point.label_y = min([up.at(point.y), *(y - _LABEL_GAP for y in near)])
        placed.append(point)
