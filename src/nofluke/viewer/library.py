"""Load runs and histories for the viewer's pages, and cache them until the store changes."""

from functools import lru_cache
from pathlib import Path

from aiohttp import web

from nofluke.core.results import RunRecord
from nofluke.features.calibrate.labelling import has_old_side
from nofluke.reports.history import Entry, History
from nofluke.reports.overview import Overview, overview_of
from nofluke.reports.pages.runs import Links, RunView
from nofluke.store.store import Store
from nofluke.workflows.history import entry_of, history_of
from nofluke.workflows.results import result_of

RUNS_A_PAGE = 30


class Library:
    """The runs in the store that is at a path now. While there is none, `store` is an empty one."""

    def __init__(self, path: Path) -> None:
        self.path, self.store = path, Store(None)
        self._file: tuple[int, int] | None = None  # The device and inode of the open store.
        self._version = 0
        self._view = lru_cache(maxsize=8)(self._read_view)
        self._history = lru_cache(maxsize=2)(self._read_history)
        self._overview = lru_cache(maxsize=10 * RUNS_A_PAGE)(self._read_overview)
        self._in_memory: set[str] = set()

    def update(self) -> None:
        """Follow the store: open one that has appeared, and forget what was read before it last changed."""
        self.let_go_if_removed()
        if self._file is None and (file := _identity(self.path)):
            self._use(Store(self.path), file)
        ((version,),) = self.store.query("PRAGMA data_version")  # Another connection's commit changes it.
        if version != self._version:
            self._version = version
            self._forget()

    def let_go_if_removed(self) -> None:
        if self._file and self._file != _identity(self.path):
            self._use(Store(None), None)

    def close(self) -> None:
        self.store.__exit__()

    def _use(self, store: Store, file: tuple[int, int] | None) -> None:
        self.close()
        self.store, self._file = store, file
        self._forget()

    def _forget(self) -> None:
        for cache in (self._view, self._history, self._overview):
            cache.cache_clear()
        self._in_memory.clear()

    def view(self, run: RunRecord, against: RunRecord | None = None) -> RunView:
        return self._view(run.id, against.id if against else None)

    def is_slow_to_read(self, run: RunRecord) -> bool:
        """Tell whether a run is large, and has not been added up yet. Then it has a saved overview."""
        return run.overview is not None and run.id not in self._in_memory

    def entry(self, run: RunRecord) -> Entry:
        """Return a run's entry in a list, without its changepoint."""
        overview = Overview(**run.overview) if run.overview else self._overview(run.id)
        return entry_of(self.store, run, overview)

    def history(self, runs: list[RunRecord]) -> History:
        """Return the entries of these runs, with their changepoints."""
        entries = self._history(tuple(run.id for run in runs))
        # A process that is killed writes nothing, so whether a run is still going cannot be cached.
        return [one if one.run.is_over else entry_of(self.store, one.run, one.overview) for one in entries]

    def link_to(self, wanted: str | None) -> str:
        """Return the address of a run's page, or of its variants' page unless `wanted` names one variant."""
        if wanted is None or (wanted == "latest" and not self.store.runs()):
            return "/"
        run = self.store.find_run(wanted)
        names_group = run.group and wanted not in (run.id, run.variant) and not has_old_side(run)
        return f"/runs/{run.id}" + ("/variants" if names_group else "")

    def _read_view(self, run_id: str, reference_id: str | None) -> RunView:
        run, home = self.store.find_run(run_id), f"/runs/{run_id}"
        case = f"{home}/cases/{{case}}" + (f"?against={reference_id}" if reference_id else "")
        trial = case + ("&" if reference_id else "?") + "trial={trial}#r-c{case}-t{trial}"
        outputs = f"{home}/outputs" + (f"?against={reference_id}" if reference_id else "")
        reference_id = reference_id or run.reference_run
        reference = self._view(reference_id, None) if reference_id else None
        view = RunView(result_of(self.store, run), "r", Links(home, case, trial, outputs), reference)
        self._in_memory.add(run_id)
        return view

    def _read_overview(self, run_id: str) -> Overview:
        return overview_of(result_of(self.store, self.store.find_run(run_id)).summary)

    def _read_history(self, run_ids: tuple[str, ...]) -> History:
        return history_of(self.store, [self.store.find_run(run_id) for run_id in run_ids])


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


LIBRARY = web.AppKey("library", Library)


def run_in(request: web.Request, run_id: str | None = None) -> RunRecord:
    """Find a run, by default the one in the address. Only an id will do, so no request can name a file."""
    wanted = request.match_info["run"] if run_id is None else run_id
    run = request.app[LIBRARY].store.run_with_id(wanted) if wanted.isascii() else None
    if run is None:
        raise web.HTTPNotFound
    return run


def group_in(request: web.Request) -> list[RunRecord]:
    """Return the run in the address, with the variants that ran with it."""
    run = run_in(request)
    return [run_in(request, run_id) for run_id in run.group or [run.id]]
