"""Report a race, in the terminal and as JSON."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.formatting import percent, span
from nofluke.analysis.race import Race
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.reports.content import RunContent
from nofluke.reports.text import coloured, dollars, duration, plain, warning_line

_HEADINGS = ("variant", "place", "trials", "pass rate", "score", "cost", "median", "gate")


def race_keys(race: Race) -> dict[str, Any]:
    """Return the keys that a race sets at the top of the JSON document."""
    details = {
        "finished": race.finished,
        "winner": race.winner and race.winner.run.variant,
        "tied": [one.run.variant for one in race.tied],
        "dropped": [one.run.variant for one in race.dropped],
        "trials": race.trials,
        "most_trials": race.most_trials,
    }
    return {"verdict": race.verdict, "reason": race.reason, "race": details}


def race_lines(race: Race) -> Iterator[RenderableType]:
    first = race.summaries[0]
    size = f"{count(len(first.tallies), 'case')}, {race.trials:,} of {count(race.most_trials, 'trial')}"
    yield Text.assemble(plain(first.run.suite, "bold"), f"  a race on {size}")
    yield from ("", _table(race), "")
    for summary in race.left:
        name = plain(f"{summary.run.variant} ", "bold")
        yield Text.assemble(name, (f"(run {summary.run.id})  ", "dim"), plain(summary.reason))
        content = RunContent(summary)
        for fact in (*content.held_out_facts(), *content.judge_facts()):
            yield Text("  ").append_text(fact.line)
    warnings = chain(*(one.warnings for one in race.left), *(one.run.warnings for one in race.dropped))
    yield from map(warning_line, dict.fromkeys(warnings))
    yield from ("", Text.assemble(coloured(race.verdict, loud=True), "  ", plain(race.reason)))


def _table(race: Race) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in _HEADINGS:
        table.add_column(heading, no_wrap=True, justify="right" if heading == "trials" else "left")
    longest_first = sorted(race.dropped, key=lambda one: -one.outcomes.total)
    for summary in (*race.left, *longest_first):
        table.add_row(*_cells(summary))
    return table


def _cells(summary: Summary) -> list[RenderableType]:
    run, rate = summary.run, summary.rate
    return [
        plain(str(run.variant)),
        run.place or "",
        f"{summary.outcomes.total:,}",
        f"{percent(rate.value, [summary.gate.pass_rate or 1])} ({span(rate.these_cases)})" if rate else "",
        "" if summary.score is None else f"{summary.score:.2f}",
        dollars(summary.cost),
        duration(summary.median_seconds),
        "" if run.was_dropped else coloured(summary.verdict),
    ]
