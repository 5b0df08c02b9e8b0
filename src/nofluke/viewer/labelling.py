"""The pages on which a person labels trials, one question at a time. None shows a judge's verdict."""

from aiohttp import web

from nofluke.core.data import digest
from nofluke.core.results import RunRecord
from nofluke.features.calibrate.labelling import LabelKey, Labelling, questions
from nofluke.reports.pages.media import Gallery
from nofluke.reports.pages.steps import steps_of
from nofluke.store.store import Store
from nofluke.viewer.library import LIBRARY, run_in
from nofluke.viewer.rendering import page

# A round is one pass through a run's questions. Each run's latest is kept in order, so that Back works.
# A question is found by its mark, a hash of its key, since a held-out case's id must not show in an address.
ROUNDS = web.AppKey("rounds", dict[str, dict[str, LabelKey]])
_ANSWERS = {"yes": True, "no": False}

routes = web.RouteTableDef()


@routes.get("/runs/{run}/label")
async def _begin(request: web.Request) -> web.Response:
    run = run_in(request)
    request.app[ROUNDS].pop(run.id, None)
    return _go_to(run, next(iter(_round(request, run)), "done"))


@routes.get("/runs/{run}/label/done")
async def _done(request: web.Request) -> web.Response:
    return page("labelled.html", title="Labels", view=request.app[LIBRARY].view(run_in(request)))


@routes.get("/runs/{run}/label/{question}")
async def _ask(request: web.Request) -> web.Response:
    run = run_in(request)
    key, marks, at = _place(request, run)
    labelling, gallery = Labelling(request.app[LIBRARY].store, run), Gallery()
    question, case = labelling.question(key), labelling.find(key)[0]
    gallery.add_files_of(case, labelling.store)
    steps = [step for step in steps_of(question.trace) if step.kind != "output"]
    shown = {"question": question, "case": case, "store": labelling.store, "steps": steps}
    return page("question.html", 200, gallery=gallery, title="Labels", run=run, marks=marks, at=at, **shown)


@routes.post("/runs/{run}/label/{question}")
async def _answer(request: web.Request) -> web.Response:
    run = run_in(request)
    key, marks, at = _place(request, run)
    answer = _ANSWERS.get(str((await request.post()).get("answer")))
    if answer is None:
        raise web.HTTPBadRequest(text="The answer must be yes or no.")
    with Store(request.app[LIBRARY].path) as store:  # The library notices only another connection's writes.
        Labelling(store, run).save({key: answer})
    return _go_to(run, [*marks, "done"][at + 1])


def _round(request: web.Request, run: RunRecord) -> dict[str, LabelKey]:
    rounds = request.app[ROUNDS]
    if run.id not in rounds:
        rounds[run.id] = {digest(key): key for key in questions(request.app[LIBRARY].store, run)}
    return rounds[run.id]


def _place(request: web.Request, run: RunRecord) -> tuple[LabelKey, list[str], int]:
    """Return the key of the question in the address, the round's marks, and its position among them."""
    keys, mark = _round(request, run), request.match_info["question"]
    if mark not in keys:
        raise web.HTTPNotFound
    marks = list(keys)
    return keys[mark], marks, marks.index(mark)


def _go_to(run: RunRecord, mark: str) -> web.Response:
    return web.Response(status=303, headers={"Location": f"/runs/{run.id}/label/{mark}"})
