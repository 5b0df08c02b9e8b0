"""GitHub's Markdown, short enough for a comment on a pull request."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.percent import percent, points, sentence
from nofluke.analysis.summary import Summary, has_recovered, state_of
from nofluke.core.data import clip, count
from nofluke.reports.checks import CheckRow, comparison_check_rows, run_check_rows
from nofluke.reports.comparisons import comparison_document
from nofluke.reports.failures import failures_of, worst_first
from nofluke.reports.headlines import judge_facts, overall, shift_facts, title_of
from nofluke.reports.result import Result
from nofluke.reports.terminal import usage_of, why
from nofluke.reports.text import dollars, duration, visible

MOST_BYTES = 60_000  # A comment holds 65,536 characters.
_ROWS = 10
_CUT = "\n_Cut short to fit. The HTML report has the rest._\n"
_SIGNS = {"passed": "✅", "better": "✅", "no_clear_difference": "✅", "failed": "❌", "worse": "❌"}
# An underscore inside a word means nothing. The last three would make a link or an emoji of bare text.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_NOTIFIES = re.compile(r"@(?=\w)|#(?=\d)")
_COMMAND = re.compile(r"`([\w .=/-]+)`")


def runs_markdown(results: Sequence[Result]) -> Iterator[str]:
    """Each line."""
    return _run(results[0], "##") if len(results) == 1 else _several(results)


def comparison_markdown(comparison: SnapshotComparison) -> Iterator[str]:
    title = f"{comparison.after.label} against {comparison.before.label}"
    yield from _heading("##", comparison.verdict, title, sentence(comparison.reason))
    yield from _table(["Metric", "Value"], _change_figures(comparison))
    yield from _checks(comparison_check_rows(comparison))
    yield from _changes(comparison)
    yield from _warnings(comparison.warnings)


def fitted(lines: Iterable[str], limit: int = MOST_BYTES) -> str:
    """As many whole lines as fit in `limit` bytes."""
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
            _verdict(one.verdict),
            f"{percent(one.rate.value)} ({_range(one.rate.these_cases)})" if one.rate else "",
            dollars(one.cost).replace("$", r"\$"),
            duration(one.median_seconds),
        ]
        for one in summaries
    )
    yield from _table(["Run", "Verdict", "Pass rate (95% range)", "Cost", "Median time"], rows)
    # The worst come first, so that they are never the ones cut off.
    for result in sorted(results, key=lambda result: result.summary.verdict != verdict):
        yield from _run(result, "###")


def _run(result: Result, level: str) -> Iterator[str]:
    summary = result.summary
    compared = summary.against_first or summary.against_baseline
    yield from _heading(level, summary.verdict, title_of(summary.run), summary.reason)
    if (
        len(
            missed := [gate_result for gate_result in summary.gate_results if gate_result.verdict != "passed"]
        )
        > 1
    ):
        yield from (
            f"- Gate {gate_result.verdict}: {_prose(gate_result.reason)}" for gate_result in missed[:_ROWS]
        )
        yield ""
    yield from _table(
        ["Metric", "Value"], [*_figures(summary), *(_change_figures(compared) if compared else ())]
    )
    yield from _checks(run_check_rows(summary))
    yield from _changes(compared) if compared else ()
    tallies = (summary.tallies[position] for position in worst_first(summary))
    cases = [
        [
            _code(tally.case.id, 80),
            state,
            f"{tally.outcomes.passed}/{tally.outcomes.total}",
            _code(why(tally)),
        ]
        for tally in tallies
        if (state := state_of(tally)) not in ("passed", "unfinished") and not tally.case.quarantine
    ]
    yield from _short_table(["Case", "State", "Passed", "Commonest reason"], cases)
    quarantined = (
        [
            _code(tally.case.id, 80),
            "recovered" if has_recovered(tally) else state_of(tally),
            f"{tally.outcomes.passed}/{tally.outcomes.total}",
            _code(str(tally.case.quarantine)),
        ]
        for tally in summary.quarantined
    )
    yield from _table(["Quarantined case", "State", "Passed", "Reason"], quarantined)
    failures = [
        [
            _code(one.cause, 80),
            one.status,
            f"{one.trials:,}",
            f"{len(one.positions):,}",
            _code(one.reasons[0].text),
        ]
        for one in failures_of(result)
    ]
    if len(failures) > 1:
        yield from _short_table(["Check or error", "Status", "Trials", "Cases", "For example"], failures)
    yield from _warnings(summary.warnings)


def _heading(level: str, verdict: str, title: str, reason: str) -> list[str]:
    # The label keeps a reason that starts with a suite's own text from starting a list or a heading.
    return [f"{level} {_verdict(verdict)}: {_text(clip(title, 200))}", "", f"**Why:** {_prose(reason)}", ""]


def _figures(summary: Summary) -> Iterator[list[str]]:
    if rate := summary.rate:
        value = percent(rate.value, [summary.gate.pass_rate or 1])
        spans = f"{_range(rate.these_cases)} on these cases, {_range(rate.similar_cases)} on similar ones"
        yield ["Pass rate", f"**{value}** (95% range: {spans})"]
    counts = ", ".join(
        f"{n:,} {status}"
        for status in ("passed", "failed", "error", "ungraded")
        if (n := getattr(summary.outcomes, status))
    )
    yield ["Trials", f"{counts or 'none'}, in {count(len(summary.tallies), 'case')}"]
    if (k := len(summary.pass_at_k)) > 1:
        yield [f"pass@{k}, pass^{k}", f"{percent(summary.pass_at_k[-1])}, {percent(summary.pass_all_k[-1])}"]
    if held := summary.held_out:
        yield ["Held out", f"{percent(held.rate.value)} on {count(held.cases, 'case')}"]
    if usage := usage_of(summary):
        yield ["Agent", _text(usage)]
    yield from ([label, _text(said)] for label, said in judge_facts(summary))
    yield ["Run", _code(summary.run.id)]


def _change_figures(comparison: SnapshotComparison) -> Iterator[list[str]]:
    if comparison.difference is None:
        return
    value, these, _ = comparison.difference
    rates, span = " → ".join(map(percent, comparison.rates)), " to ".join(f"{b * 100:+.1f}" for b in these)
    p = f"p = {comparison.decision().p:.2g}{comparison.p_note}"
    said = f"**{points(value, signed=True)}** ({rates}; 95% range: {span}; {p})"
    yield [f"Against {_code(comparison.before.label, 80)}", said]
    yield from ([label, _text(said)] for label, said in shift_facts(comparison, every_figure=False))


def _checks(rows: list[CheckRow]) -> Iterator[str]:
    def with_change(figure: str, change: str) -> str:
        return f"{figure} ({change})" if change else figure

    cells = [
        [
            _code(row.name, 80) + " ❌ regressed" * row.regressed,
            with_change(_text(row.pass_rate), row.rate_change),
            with_change(row.mean, row.mean_change),
        ]
        for row in rows
    ]
    yield from _short_table(["Check", "Pass rate", "Mean"], cells)


def _changes(comparison: SnapshotComparison) -> Iterator[str]:
    telling = {"regressed", "improved", {"worse": "fell", "better": "rose"}.get(comparison.verdict)}
    document = comparison_document(comparison)
    rows = [
        [
            _code(change["id"], 80),
            change["change"],
            *("{passed}/{trials}".format(**change[side]) for side in ("before", "after")),
            _code(str((change["example"] or {}).get("reason", ""))),
        ]
        for change in document["changes"]
        if change["change"] in telling
    ]
    yield from _short_table(["Case", "Change", "Before", "After", "A failure in the worse run"], rows)
    fallen = [
        [
            *(_code(change[key], 80) for key in ("id", "check")),
            change["change"],
            *("{passed}/{trials}".format(**change[side]) for side in ("before", "after")),
        ]
        for change in document["check_changes"]
    ]
    yield from _short_table(["Case", "Check", "Change", "Before", "After"], fallen)
    left_out = [
        [_code(case, 80), _text(clip(because, 200))] for case, because in comparison.not_compared.items()
    ]
    yield from _short_table(["Not compared", "Why"], left_out)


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


def _range(bounds: tuple[float, float]) -> str:
    return " to ".join(map(percent, bounds))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(visible(text), quote=False))


def _text(text: str) -> str:
    """Anyone's text, as text. A word joiner keeps @name from notifying and #1 from linking."""
    return _NOTIFIES.sub("\\g<0>\u2060", _escaped(text))


def _code(text: str, width: int = 200) -> str:
    """GitHub finds no mention, issue or link inside a code element."""
    return f"<code>{_escaped(clip(text, width))}</code>" if text else ""


def _prose(text: str) -> str:
    """One of our sentences. It may quote a user's text, and a command in backticks."""
    pieces = _COMMAND.split(clip(text, 1000))
    return "".join(_code(piece, 1000) if at % 2 else _text(piece) for at, piece in enumerate(pieces))
