"""A comparison, in the terminal and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.matching import Pair
from nofluke.analysis.percent import p_text, percent, points, sentence
from nofluke.analysis.snapshots import CaseStats
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.core.results import METRICS
from nofluke.reports.checks import (
    check_lines,
    comparison_check_rows,
    comparison_checks_document,
    fallen_checks,
)
from nofluke.reports.text import coloured, cut, dollars, duration, labelled, plain, warning_line
from nofluke.stats.exact import fall_p
from nofluke.stats.means import Shift

_ROWS = 8
UNITS: dict[str, tuple[str, Callable[[float], str]]] = {
    "score": ("Score", "{:.3f}".format),
    "cost": ("Cost", dollars),
    "tokens": ("Tokens", "{:,.0f}".format),
    "seconds": ("Time", duration),
}


def comparison_document(comparison: SnapshotComparison) -> dict[str, Any]:
    value, these, similar = comparison.difference or (None, None, None)
    before, after = comparison.rates if comparison.pairs else (None, None)
    return {
        "verdict": comparison.verdict,
        "reason": sentence(comparison.reason),
        "before": {"run": comparison.before.label, "pass_rate": before},
        "after": {"run": comparison.after.label, "pass_rate": after},
        "p": comparison.decision().p if comparison.pairs else None,
        "cases_compared": len(comparison.pairs),
        "difference": {
            "value": value,
            "these_cases": these and list(these),
            "similar_cases": similar and list(similar),
        },
        "regressed": [new.id for _, new in comparison.regressed if not new.holdout],
        "improved": [new.id for _, new in comparison.improved if not new.holdout],
        "not_compared": list(comparison.not_compared),
        "not_compared_because": comparison.not_compared,
        "checks": comparison_checks_document(comparison),
        "check_changes": fallen_checks(comparison),
        "new_checks": comparison.matching.new_check_names,
        "detectable_drop": comparison.detectable_drop,
        **{figure: _shift_document(comparison.shifts.get(figure)) for figure in METRICS},
        "pairwise": comparison.pairwise
        and {name: getattr(comparison.pairwise, name) for name in ("won", "tied", "lost", "p")},
        "changes": [
            {
                "id": new.id,
                "change": word,
                "before": _counts(old),
                "after": _counts(new, whole=True),
                "example": _example(word, old, new),
            }
            for word, (old, new) in _changes(comparison)
        ],
        "warnings": comparison.warnings,
    }


def _shift_document(shift: Shift | None) -> dict[str, Any] | None:
    if shift is None:
        return None
    change = {"value": shift.after - shift.before, "interval": shift.interval and list(shift.interval)}
    return {"before": shift.before, "after": shift.after, "difference": change, "p": shift.p}


def _counts(case: CaseStats, *, whole: bool = False) -> dict[str, int]:
    outcomes = (whole and case.whole) or case.outcomes
    return {"passed": outcomes.passed, "trials": outcomes.total}


def _example(word: str, old: CaseStats, new: CaseStats) -> dict[str, Any] | None:
    return new.failure if word in ("regressed", "fell") else old.failure


def _changes(comparison: SnapshotComparison) -> list[tuple[str, Pair]]:
    """The cases whose rate moved, clearest first. Only `regressed` and `improved` are beyond luck."""
    proven = {new.id: "regressed" for _, new in comparison.regressed} | {
        new.id: "improved" for _, new in comparison.improved
    }
    ranked = []
    for (old, new), kind, worst_case in zip(
        comparison.pairs, comparison.evidence("kind"), comparison.evidence("harsh"), strict=True
    ):
        fell = kind.whole[0] * kind.before[1] < kind.before[0] * kind.whole[1]
        rose = worst_case.whole[0] * worst_case.before[1] > worst_case.before[0] * worst_case.whole[1]
        if (fell or rose) and not new.holdout:
            word = proven.get(new.id, "fell" if fell else "rose")
            p = fall_p((kind.before, kind.whole) if fell else (worst_case.whole, worst_case.before))
            ranked.append((("regressed", "improved", "fell", "rose").index(word), p, word, (old, new)))
    return [(word, pair) for _, _, word, pair in sorted(ranked, key=lambda entry: entry[:2])]


def comparison_lines(comparison: SnapshotComparison, *, verbose: bool = False) -> Iterator[RenderableType]:
    """The whole of `nofluke compare`."""
    heading = f"{comparison.before.label} -> {comparison.after.label}"
    yield Text.assemble(plain(heading, "bold"), f"  {count(len(comparison.pairs), 'case')} compared")
    sections = (
        comparison_figures(comparison, every_figure=True),
        check_lines(comparison_check_rows(comparison), verbose),
        changed_cases(comparison, verbose),
        map(warning_line, comparison.warnings),
    )
    for section in sections:
        if lines := list(section):
            yield ""
            yield from lines
    yield ""
    said = coloured(comparison.verdict, loud=True)
    rest = comparison.reason.removeprefix(said.plain.lower())
    yield Text.assemble(said, plain(f"{rest}." if rest != comparison.reason else f"  {sentence(rest)}"))


def comparison_figures(comparison: SnapshotComparison, *, every_figure: bool) -> Iterator[Text]:
    if comparison.difference is not None:
        value, these, similar = comparison.difference
        rates = " -> ".join(map(percent, comparison.rates))
        yield labelled(
            "Change",
            Text(points(value, signed=True), "bold"),
            f"  ({rates}, p = {p_text(comparison.decision().p)}{comparison.p_note})",
        )
        spans = [" to ".join(f"{bound * 100:+.1f}" for bound in bounds) for bounds in (these, similar)]
        yield labelled("95% range", f"{spans[0]} on these cases, {spans[1]} on similar ones")
        if every_figure and comparison.detectable_drop is not None:
            yield labelled(
                "", f"This much data catches a drop of {points(comparison.detectable_drop)}, 4 times in 5"
            )
    for figure, shift in comparison.shifts.items():
        name, show = UNITS[figure]
        clear = shift.p <= 0.05 and show(shift.before) != show(shift.after)
        clear &= figure != "seconds" or abs(shift.after - shift.before) >= 0.01  # Less is the machine.
        is_news = (
            any(old.graded or new.graded for old, new in comparison.pairs) if figure == "score" else clear
        )
        if is_news or (every_figure and figure != "score"):
            size = f"{shift.after / shift.before - 1:+.0%}, " if shift.before and figure != "score" else ""
            note = f"{size}p = {p_text(shift.p)}" if clear else "no clear difference"
            yield labelled(
                name,
                f"{show(shift.before)} -> {show(shift.after)}{' a trial' * (figure != 'score')}  ({note})",
            )


def changed_cases(
    comparison: SnapshotComparison, verbose: bool, *, with_quarantined: bool = True
) -> Iterator[Text]:
    telling = {"regressed", "improved", {"worse": "fell", "better": "rose"}.get(comparison.verdict)}
    changes = [change for change in _changes(comparison) if verbose or change[0] in telling]
    shown = changes[: None if verbose else _ROWS]
    width = min(36, max((len(new.id) for _, (_, new) in shown), default=0))
    yield from _fallen_check_lines(comparison, verbose)
    for word, (old, new) in shown:
        was, now = (
            "{passed}/{trials}".format(**counts) for counts in (_counts(old), _counts(new, whole=True))
        )
        example = _example(word, old, new) or {}
        line = (
            cut("")
            .append_text(coloured(word))
            .append_text(plain(f"{'':<{11 - len(word)}}{new.id:<{width}}  {was:>5} -> {now:<5}  "))
        )
        yield line.append_text(
            cut(
                ("before: " if word in ("improved", "rose") and example else "")
                + str(example.get("reason", "")),
                "dim",
            )
        )
        if (
            word == "regressed"
            and example.get("output")
            and example["output"] not in example["reason"]
            and len(shown) <= 4
        ):
            yield cut(f"{'':<11}output: {example['output']}", "dim")
    if len(changes) > len(shown):
        yield plain(f"and {len(changes) - len(shown):,} more; --verbose lists them all", "dim")
    for why, ids in left_out(comparison, with_quarantined=with_quarantined).items():
        more = f" and {len(ids) - 5:,} more" if len(ids) > 5 and not verbose else ""
        yield Text.assemble(
            (f"not compared ({why}): ", "yellow"), plain(", ".join(ids[: None if verbose else 5]) + more)
        )


def _fallen_check_lines(comparison: SnapshotComparison, verbose: bool) -> Iterator[Text]:
    fallen = fallen_checks(comparison)
    shown = fallen[: None if verbose else _ROWS]
    width = min(36, max((len(one["id"]) for one in shown), default=0))
    for one in shown:
        word, (was, now) = (
            one["change"],
            ("{passed}/{trials}".format(**one[side]) for side in ("before", "after")),
        )
        said = f"{'':<{11 - len(word)}}{one['id']:<{width}}  {was:>5} -> {now:<5}  check {one['check']}"
        yield cut("").append_text(coloured(word)).append_text(plain(said))
    if len(fallen) > len(shown):
        yield plain(f"and {len(fallen) - len(shown):,} more; --verbose lists them all", "dim")


def left_out(comparison: SnapshotComparison, *, with_quarantined: bool = True) -> dict[str, list[str]]:
    """Return the ids of the cases that were not compared, in whole or on some check, by reason."""
    by_reason: dict[str, list[str]] = {}
    for case_id, why in comparison.not_compared.items():
        if with_quarantined or case_id not in comparison.matching.quarantined:
            by_reason.setdefault(why, []).append(case_id)
    new_checks = comparison.matching.new_check_names.items()
    return by_reason | {f"only the new or edited check {name}": ids for name, ids in new_checks}


def variants_table(summaries: Sequence[Summary]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in (
        "variant",
        "pass rate",
        "score",
        "cost",
        "median",
        f"against {summaries[0].run.variant}",
        "verdict",
    ):
        table.add_column(plain(heading), no_wrap=True)
    for summary in summaries:
        rate, rival, against = summary.rate, summary.against_first, Text()
        if rival is not None:
            change = f" ({points(rival.difference[0], signed=True)})" if rival.difference else ""
            against = Text.assemble(coloured(rival.verdict), change)
        table.add_row(
            plain(str(summary.run.variant)),
            f"{percent(rate.value)} ({' to '.join(map(percent, rate.these_cases))})" if rate else "",
            "" if summary.score is None else f"{summary.score:.2f}",
            dollars(summary.cost),
            duration(summary.median_seconds),
            against,
            coloured(summary.verdict),
        )
    return table
