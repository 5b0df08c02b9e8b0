"""Plot a suite's history for the viewer's front page."""

from collections.abc import Callable
from datetime import datetime

from nofluke.core.data import count
from nofluke.reports.history import Entry, History, selection_text
from nofluke.reports.pages.plots import Axis, Plot, Point, axis, rate_axis
from nofluke.reports.text import dollars, duration
from nofluke.workflows.records import is_pytest_session


def trend_plots(history: History) -> list[Plot]:
    """Plot the pass rate, cost and time of each fresh run. A measure that no run recorded gets no plot."""
    shown = [entry for entry in history if entry.is_fresh and (entry.overview.graded_rate or entry.move)]
    if len(shown) < 2:
        return []
    last, names = len(shown) - 1, _line_names(shown)
    across = Axis(-0.02 * last, 1.02 * last, _dates(shown))

    def lines(points: list[Point]) -> dict[str, list[Point]]:
        series: dict[str, list[Point]] = {}
        for point in points:
            series.setdefault(names[int(point.x)], []).append(point)
        return series

    rates = [
        Point(x, rate[0], f"{_name(one)}: {one.rate_text}", rate[1], f"/runs/{one.run.id}")
        for x, one in enumerate(shown)
        if (rate := one.overview.graded_rate)
    ]
    moves = [(max(0, x - 0.5), str(entry.move.verdict)) for x, entry in enumerate(shown) if entry.move]
    plots = []
    if rates:
        plots.append(
            Plot("Pass rate, with 95% intervals", across, rate_axis(rates), lines(rates), events=moves)
        )
    measures: list[tuple[str, Callable[[Entry], float | None], Callable[[float], str]]] = [
        ("Cost a trial", _cost_a_trial, dollars),
        ("Median time", lambda entry: entry.overview.headline["seconds"]["median"], duration),
    ]
    for title, measure, show in measures:
        points = [
            Point(x, value, f"{_name(one)}: {show(value)}", href=f"/runs/{one.run.id}")
            for x, one in enumerate(shown)
            if (value := measure(one)) is not None
        ]
        if points:
            up = axis(0, max(point.y for point in points), show)
            plots.append(Plot(title, across, up, lines(points)))
    return plots


def _line_names(entries: list[Entry]) -> list[str]:
    """Name the line of each run. Runs share one only if they have the same variant and selection."""
    names: dict[object, str] = {}
    found = []
    for entry in entries:
        run, part = entry.run, selection_text(entry.run)
        if is_pytest_session(run):  # It does not record which tests were asked for.
            part = count(entry.overview.cases, "test")
        selection = frozenset(run.selection["cases"]), frozenset(run.selection["tags"])
        if (key := (run.variant, part, selection)) not in names:
            name = ", ".join(filter(None, [run.variant or run.suite, part]))
            names[key] = f"{name}, from {run.id}" if name in names.values() else name
        found.append(names[key])
    return found


def _cost_a_trial(entry: Entry) -> float | None:
    cost = entry.overview.headline["cost"]
    return None if cost is None else float(cost) / entry.overview.outcomes.total


def _name(entry: Entry) -> str:
    return " ".join(filter(None, [entry.run.name or entry.run.id, entry.run.variant]))


def _dates(entries: list[Entry]) -> list[tuple[float, str]]:
    """Return ticks with the dates of the first, middle and last runs, or their times if all share a day."""
    times = [datetime.fromisoformat(str(one.run.started)).astimezone() for one in entries]
    form = "%H:%M" if times[0].date() == times[-1].date() else "%d %b"
    return [(x, times[x].strftime(form)) for x in sorted({0, (len(entries) - 1) // 2, len(entries) - 1})]
