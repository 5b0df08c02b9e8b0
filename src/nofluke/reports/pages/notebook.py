"""Lay out runs and comparisons as short pieces of HTML for a notebook: no script, link or outside style."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.summary import Summary
from nofluke.reports.changes import ComparisonContent
from nofluke.reports.content import RunContent
from nofluke.reports.pages.rendering import environment

ROWS = 10  # Of each table. A notebook keeps its outputs in its file, so they must stay small.


def runs_html(summaries: Sequence[Summary]) -> str:
    return _render(runs=[RunContent(summary) for summary in summaries])


def dry_run_html(documents: Sequence[dict[str, Any]]) -> str:
    return _render(estimates=documents)


def comparison_html(comparison: SnapshotComparison) -> str:
    return _render(compared=ComparisonContent(comparison))


def _render(**shown: Any) -> str:
    style = Markup((files(__package__) / "notebook.css").read_text(encoding="utf-8"))
    return environment().get_template("notebook.html").render(shown, style=style, ROWS=ROWS)
