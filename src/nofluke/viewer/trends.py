"""Plot a suite's history for the viewer's front page."""

from collections.abc import Callable
from datetime import datetime

from nofluke.analysis.summary import Summary
from nofluke.reports.history import History
from nofluke.reports.pages.plots import Axis, Plot, Point, axis, cost_a_trial, rate_axis, rate_point
from nofluke.reports.text import dollars, duration


def trend_plots(history: History) -> list[Plot]:
    """Plot the pass rate, cost and time of each run. A measure that no run recorded gets no plot."""
    shown = [
        (summary, move)
        for summary, move in history
        # A run with no graded trial would be drawn as a fall to 0%.
        if summary.finished and summary.rate and summary.outcomes.ungraded < summary.outcomes.total
    ]
    if len(shown) < 2:
        return []
    runs, last = [summary for summary, _ in shown], len(shown) - 1
    across = Axis(-0.02 * last, 1.02 * last, _dates(runs))

    def by_variant(points: list[Point]) -> dict[str, list[Point]]:
        series: dict[str, list[Point]] = {}
        for point in points:
            run = runs[int(point.x)].run
            series.setdefault(run.variant or run.suite, []).append(point)
        return series

    rates = [rate_point(x, one, _name(one), f"/runs/{one.run.id}") for x, one in enumerate(runs)]
    moves = [(x - 0.5, str(move.verdict)) for x, (_, move) in enumerate(shown) if move]
    plots = [Plot("Pass rate, with 95% intervals", across, rate_axis(rates), by_variant(rates), events=moves)]
    measures: list[tuple[str, Callable[[Summary], float | None], Callable[[float], str]]] = [
        ("Cost a trial", cost_a_trial, dollars),
        ("Median time", lambda summary: summary.median_seconds, duration),
    ]
    for title, measure, show in measures:
        points = [
            Point(x, value, f"{_name(one)}: {show(value)}", href=f"/runs/{one.run.id}")
            for x, one in enumerate(runs)
            if (value := measure(one)) is not None
        ]
        if points:
            up = axis(0, max(point.y for point in points), show)
            plots.append(Plot(title, across, up, by_variant(points)))
    return plots


def _name(summary: Summary) -> str:
    return " ".join(filter(None, [summary.run.name or summary.run.id, summary.run.variant]))


def _dates(runs: list[Summary]) -> list[tuple[float, str]]:
    """Return ticks with the dates of the first, middle and last runs, or their times if all share a day."""
    times = [datetime.fromisoformat(str(one.run.started)).astimezone() for one in runs]
    form = "%H:%M" if times[0].date() == times[-1].date() else "%d %b"
    return [(x, times[x].strftime(form)) for x in sorted({0, (len(runs) - 1) // 2, len(runs) - 1})]
