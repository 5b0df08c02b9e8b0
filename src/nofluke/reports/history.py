"""List a store's runs and their changepoints, oldest first, in the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent, sentence, span
from nofluke.analysis.summary import Summary
from nofluke.reports.documents import FORMAT, headline
from nofluke.reports.text import coloured, dollars, duration, plain

History = Sequence[tuple[Summary, SnapshotComparison | None]]  # A changepoint has a comparison.

_HEADINGS = ("run", "started", "suite", "verdict", "trials", "pass rate", "cost", "median", "commit", "")


def history_document(history: History) -> dict[str, Any]:
    runs = [
        {**headline(summary), "moved": point and {"verdict": point.verdict, "reason": sentence(point.reason)}}
        for summary, point in history
    ]
    return {"format": FORMAT, "runs": runs}


def history_lines(history: History) -> Iterator[RenderableType]:
    if not history:
        yield "There are no runs yet."
        return
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in _HEADINGS:
        justify: JustifyMethod = "right" if heading in ("trials", "cost", "median") else "left"
        table.add_column(heading, no_wrap=True, justify=justify)
    for summary, point in history:
        table.add_row(*_cells(summary), Text.assemble("<- ", coloured(point.verdict)) if point else "")
    yield table
    for summary, point in history:
        if point:
            run = summary.run
            commit = f", commit {run.git_commit[:8]}" if run.git_commit else ""
            yield plain(f"{run.suite} moved at run {run.id}{commit}. {sentence(point.reason)}")


def _cells(summary: Summary) -> list[RenderableType]:
    run, rate = summary.run, summary.rate
    some_cases = run.selection["cases"] or run.selection["tags"]
    kinds = {"regrade": run.regraded_from, "some cases": some_cases, "with held-out": summary.held_out}
    notes = [*filter(None, [run.name, run.variant]), *filter(kinds.get, kinds)]
    return [
        plain(run.id + (f" ({', '.join(notes)})" if notes else "")),
        f"{datetime.fromisoformat(str(run.started)).astimezone():%Y-%m-%d %H:%M}",
        plain(run.suite),
        coloured(summary.verdict),
        f"{summary.outcomes.total:,}" + ("" if summary.finished else f" of {summary.planned:,}"),
        f"{percent(rate.value, [summary.gate.pass_rate or 1])} ({span(rate.these_cases)})" if rate else "",
        dollars(summary.cost),
        duration(summary.median_seconds),
        (run.git_commit or "")[:8],
    ]
