"""Serve the viewer on loopback, and answer only requests that carry its token."""

import asyncio
import gc
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from nofluke.core.errors import NoflukeError
from nofluke.viewer import labelling, routes
from nofluke.viewer.access import Access
from nofluke.viewer.library import LIBRARY, Library
from nofluke.viewer.rendering import page

# Any port will do, so that forwarding works. Any other name is a site that points its DNS at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# Each page holds the rest of its Content Security Policy. These settings work only as headers.
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_WATCH_SECONDS = 0.1
_WHY_MISSING = "Its run may have been removed from the store."
_HOW_TO_GET_IN = (
    "Open the whole address that `nofluke view` printed in your terminal. It ends in ?token= and a code, "
    "which is new each time the viewer starts."
)
_ACCESS = web.AppKey("access", Access)


@contextmanager
def serving(path: Path, port: int, wanted: str | None, ticket: str | None = None) -> Iterator[str]:
    """Serve from a thread. Yield the address, with its token, of the wanted run or of the list of runs."""
    with closing(Library(path)) as library, _listening(port) as listener:
        library.update()
        app = web.Application(middlewares=[_guarded])
        app[LIBRARY], app[labelling.ROUNDS], app[_ACCESS] = library, {}, Access(ticket)
        _add_routes(app)
        start = library.link_to(wanted)
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        serve = _serve(app, listener, stop)
        thread = threading.Thread(target=loop.run_until_complete, args=[serve], name="viewer", daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{start}?token={app[_ACCESS].token}"
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            loop.close()


def _add_routes(app: web.Application) -> None:
    """Serve each page at its plain path, and under the path of the cookie."""
    for route in (*routes.routes, *labelling.routes):
        assert isinstance(route, web.RouteDef)
        app.add_routes([route, web.route(route.method, app[_ACCESS].root + route.path, route.handler)])


async def _serve(app: web.Application, listener: socket.socket, stop: asyncio.Event) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    while not stop.is_set():
        # A new store at the same path would share SQLite's side files with a deleted one that is still open.
        app[LIBRARY].let_go_if_removed()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _WATCH_SECONDS)
    await runner.cleanup()


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        problem = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise NoflukeError(problem, "choose another --port, or leave it out") from None


@web.middleware
async def _guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host) or request.headers.get("Origin") not in (None, f"http://{host}"):
        return web.Response(status=403, text="The viewer answers only its own pages, on this machine.")
    if request.app[_ACCESS].admits(request):
        response = await _answered(request, handler)
        request.app[_ACCESS].remember(request, response)
    else:
        response = page("problem.html", 403, title="This page needs the viewer's token", fix=_HOW_TO_GET_IN)
    response.headers.update(_HEADERS)
    return response


async def _answered(request: web.Request, handler: Handler) -> web.Response:
    """Return the handler's response, or a page that explains its error."""
    try:
        request.app[LIBRARY].update()
        with _without_collections():
            return cast(web.Response, await handler(request))
    except web.HTTPNotFound:
        return page("problem.html", 404, title="There is no such page", fix=_WHY_MISSING)
    except NoflukeError as error:
        return page("problem.html", 400, title="That did not work", fix=str(error))


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would take half the time of reading a large run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
