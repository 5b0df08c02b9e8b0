"""The one-file report: every page, and as many traces as there is room for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, zip_longest
from typing import TypeVar

from markupsafe import Markup

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.reports.failures import REASONS
from nofluke.reports.pages.cases import CaseView
from nofluke.reports.pages.changes import ComparisonView
from nofluke.reports.pages.rendering import macros, render
from nofluke.reports.pages.runs import Links, RunView
from nofluke.reports.result import Result

MOST_BYTES = 7_000_000  # It still goes by email.
_ROWS_SHARE = 0.35
_FRAME_BYTES = 100_000  # For the styles, the script and the notes.
_CASE_FRAME_BYTES = 400
_EARLY_FAILURES = 20  # Of each case, taken before any case that passed gets a page.
_MISSES = 20  # Things that did not fit, after which the file counts as full.
_IN_FULL = 20_000, 500  # The most characters of a value, and the most steps.
_IN_SHORT = 1000, 60
_LONG_BYTES = 50_000
_SPANS = 12

T = TypeVar("T")
Wish = tuple[CaseView, int | None]  # A case's page, or one trial on it.


@dataclass
class _CasePage:
    case: CaseView
    head: Markup
    trials: dict[int, Markup] = field(default_factory=dict)

    @property
    def left_out(self) -> str:
        """The trials whose traces are not here, as in `2, 5 to 9`."""
        indexes = sorted(self.case.statuses.keys() - self.trials.keys())
        runs = [
            [index for _, index in run] for _, run in groupby(enumerate(indexes), lambda at: at[1] - at[0])
        ]
        spans = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
        return ", ".join(spans[:_SPANS]) + (
            f" and others, {len(indexes):,} in all" if len(spans) > _SPANS else ""
        )


def runs_html(results: Sequence[Result]) -> str:
    views: dict[str, RunView] = {}
    for result in results:
        run = result.summary.run
        views[run.id] = _view(result, len(views), views.get(run.group[0]) if run.group else None)
    runs = list(views.values())
    if len(runs) == 1:
        return _report(runs[0].run.suite, runs, None)
    title = ", ".join(dict.fromkeys(view.run.suite for view in runs))
    return _report(title, runs, macros("runs.html").runs_page(runs))


def comparison_html(comparison: SnapshotComparison, before: Result, after: Result) -> str:
    old = _view(before, 0, None)
    new = _view(after, 1, old)
    page = macros("comparison.html").comparison_page(ComparisonView(comparison, old, new))
    return _report(f"{comparison.after.label} against {comparison.before.label}", [new, old], page)


def _view(result: Result, number: int, rival: RunView | None) -> RunView:
    key = f"r{number}"
    return RunView(result, key, Links(f"#{key}", f"#{key}-c{{case}}", f"#{key}-c{{case}}-t{{trial}}"), rival)


def _report(title: str, views: list[RunView], front: Markup | None) -> str:
    rows = [_rows(view, MOST_BYTES * _ROWS_SHARE / len(views)) for view in views]
    pages = [macros("run.html").run_page(view, listed) for view, listed in zip(views, rows, strict=True)]
    room = MOST_BYTES - _FRAME_BYTES - sum(map(_size, pages)) - _size(front or "")
    cases = _case_pages(views, [len(listed) for listed in rows], room)
    gaps = [gap for view in views if (gap := _gap(view, cases))]
    runs = list(zip(views, pages, strict=True))
    return render("report.html", title=title, front=front, runs=runs, cases=cases, gaps=gaps)


def _rows(view: RunView, room: float) -> list[Markup]:
    rows: list[Markup] = []
    for row in view.rows:
        drawn = macros("run.html").case_row(view, row)
        if (room := room - _size(drawn)) < 0:
            break
        rows.append(drawn)
    return rows


def _case_pages(views: list[RunView], listed: list[int], room: int) -> list[_CasePage]:
    draw, pages, misses = macros("case.html"), dict[str, _CasePage](), 0
    tiers = zip(*map(_wishes, views, listed), strict=True)
    for case, index in chain.from_iterable(map(_in_turn, tiers)):
        if (page := pages.get(case.key)) is None:
            page = _CasePage(case, draw.case_head(case))
        elif index is None or index in page.trials:
            continue
        size = 0 if case.key in pages else _size(page.head) + _CASE_FRAME_BYTES
        drawn = {} if index is None else {index: _trial(case, index, room)}
        size += sum(map(_size, drawn.values()))
        if size <= room:
            room -= size
            pages.setdefault(case.key, page).trials.update(drawn)
        elif (misses := misses + 1) >= _MISSES:
            break
    return list(pages.values())


def _trial(case: CaseView, index: int, room: int) -> Markup:
    """A few long traces must not crowd out all the others."""
    drawn: Markup = macros("case.html").trial(case, index, *_IN_FULL)
    if _size(drawn) > max(_LONG_BYTES, room // 20):
        drawn = macros("case.html").trial(case, index, *_IN_SHORT)
    return drawn


def _wishes(view: RunView, listed: int) -> list[Iterator[Wish]]:
    """What a reader would miss most comes first."""
    cases = [CaseView(view, row.position) for row in view.rows[:listed]]
    troubled = [case for case in cases if case.tally.causes]
    if view.culprit:
        troubled.insert(0, CaseView(view, view.culprit.position))
    examples = (reason for failure in view.failures.values() for reason in failure.reasons[:REASONS])

    def trials(case: CaseView, passed: bool, most: int | None = None) -> Iterator[Wish]:
        indexes = [index for index in case.order if (case.statuses[index] == "passed") == passed]
        return ((case, index) for index in indexes[:most])

    return [
        ((CaseView(view, reason.position), reason.index) for reason in examples),
        (wish for case in troubled for wish in _contrasted(case)),
        _in_turn([trials(case, False, _EARLY_FAILURES) for case in troubled]),
        ((case, next(iter(case.order), None)) for case in cases),
        _in_turn([trials(case, False) for case in troubled]),
        _in_turn([trials(case, True) for case in cases]),
    ]


def _contrasted(case: CaseView) -> Iterator[Wish]:
    """Its worst trial, and the two that its page sets side by side."""
    yield case, case.order[0]
    for shown in case.contrast[:2] if case.contrast else ():
        yield CaseView(shown.view, shown.record.case), shown.record.index


def _in_turn(lines: Sequence[Iterator[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (item for items in zip_longest(*lines) for item in items if item is not None)


def _gap(view: RunView, pages: list[_CasePage]) -> dict[str, object] | None:
    """How many of a run's traces are left out."""
    kept = [page.case.statuses[index] for page in pages if page.case.view is view for index in page.trials]
    stored = [status for position in view.positions.values() for status in view.statuses(position).values()]
    if len(kept) == len(stored):
        return None
    passed = stored.count("passed") - kept.count("passed")
    return {"view": view, "kept": len(kept), "stored": len(stored), "passed": passed}


def _size(text: str) -> int:
    return len(text.encode())
