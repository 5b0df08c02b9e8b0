"""Write results as GitHub's Markdown, short enough for a comment on a pull request."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent, span
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip
from nofluke.core.results import Tally
from nofluke.reports.changes import ComparisonContent
from nofluke.reports.checks import CheckRow, with_change
from nofluke.reports.content import RunContent, overall, title_of, why
from nofluke.reports.failures import failures_of
from nofluke.reports.result import Result
from nofluke.reports.text import Fact, dollars, duration, visible

if TYPE_CHECKING:
    from nofluke.reports.classes import ClassContent, ClassRow, Figure

MOST_BYTES = 60_000  # A comment holds 65,536 characters.
_ROWS = 10
_CUT = "\n_Cut short to fit. The HTML report has the rest._\n"
_SIGNS = {"passed": "✅", "better": "✅", "no_clear_difference": "✅", "failed": "❌", "worse": "❌"}
# An underscore inside a word means nothing. The last three would make a link or an emoji of bare text.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_NOTIFIES = re.compile(r"@(?=\w)|#(?=\d)")
_COMMAND = re.compile(r"`([\w .=/-]+)`")


def runs_markdown(results: Sequence[Result]) -> Iterator[str]:
    return _run(results[0], "##") if len(results) == 1 else _several(results)


def comparison_markdown(comparison: SnapshotComparison) -> Iterator[str]:
    content = ComparisonContent(comparison)
    yield from _heading("##", content.verdict, content.title, content.reason)
    yield from _table(["Metric", "Value"], _comparison_rows(content))
    yield from _checks(content.checks)
    yield from _changes(content)
    yield from _warnings(comparison.warnings)


def fitted(lines: Iterable[str], limit: int = MOST_BYTES) -> str:
    """Join as many whole lines as fit in `limit` bytes."""
    kept: list[str] = []
    room = limit - len(_CUT)
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return "".join(kept) + _CUT if kept else ""
        kept.append(f"{line}\n")
    return "".join(kept)


def _several(results: Sequence[Result]) -> Iterator[str]:
    summaries = [result.summary for result in results]
    verdict, reason = overall(summaries)
    yield from _heading("##", verdict, ", ".join(dict.fromkeys(one.run.suite for one in summaries)), reason)
    rows = (
        [
            _text(title_of(one.run)),
            _standing(one),
            f"{percent(one.rate.value)} ({span(one.rate.these_cases)})" if one.rate else "",
            dollars(one.cost).replace("$", r"\$"),
            duration(one.median_seconds),
        ]
        for one in summaries
    )
    yield from _table(["Run", "Verdict", "Pass rate (95% range)", "Cost", "Median time"], rows)
    # The worst come first, so that they are never the ones cut off.
    gated = [result for result in results if not result.summary.run.was_dropped]
    for result in sorted(gated, key=lambda result: result.summary.verdict != verdict):
        yield from _run(result, "###")


def _standing(summary: Summary) -> str:
    """Return a run's verdict, and its place if it was in a race."""
    if summary.run.was_dropped:
        return "Dropped"
    return _verdict(summary.verdict) + (f", {summary.run.place}" if summary.run.place else "")


def _run(result: Result, level: str) -> Iterator[str]:
    summary, content = result.summary, RunContent(result.summary)
    yield from _heading(level, summary.verdict, content.title, summary.reason)
    missed = [gate for gate in summary.gate_results if gate.verdict != "passed"]
    if len(missed) > 1:
        yield from (f"- Gate {gate.verdict}: {_prose(gate.reason)}" for gate in missed[:_ROWS])
        yield ""
    facts = [*content.rate_facts(), *content.held_out_facts(), *content.usage_facts(), *content.judge_facts()]
    facts += content.classes.facts() if content.classes else ()
    rows = [*map(_fact_row, facts), ["Run", f"{_code(summary.run.id)}, {content.size}"]]
    if content.comparison:
        rows += _comparison_rows(content.comparison)
    yield from _table(["Metric", "Value"], rows)
    yield from _checks(content.checks)
    if content.classes:
        yield from _classes(content.classes)
    rows = [
        [_code(one.field, 80), _code(one.check, 80), f"{one.cases:,}", _figure(one.accuracy)]
        for one in content.fields
    ]
    yield from _short_table(["Field", "Check", "Cases", "Accuracy (95% range)"], rows)
    if content.comparison:
        yield from _changes(content.comparison)
    cases = [_case_row(tally, why(tally)) for tally in content.troubled_cases]
    yield from _short_table(["Case", "State", "Passed", "Commonest reason"], cases)
    quarantined = [_case_row(tally, str(tally.case.quarantine)) for tally in summary.quarantined]
    yield from _table(["Quarantined case", "State", "Passed", "Reason"], quarantined)
    failures = []
    for group in failures_of(result):
        counts = f"{group.trials:,}", f"{len(group.positions):,}"
        failures.append([_code(group.cause, 80), group.status, *counts, _code(group.reasons[0].text)])
    if len(failures) > 1:
        yield from _short_table(["Check or error", "Status", "Trials", "Cases", "For example"], failures)
    yield from _warnings(summary.warnings)


