"""Lay out a comparison, or a table of variants, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent, points, span
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.reports.changes import ChangeRow, ComparisonContent
from nofluke.reports.checks import check_lines
from nofluke.reports.text import coloured, cut, dollars, duration, more_line, plain, sections, warning_line

_ROWS = 8
_OUTPUT_ROWS = 4  # With more changed cases than this, their outputs are left out.
_LEFT_OUT_IDS = 5
_DIRECTION_WIDTH = 11


def comparison_lines(comparison: SnapshotComparison, *, verbose: bool = False) -> Iterator[RenderableType]:
    """Yield the whole output of `nofluke compare`."""
    content = ComparisonContent(comparison)
    heading = f"{comparison.before.label} -> {comparison.after.label}"
    yield Text.assemble(plain(heading, "bold"), f"  {count(len(comparison.pairs), 'case')} compared")
    verdict, _, detail, continues_verdict = comparison.conclusion
    reason = f" {detail}." if continues_verdict else f"  {content.reason}"
    yield from sections(
        fact_lines(content, verbose=True),
        check_lines(content.checks, verbose),
        changed_cases(content, verbose),
        map(warning_line, comparison.warnings),
        [Text.assemble(coloured(verdict, loud=True), plain(reason))],
    )


def fact_lines(content: ComparisonContent, verbose: bool) -> Iterator[Text]:
    for facts in (content.rate_facts, content.metric_facts):
        yield from (fact.line for fact in facts(verbose=verbose, arrow="->"))


def changed_cases(content: ComparisonContent, verbose: bool, with_quarantined: bool = True) -> Iterator[Text]:
    """Yield the checks that fell, the cases that changed, and the cases that were not compared."""
    yield from _change_lines(content.check_changes, verbose)
    yield from _change_lines(content.shown_changes if verbose else content.notable_changes, verbose)
    for why, ids in content.left_out(with_quarantined=with_quarantined).items():
        shown = ids if verbose else ids[:_LEFT_OUT_IDS]
        more = f" and {len(ids) - len(shown):,} more" if len(shown) < len(ids) else ""
        yield Text.assemble((f"not compared ({why}): ", "yellow"), plain(", ".join(shown) + more))


def _change_lines(rows: list[ChangeRow], verbose: bool) -> Iterator[Text]:
    shown = rows if verbose else rows[:_ROWS]
    width = min(36, max((len(row.id) for row in shown), default=0))
    for row in shown:
        (was, now), gap = row.passes, " " * (_DIRECTION_WIDTH - len(row.direction))
        line = cut("").append_text(coloured(row.direction))
        line.append_text(plain(f"{gap}{row.id:<{width}}  {was:>5} -> {now:<5}  "))
        if row.check:
            line.append_text(plain(f"check {row.check}"))
        elif row.example:
            prefix = "before: " if row.direction in ("improved", "rose") else ""
            line.append_text(cut(prefix + row.reason, "dim"))
        yield line
        output = (row.example or {}).get("output") if row.direction == "regressed" else None
        if output and output not in row.reason and len(shown) <= _OUTPUT_ROWS:
            yield cut(f"{'':<{_DIRECTION_WIDTH}}output: {output}", "dim")
    if len(rows) > len(shown):
        yield more_line(len(rows) - len(shown))


def variants_table(summaries: Sequence[Summary]) -> Table:
    table, first = Table(box=None, pad_edge=False, header_style="bold"), summaries[0].run.variant
    for heading in ("variant", "pass rate", "score", "cost", "median", f"against {first}", "verdict"):
        table.add_column(plain(heading), no_wrap=True)
    for summary in summaries:
        rate, against = summary.rate, Text()
        if comparison := summary.against_first:
            change = f" ({points(comparison.difference[0], signed=True)})" if comparison.difference else ""
            against = Text.assemble(coloured(comparison.verdict), change)
        table.add_row(
            plain(str(summary.run.variant)),
            f"{percent(rate.value)} ({span(rate.these_cases)})" if rate else "",
            "" if summary.score is None else f"{summary.score:.2f}",
            dollars(summary.cost),
            duration(summary.median_seconds),
            against,
            coloured(summary.verdict),
        )
    return table
