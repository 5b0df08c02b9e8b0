"""Load runs and histories for the viewer's pages, and cache them until the store changes."""

from functools import lru_cache

from aiohttp import web

from nofluke.core.results import RunRecord
from nofluke.reports.history import History
from nofluke.reports.pages.runs import Links, RunView
from nofluke.store.store import Store
from nofluke.workflows.history import history
from nofluke.workflows.results import result_of

RUNS_A_PAGE = 30


class Library:
    def __init__(self, store: Store) -> None:
        assert store.path is not None
        self.store, self.path = store, store.path
        self._view = lru_cache(maxsize=8)(self._read_view)
        self._history = lru_cache(maxsize=2)(lambda suite, _: history(self.path, suite, RUNS_A_PAGE))

    def view(self, run: RunRecord, against: RunRecord | None = None) -> RunView:
        return self._view(run.id, against.id if against else None, self._version())

    def history(self, suite: str) -> History:
        """Return the suite's newest runs, oldest first."""
        return self._history(suite, self._version())

    def link_to(self, wanted: str) -> str:
        """Return the address of a run's page, or of its variants' page unless `wanted` names one variant."""
        run = self.store.find_run(wanted)
        return f"/runs/{run.id}" + ("/variants" if run.group and wanted not in (run.id, run.variant) else "")

    def _version(self) -> int:
        """Return a number that changes whenever another connection commits. It is part of each cache key."""
        ((version,),) = self.store.query("PRAGMA data_version")
        return int(version)

    def _read_view(self, run_id: str, reference_id: str | None, version: int) -> RunView:
        run, home = self.store.find_run(run_id), f"/runs/{run_id}"
        case = f"{home}/cases/{{case}}" + (f"?against={reference_id}" if reference_id else "")
        trial = case + ("&" if reference_id else "?") + "trial={trial}#r-c{case}-t{trial}"
        reference_id = reference_id or run.reference_run
        reference = self._view(reference_id, None, version) if reference_id else None
        return RunView(result_of(self.store, run), "r", Links(home, case, trial), reference)


LIBRARY = web.AppKey("library", Library)


def run_in(request: web.Request, run_id: str | None = None) -> RunRecord:
    """Find a run, by default the one in the address. Only an id will do, so no request can name a file."""
    wanted = request.match_info["run"] if run_id is None else run_id
    for run in request.app[LIBRARY].store.runs():
        if run.id == wanted:
            return run
    raise web.HTTPNotFound
