"""The store's runs, added up once and kept until the store changes."""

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
        """Its newest runs, oldest first."""
        return self._history(suite, self._version())

    def link_to(self, wanted: str) -> str:
        """Variants that ran together are shown together, unless one is named."""
        run = self.store.find_run(wanted)
        return f"/runs/{run.id}" + ("/variants" if run.group and wanted not in (run.id, run.variant) else "")

    def _version(self) -> int:
        """It changes whenever another connection commits."""
        ((version,),) = self.store.query("PRAGMA data_version")
        return int(version)

    def _read_view(self, run_id: str, reference_id: str | None, version: int) -> RunView:
        run, home = self.store.find_run(run_id), f"/runs/{run_id}"
        against = [f"against={reference_id}"] if reference_id else []
        case, trial = (
            f"{home}/cases/{{case}}?{'&'.join(query)}".removesuffix("?")
            for query in (against, [*against, "trial={trial}#r-c{case}-t{trial}"])
        )
        reference_id = reference_id or run.reference_run
        rival = self._view(reference_id, None, version) if reference_id else None
        return RunView(result_of(self.store, run), "r", Links(home, case, trial), rival)


LIBRARY = web.AppKey("library", Library)


def run_in(request: web.Request, run_id: str | None = None) -> RunRecord:
    """By default, the one in the path. Only a stored run's id will do, so no request can name a file."""
    wanted = request.match_info["run"] if run_id is None else run_id
    for run in request.app[LIBRARY].store.runs():
        if run.id == wanted:
            return run
    raise web.HTTPNotFound
