"""Build the one-file HTML report: every run's page, and as many traces as there is room for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice, zip_longest
from typing import TypeVar

from markupsafe import Markup

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.reports.failures import REASONS
from nofluke.reports.pages import media
from nofluke.reports.pages.cases import CaseView
from nofluke.reports.pages.changes import MOST_CHANGES, ComparisonView
from nofluke.reports.pages.grid import GridView
from nofluke.reports.pages.rendering import environment, macros
from nofluke.reports.pages.runs import Links, RunView
from nofluke.reports.result import Result

MOST_BYTES = 7_000_000  # Small enough to send by email.
_ROWS_SHARE = 0.35  # The most of the file that the lists of cases may take.
_GRID_SHARE = 0.1
_FRAME_BYTES = 100_000  # For the styles, the script and the notes.
_CASE_FRAME_BYTES = 400
_EARLY_FAILURES = 20  # Of each case, taken before any case that passed gets a page.
_MISSES = 20  # Things that did not fit, after which the file counts as full.
_IN_FULL = 20_000, 500  # The most characters of a value, and the most steps.
_IN_SHORT = 1000, 60
_LONG_BYTES = 50_000  # A longer trace may be shortened to _IN_SHORT.
_SPANS = 12  # Ranges of left-out trials that a page lists.

T = TypeVar("T")
Item = tuple[CaseView, int | None]  # A case's page, or one trial on it.


@dataclass
class _CasePage:
    case: CaseView
    head: Markup
    trials: dict[int, Markup] = field(default_factory=dict)

    @property
    def left_out(self) -> str:
        """List the trials whose traces are not here, as in `2, 5 to 9`."""
        indexes = sorted(self.case.statuses.keys() - self.trials.keys())
        consecutive = groupby(enumerate(indexes), lambda item: item[1] - item[0])
        runs = [[index for _, index in run] for _, run in consecutive]
        spans = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
        more = f" and others, {len(indexes):,} in all" if len(spans) > _SPANS else ""
        return ", ".join(spans[:_SPANS]) + more


def runs_html(results: Sequence[Result]) -> str:
    views: dict[str, RunView] = {}
    grids: dict[str, list[RunView]] = {}  # By key. Variants that ran together share one.
    for result in results:
        run = result.summary.run
        reference = views.get(run.group[0]) if run.group else None
        grid = f"{reference.key}-outputs" if reference else f"r{len(views)}-outputs"
        views[run.id] = _view(result, len(views), reference, grid)
        grids.setdefault(grid, []).append(views[run.id])
    runs = list(views.values())
    title = ", ".join(dict.fromkeys(view.run.suite for view in runs))
    front = macros("runs.html").runs_page(runs) if len(runs) > 1 else None
    return _report(title, runs, grids, front)


def comparison_html(comparison: SnapshotComparison, before: Result, after: Result) -> str:
    old = _view(before, 0, None, "outputs")
    new = _view(after, 1, old, "outputs")
    view = ComparisonView(comparison, old, new)
    front = macros("comparison.html").comparison_page(view)
    return _report(view.content.title, [new, old], {"outputs": [old, new]}, front, view.culprit)


def _view(result: Result, number: int, reference: RunView | None, grid: str) -> RunView:
    key = f"r{number}"
    links = Links(f"#{key}", f"#{key}-c{{case}}", f"#{key}-c{{case}}-t{{trial}}", f"#{grid}")
    return RunView(result, key, links, reference)


def _report(
    title: str,
    views: list[RunView],
    columns: dict[str, list[RunView]],
    front: Markup | None,
    culprit: int | None = None,
) -> str:
    """`columns` has the runs of each grid of outputs, by its key.

    `culprit` is the case of the first run that `front` leads to.
    """
    gallery = media.Gallery(media.MOST_BYTES)
    rows = [_rows(view, MOST_BYTES * _ROWS_SHARE / len(views)) for view in views]
    run_page = partial(macros("run.html").run_page, most_changes=MOST_CHANGES // len(views) + 1)
    pages = [gallery.taken_out(run_page(view, listed)) for view, listed in zip(views, rows, strict=True)]
    front = front and gallery.taken_out(front)
    share = MOST_BYTES * _GRID_SHARE / len(columns)
    grids = {key: _grid(GridView(runs), share, gallery) for key, runs in columns.items()}
    room = MOST_BYTES - _FRAME_BYTES - sum(map(_size, [*pages, *grids.values(), front or ""]))
    cases = _case_pages(views, [len(listed) for listed in rows], room, gallery, culprit)
    gaps = [gap for view in views if (gap := _omissions(view, cases))]
    runs = list(zip(views, pages, strict=True))
    template = environment().get_template("report.html")
    page = template.render(title=title, front=front, runs=runs, grids=grids, cases=cases, gaps=gaps)
    return gallery.put_in(page)


def _grid(grid: GridView, room: float, gallery: media.Gallery) -> Markup:
    draw, rows = macros("grid.html"), []
    for row in grid.rows:
        drawn = gallery.taken_out(draw.grid_row(grid, row))
        if (room := room - _size(drawn)) < 0:
            break
        rows.append(drawn)
    return Markup(draw.grid_page(grid, rows))


def _rows(view: RunView, room: float) -> list[Markup]:
    rows: list[Markup] = []
    for position in view.content.cases:
        drawn = macros("run.html").case_row(view, view.row(position))
        if (room := room - _size(drawn)) < 0:
            break
        rows.append(drawn)
    return rows


def _case_pages(
    views: list[RunView], listed: list[int], room: int, gallery: media.Gallery, culprit: int | None
) -> list[_CasePage]:
    """Render pages and traces, the most useful first, until `room` bytes are spent."""
    draw, pages, misses = macros("case.html"), dict[str, _CasePage](), 0
    entrances = [[culprit if view is views[0] else None, view.culprit] for view in views]
    tiers = zip(*map(_priorities, views, listed, entrances), strict=True)
    for case, index in chain.from_iterable(map(_interleaved, tiers)):
        if (page := pages.get(case.key)) is None:
            gallery.add_files_of(case.case, case.view.result.store)
            page = _CasePage(case, _fitted(partial(draw.case_head, case), room, gallery))
        elif index is None or index in page.trials:
            continue
        size = 0 if case.key in pages else _size(page.head) + _CASE_FRAME_BYTES
        drawn = {} if index is None else {index: _fitted(partial(draw.trial, case, index), room, gallery)}
        size += sum(map(_size, drawn.values()))
        if size <= room:
            room -= size
            pages.setdefault(case.key, page).trials.update(drawn)
        elif (misses := misses + 1) >= _MISSES:
            break
    return list(pages.values())


def _fitted(draw: Callable[[int, int], Markup], room: int, gallery: media.Gallery) -> Markup:
    """Render a trial or the head of a case. A long one is shortened, so that it does not crowd out others."""
    drawn = gallery.taken_out(draw(*_IN_FULL))
    if _size(drawn) > max(_LONG_BYTES, room // 20):
        drawn = gallery.taken_out(draw(*_IN_SHORT))
    return drawn


def _priorities(view: RunView, listed: int, entrances: Iterable[int | None]) -> list[Iterator[Item]]:
    """Return a run's pages and traces in tiers, with those that a reader would miss most first.

    `entrances` are the positions of the cases that "See what went wrong" opens.
    """
    cases = [CaseView(view, position) for position in islice(view.content.cases, listed)]
    troubled = [case for case in cases if case.tally.causes or case.case.id in view.leads]
    blamed = [CaseView(view, position) for position in entrances if position is not None]
    examples = (reason for failure in view.failures.values() for reason in failure.reasons[:REASONS])

    def trials(case: CaseView, passed: bool, most: int | None = None) -> Iterator[Item]:
        indexes = [index for index in case.order if (case.statuses[index] == "passed") == passed]
        return ((case, index) for index in indexes[:most])

    return [
        (wish for case in blamed if case.statuses for wish in _contrasted(case)),
        ((CaseView(view, reason.position), reason.index) for reason in examples),
        (wish for case in troubled if case.statuses for wish in _contrasted(case)),
        _interleaved([trials(case, False, _EARLY_FAILURES) for case in troubled]),
        ((case, next(iter(case.order), None)) for case in cases),
        _interleaved([trials(case, False) for case in troubled]),
        _interleaved([trials(case, True) for case in cases]),
    ]


def _contrasted(case: CaseView) -> Iterator[Item]:
    """Yield a case's worst trial, and the two that its page shows next to each other."""
    yield case, case.order[0]
    for contrast in case.contrasts:
        for trial in (contrast.worse, contrast.better):
            if trial.view:
                yield CaseView(trial.view, trial.record.case), trial.record.index


def _interleaved(lines: Sequence[Iterator[T]]) -> Iterator[T]:
    """Yield the first of each, then the second of each, and so on."""
    return (item for items in zip_longest(*lines) for item in items if item is not None)


def _omissions(view: RunView, pages: list[_CasePage]) -> dict[str, object] | None:
    """Count a run's traces that are kept and left out. Return None if all are kept."""
    kept = [page.case.statuses[index] for page in pages if page.case.view is view for index in page.trials]
    stored = [status for position in view.positions.values() for status in view.statuses[position].values()]
    if len(kept) == len(stored):
        return None
    passed = stored.count("passed") - kept.count("passed")
    return {"view": view, "kept": len(kept), "stored": len(stored), "passed": passed}


def _size(text: str) -> int:
    return len(text.encode())
