"""The viewer's read-only pages: a history, a run, its variants and outputs, a case and a comparison."""

from collections.abc import Sequence

from aiohttp import web

from nofluke.core.results import RunRecord
from nofluke.features.calibrate.labelling import Labelling, has_old_side
from nofluke.files.text import shown
from nofluke.reports.history import suite_of, suite_titles
from nofluke.reports.pages.cases import CaseView
from nofluke.reports.pages.changes import ComparisonView
from nofluke.reports.pages.grid import GridView
from nofluke.reports.pages.media import Gallery
from nofluke.reports.pages.runs import RunView
from nofluke.store.locks import is_live
from nofluke.viewer.labelling import Answered, answered
from nofluke.viewer.library import LIBRARY, RUNS_A_PAGE, group_in, run_in
from nofluke.viewer.paging import number_in, paged
from nofluke.viewer.rendering import page
from nofluke.viewer.trends import trend_plots
from nofluke.workflows import results
from nofluke.workflows.history import resume_command

_CASES_A_PAGE = 50
_TRIALS_A_PAGE = 50
_CHOICES = 1000  # Runs in the menus of the comparison form.

routes = web.RouteTableDef()


@routes.get("/")
async def _history(request: web.Request) -> web.Response:
    library = request.app[LIBRARY]
    runs = library.store.runs()
    if not runs:
        fix = f"Start one with `nofluke run`. It will show here, once it is in {shown(library.path)}."
        return page("problem.html", title="There are no runs yet", fix=fix, is_live=True)
    named = run_in(request, request.query.get("suite_of", runs[0].id))
    own, titles = [run for run in runs if suite_of(run) == suite_of(named)], suite_titles(runs)
    listed, newest = paged(request, own, RUNS_A_PAGE), own[:RUNS_A_PAGE][::-1]
    # Finding changepoints reads every case, so large runs are first listed without them.
    is_partial = "page" not in request.query and any(run.overview for run in newest)
    history = [library.entry(run) for run in newest] if is_partial else library.history(newest)
    known = {entry.run.id: entry for entry in history}
    return page(
        "history.html",
        title=titles[suite_of(named)],
        suites={titles[suite_of(run)]: run.id for run in runs},
        runs=_choices(runs, listed.items),
        listed=listed,
        entries=[known.get(run.id) or library.entry(run) for run in listed.items],
        plots=trend_plots(history),
        whole=str(request.rel_url.without_query_params("token").update_query(page=1)) if is_partial else None,
    )


@routes.get("/runs/{run}")
async def _one_run(request: web.Request) -> web.Response:
    library, run = request.app[LIBRARY], run_in(request)
    if library.is_slow_to_read(run) and request.query.keys() <= {"token"}:
        return page("overview.html", title=run.suite, entry=library.entry(run))
    view = library.view(run)
    search, only = _filters_in(request)
    return page(
        "one_run.html",
        title=run.suite,
        view=view,
        live=is_live(library.store, run),
        resume=resume_command(library.store, run),
        listed=paged(request, _positions_matching(view, search, only), _CASES_A_PAGE),
        words=search,
        only=only,
    )


def _filters_in(request: web.Request) -> tuple[str, set[str]]:
    return request.query.get("q", ""), set(request.query.getall("only", [])) - {""}


def _positions_matching(view: RunView, search: str, only: set[str]) -> list[int]:
    """Return the cases that have every word and facet, worst first, but an exact id before all."""
    words = search.lower().split()
    if not words and not only:
        return list(view.content.cases)
    rows = [row for row in view.rows if only.issubset(row.facets) and all(word in row.text for word in words)]
    rows.sort(key=lambda row: row.tally.case.id.lower().split() != words)
    return [row.position for row in rows]


@routes.get("/runs/{run}/outputs")
async def _outputs(request: web.Request) -> web.Response:
    library, run, against = request.app[LIBRARY], run_in(request), request.query.get("against")
    if against:
        before = run_in(request, against)
        views = [library.view(before, run), library.view(run, before)]
        back = f"/compare?before={before.id}&after={run.id}"
    else:
        views = [library.view(one) for one in group_in(request)]
        back = f"/runs/{run.id}" + ("/variants" if run.group and not has_old_side(run) else "")
    grid, (search, only) = GridView(views), _filters_in(request)
    listed = paged(request, grid.search(search, only), _CASES_A_PAGE)
    filters = {"words": search, "only": only, "against": against}
    return page("outputs.html", title=run.suite, grid=grid, listed=listed, filters=filters, back=back)


@routes.get("/runs/{run}/variants")
async def _variants(request: web.Request) -> web.Response:
    library, runs = request.app[LIBRARY], group_in(request)
    unfinished = [run for run in runs if not run.is_over]
    return page(
        "variants.html",
        title=runs[0].suite,
        views=[library.view(run) for run in runs],
        unfinished=unfinished,
        live=any(is_live(library.store, run) for run in unfinished),
        resume=resume_command(library.store, unfinished[0]) if unfinished else None,
    )


@routes.get(r"/runs/{run}/cases/{position:\d{1,9}}")
async def _case(request: web.Request) -> web.Response:
    against = run_in(request, request.query["against"]) if "against" in request.query else None
    view = request.app[LIBRARY].view(run_in(request), against)
    position = int(request.match_info["position"])
    if position >= len(view.summary.tallies) or view.summary.tallies[position].case.holdout:
        raise web.HTTPNotFound
    case, index = CaseView(view, position), number_in(request, "trial")
    holding = case.order.index(index) if index is not None and index in case.statuses else None
    listed = paged(request, case.order, _TRIALS_A_PAGE, holding)
    gallery = Gallery()
    gallery.add_files_of(case.case, view.result.store)
    labels = _labels_of(case, listed.items) if case.case.questions else {}
    return page("one_case.html", gallery=gallery, title=case.case.id, case=case, listed=listed, labels=labels)


def _labels_of(case: CaseView, indexes: Sequence[int]) -> dict[int, list[Answered]]:
    """Return the questions of each of these trials."""
    labelling = Labelling(case.view.result.store, case.view.run)
    return {
        index: [answered(labelling, asked, "trial") for asked in labelling.asked_in(case.case.id, index)]
        for index in indexes
    }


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
