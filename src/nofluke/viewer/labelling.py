"""The pages on which a person labels trials, one question at a time. None shows a judge's verdict.

A question's address names it by a mark, from which the store alone can find it. So an answer is saved
whichever tab it comes from, and however long ago its page was opened.
"""

from typing import NamedTuple

from aiohttp import web

from nofluke.core.data import digest
from nofluke.core.results import RunRecord
from nofluke.features.calibrate.conversations import Conversation
from nofluke.features.calibrate.labelling import Asked, LabelKey, Labelling, has_old_side, round_of
from nofluke.reports.pages.media import Gallery
from nofluke.reports.pages.steps import TraceStep, steps_of
from nofluke.store.store import Store
from nofluke.viewer.library import LIBRARY, group_in, run_in
from nofluke.viewer.paging import paged
from nofluke.viewer.rendering import page

# A round is one pass through the questions of a run, or of its variants. The addresses of the latest round's
# questions are kept in order, under the address that began it, so that Back works.
ROUNDS = web.AppKey("rounds", dict[str, list[str]])
_ANSWERS = {"yes": True, "no": False}
_LABELS_A_PAGE = 50

routes = web.RouteTableDef()


class _Place(NamedTuple):
    """Where a question's page leads."""

    next: str
    stop: str
    previous: str | None = None
    number: int | None = None  # In its round, if it is in one.
    total: int | None = None


class Answered(NamedTuple):
    """A question in a list, with its label so far and the address at which to change it."""

    labelling: Labelling
    asked: Asked
    answer: bool | None
    address: str

    @property
    def conversation(self) -> list[TraceStep]:
        """Return the messages that led to the output, unless its trace shows them."""
        conversation = self.labelling.conversation(self.asked)
        return [] if conversation.is_in_trace else _steps_in(conversation)


def answered(labelling: Labelling, asked: Asked, origin: str) -> Answered:
    address = _address_of(labelling.run, asked.key, origin)
    return Answered(labelling, asked, labelling.answer_to(asked), address)


def _steps_in(conversation: Conversation) -> list[TraceStep]:
    return [TraceStep("message", message["role"], message["content"]) for message in conversation.messages]


def _address_of(run: RunRecord, key: LabelKey, origin: str = "") -> str:
    """Return a question's address. `origin` is the page that it came from: variants, labels or trial."""
    return f"/runs/{run.id}/label/{_mark(key[0], key[2])}-{key[1]}" + (f"?from={origin}" if origin else "")


def _mark(case_id: str, check: str) -> str:
    return digest([case_id, check])  # A held-out case's id must not show in an address.


@routes.get("/runs/{run}/label")
async def _begin(request: web.Request) -> web.Response:
    runs, origin = _runs_in_round(request), "variants" if _has_variants(request) else ""
    with Store(request.app[LIBRARY].path) as store:  # The library notices only another connection's writes.
        items = round_of([Labelling(store, run) for run in runs])
    addresses = [_address_of(labelling.run, key, origin) for labelling, key in items]
    request.app[ROUNDS][_round_address(request)] = addresses
    return _go_to(next(iter(addresses), _round_address(request, "/done")))


@routes.get("/runs/{run}/label/done")
async def _done(request: web.Request) -> web.Response:
    library, runs = request.app[LIBRARY], _runs_in_round(request)
    labellings = [Labelling(library.store, run) for run in runs]
    listed = paged(request, [(one, key) for one in labellings for key in one.labelled()], _LABELS_A_PAGE)
    return page(
        "labelled.html",
        title="Labels",
        views=[library.view(run) for run in runs],
        begin=_round_address(request),
        listed=listed,
        rows=[answered(one, asked, "labels") for one, key in listed.items if (asked := one.asked(key))],
    )


@routes.get(r"/runs/{run}/label/{mark:[0-9a-f]+}-{trial:\d{1,9}}")
async def _ask(request: web.Request) -> web.Response:
    labelling, gallery = Labelling(request.app[LIBRARY].store, run_in(request)), Gallery()
    key = _key_in(request, labelling)
    question, case = labelling.question(key), labelling.find(key).case
    gallery.add_files_of(case, labelling.store)
    return page(
        "question.html",
        gallery=gallery,
        title="Labels",
        run=labelling.run,
        hides_variant=_has_variants(request),
        place=_place(request, labelling, key),
        question=question,
        case=case,
        store=labelling.store,
        conversation=_steps_in(question.conversation),
        steps=[step for step in steps_of(question.trace) if step.kind != "output"],
    )


@routes.post(r"/runs/{run}/label/{mark:[0-9a-f]+}-{trial:\d{1,9}}")
async def _answer(request: web.Request) -> web.Response:
    answer = _ANSWERS.get(str((await request.post()).get("answer")))
    if answer is None:
        raise web.HTTPBadRequest(text="The answer must be yes or no.")
    run = run_in(request)
    with Store(request.app[LIBRARY].path) as store:
        labelling = Labelling(store, run)
        key = _key_in(request, labelling)
        labelling.save({key: answer})
    return _go_to(_place(request, labelling, key).next)


def _key_in(request: web.Request, labelling: Labelling) -> LabelKey:
    for _, case in labelling.cases.values():
        for question in case.questions:
            if _mark(case.id, question.name) == request.match_info["mark"]:
                return case.id, int(request.match_info["trial"]), question.name
    raise web.HTTPNotFound


def _place(request: web.Request, labelling: Labelling, key: LabelKey) -> _Place:
    run, origin, done = labelling.run, request.query.get("from"), _round_address(request, "/done")
    position, case = labelling.case(key[0])
    if origin == "trial" and not case.holdout:
        trial = f"/runs/{run.id}/cases/{position}?trial={key[1]}#r-c{position}-t{key[1]}"
        return _Place(trial, trial)
    if origin == "labels":
        return _Place(done, done)
    addresses = request.app[ROUNDS].get(_round_address(request), [])
    address = _address_of(run, key, "variants" if _has_variants(request) else "")
    if address not in addresses:  # The viewer was restarted, or another tab began a new round.
        return _Place(_round_address(request), done)
    at = addresses.index(address)
    return _Place([*addresses, done][at + 1], done, addresses[at - 1] if at else None, at + 1, len(addresses))


def _has_variants(request: web.Request) -> bool:
    return request.query.get("from") == "variants" or has_old_side(run_in(request))


def _runs_in_round(request: web.Request) -> list[RunRecord]:
    return group_in(request) if _has_variants(request) else [run_in(request)]


def _round_address(request: web.Request, ending: str = "") -> str:
    query = "?from=variants" if _has_variants(request) else ""
    return f"/runs/{_runs_in_round(request)[0].id}/label{ending}{query}"


def _go_to(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})