def _heading(level: str, verdict: str, title: str, reason: str) -> list[str]:
    # The label keeps a reason that starts with a suite's own text from starting a list or a heading.
    return [f"{level} {_verdict(verdict)}: {_text(clip(title, 200))}", "", f"**Why:** {_prose(reason)}", ""]


def _fact_row(fact: Fact) -> list[str]:
    return [fact.label, f"**{fact.value}** {_prose(fact.text)}" if fact.value else _prose(fact.text)]


def _case_row(tally: Tally, reason: str) -> list[str]:
    state = "recovered" if tally.has_recovered else tally.state
    return [_code(tally.case.id, 80), state, f"{tally.outcomes.passed}/{tally.outcomes.total}", _code(reason)]


def _comparison_rows(content: ComparisonContent) -> Iterator[list[str]]:
    if content.comparison.pairs:
        yield ["Against", _code(content.comparison.before.label, 80)]
        yield from map(_fact_row, chain(content.rate_facts(), content.metric_facts()))


def _checks(rows: list[CheckRow]) -> Iterator[str]:
    cells = []
    for row in rows:
        name = _code(row.name, 80) + (" ❌ regressed" if row.regressed else "")
        rate = with_change(_text(row.pass_rate), row.rate_change)
        cells.append([name, rate, with_change(row.mean, row.mean_change)])
    return _short_table(["Check", "Pass rate", "Mean"], cells)


def _classes(content: "ClassContent") -> Iterator[str]:
    def cells(name: str, row: "ClassRow") -> list[str]:
        change = [row.recall_change] if content.changes else []
        return [name, f"{row.cases:,}", *map(_figure, row.figures), *change]

    headings = [
        "Class",
        "Cases",
        "Precision",
        "Recall",
        "F1",
        *(["Recall change"] if content.changes else []),
    ]
    rows = [cells(_code(row.name, 80), row) for row in content.rows[:_ROWS]]
    yield from _table(headings, [*rows, cells("Macro average", content.macro)])
    if len(content.rows) > _ROWS:
        yield from (f"And {len(content.rows) - _ROWS:,} more.", "")
    if matrix := content.matrix(_ROWS):
        answers = [*(_code(name, 30) for name in matrix.classes), *(f"({kind})" for kind in matrix.others)]
        rows = [
            [
                _code(name, 30),
                *(f"**{n:,}**" if at == matrix.classes.index(name) else f"{n:,}" for at, n in enumerate(row)),
            ]
            for name, row in matrix.rows.items()
        ]
        yield from _table(["Expected ↓ Answer →", *answers], rows)
    else:
        rows = [
            [_code(one.expected, 80), _code(one.answer, 80), f"{one.trials:,}"] for one in content.mistakes
        ]
        yield from _short_table(["Expected", "Answer", "Trials"], rows)


def _figure(figure: "Figure") -> str:
    return with_change(f"**{_text(figure.value)}**", _text(figure.interval))


def _changes(content: ComparisonContent) -> Iterator[str]:
    notable, fallen = content.notable_changes, content.check_changes
    rows = [[_code(row.id, 80), row.direction, *row.passes, _code(row.reason)] for row in notable]
    yield from _short_table(["Case", "Change", "Before", "After", "A failure in the worse run"], rows)
    rows = [[_code(row.id, 80), _code(row.check, 80), row.direction, *row.passes] for row in fallen]
    yield from _short_table(["Case", "Check", "Change", "Before", "After"], rows)
    rows = [[_code(key, 80), _text(clip(text, 200))] for key, text in content.comparison.not_compared.items()]
    yield from _short_table(["Not compared", "Why"], rows)


def _warnings(warnings: list[str]) -> Iterator[str]:
    for warning in warnings[:_ROWS]:
        yield from (f"> **Warning:** {_prose(warning)}", "")


def _short_table(headings: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield from _table(headings, rows[:_ROWS])
    if len(rows) > _ROWS:
        yield from (f"And {len(rows) - _ROWS:,} more.", "")


def _table(headings: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    if body := list(rows):
        yield from (f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *body))
        yield ""


def _verdict(verdict: str) -> str:
    return f"{_SIGNS.get(verdict, '⚠️')} {verdict.replace('_', ' ').capitalize()}"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(visible(text), quote=False))


def _text(text: str) -> str:
    """Escape untrusted text. A word joiner keeps @name from notifying and #1 from linking."""
    return _NOTIFIES.sub("\\g<0>\u2060", _escaped(text))


def _code(text: str, width: int = 200) -> str:
    """Put untrusted text in a code element, where GitHub finds no mention, issue or link."""
    return f"<code>{_escaped(clip(text, width))}</code>" if text else ""


def _prose(text: str) -> str:
    """Escape a sentence of ours, which may quote a user's text, and show commands in backticks as code."""
    pieces = _COMMAND.split(clip(text, 1000))
    return "".join(_code(piece, 1000) if at % 2 else _text(piece) for at, piece in enumerate(pieces))
