"""The viewer's read-only pages: a suite's history, a run, its variants, a case and a comparison."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from aiohttp import web

from nofluke.core.results import RunRecord
from nofluke.reports.pages.cases import CaseView
from nofluke.reports.pages.changes import ComparisonView
from nofluke.reports.pages.media import Gallery
from nofluke.store.locks import is_live
from nofluke.viewer.library import LIBRARY, RUNS_A_PAGE, run_in
from nofluke.viewer.rendering import page
from nofluke.viewer.trends import trend_plots
from nofluke.workflows import results

_CASES_A_PAGE = 50
_TRIALS_A_PAGE = 50
_CHOICES = 1000  # Runs in the menus of the comparison form.

T = TypeVar("T")
routes = web.RouteTableDef()


class _Paged(NamedTuple, Generic[T]):
    """One page of a long list, with the addresses of the pages before and after it."""

    items: Sequence[T]
    start: int
    total: int
    previous: str | None
    next: str | None


@routes.get("/")
async def _history(request: web.Request) -> web.Response:
    library = request.app[LIBRARY]
    runs = library.store.runs()
    if not runs:
        return page("problem.html", title="There are no runs yet", fix="Start one with `nofluke run`.")
    suite = run_in(request, request.query.get("suite_of", runs[0].id)).suite
    listed = _paged(request, [run for run in runs if run.suite == suite], RUNS_A_PAGE)
    history = library.history(suite)
    known = {summary.run.id: (summary, move) for summary, move in history}
    return page(
        "history.html",
        title=suite,
        suites={run.suite: run.id for run in runs},
        runs=_choices(runs, listed.items),
        listed=listed,
        rows=[known.get(run.id) or (library.view(run).summary, None) for run in listed.items],
        live={run.id for run in listed.items if is_live(library.store, run)},
        plots=trend_plots(history),
    )


@routes.get("/runs/{run}")
async def _one_run(request: web.Request) -> web.Response:
    view = request.app[LIBRARY].view(run_in(request))
    search, only = request.query.get("q", ""), set(request.query.getall("only", [])) - {""}
    words = search.lower().split()
    rows = view.rows
    if words or only:
        rows = [row for row in rows if only.issubset(row.facets) and all(word in row.text for word in words)]
    listed = _paged(request, rows, _CASES_A_PAGE)
    live = is_live(view.result.store, view.run)
    return page(
        "one_run.html", title=view.run.suite, view=view, live=live, listed=listed, words=search, only=only
    )


@routes.get("/runs/{run}/variants")
async def _variants(request: web.Request) -> web.Response:
    run = run_in(request)
    views = [request.app[LIBRARY].view(run_in(request, run_id)) for run_id in run.group or [run.id]]
    return page("variants.html", title=run.suite, views=views)


@routes.get(r"/runs/{run}/cases/{position:\d{1,9}}")
async def _case(request: web.Request) -> web.Response:
    against = run_in(request, request.query["against"]) if "against" in request.query else None
    view = request.app[LIBRARY].view(run_in(request), against)
    position = int(request.match_info["position"])
    if position >= len(view.summary.tallies) or view.summary.tallies[position].case.holdout:
        raise web.HTTPNotFound
    case, index = CaseView(view, position), _number_in(request, "trial")
    holding = case.order.index(index) if index is not None and index in case.statuses else None
    listed = _paged(request, case.order, _TRIALS_A_PAGE, holding)
    gallery = Gallery()
    gallery.add_files_of(case.case, view.result.store)
    return page("one_case.html", gallery=gallery, title=case.case.id, case=case, listed=listed)


@routes.get("/compare")
async def _compare(request: web.Request) -> web.Response:
    library = request.app[LIBRARY]
    before, after = (run_in(request, request.query.get(side, "")) for side in ("before", "after"))
    comparison = results.compare(before.id, after.id, (library.path, library.path))
    compared = ComparisonView(comparison, library.view(before, after), library.view(after, before))
    title = f"{comparison.after.label} against {comparison.before.label}"
    return page(
        "compare.html", title=title, compared=compared, runs=_choices(library.store.runs(), [before, after])
    )


def _choices(runs: list[RunRecord], shown: Sequence[RunRecord]) -> list[RunRecord]:
    """Return the runs to offer for comparison: the newest, and those on the page."""
    return list({run.id: run for run in (*runs[:_CHOICES], *shown)}.values())


def _paged(request: web.Request, items: Sequence[T], size: int, holding: int | None = None) -> _Paged[T]:
    """Return the page that the query names, or else the one that has the item at index `holding`."""
    last = max(1, -(-len(items) // size))
    asked = _number_in(request, "page") or (holding or 0) // size + 1
    number = min(asked, last)

    def link(to: int) -> str | None:
        url = request.rel_url.without_query_params("trial", "token").update_query(page=to)
        return str(url) if 1 <= to <= last else None

    start = (number - 1) * size
    return _Paged(items[start : start + size], start, len(items), link(number - 1), link(number + 1))


def _number_in(request: web.Request, name: str) -> int | None:
    text = request.query.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None
