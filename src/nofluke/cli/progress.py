"""The progress bar, on stderr."""

import sys
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from nofluke.core.data import clip
from nofluke.core.plan import PlannedCase
from nofluke.core.results import STATUSES, TrialRecord
from nofluke.reports.text import coloured, plain, visible
from nofluke.runner.schedule import Watcher


class ProgressBar(Watcher):
    """Draws a progress bar if stderr is a terminal. If verbose, it also prints a line for each trial."""

    def __init__(self, *, verbose: bool) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._verbose = verbose
        self._bar: Progress | None = None
        self._counts: Counter[str] = Counter()
        if self._console.is_terminal:
            sys.addaudithook(self._make_way_for_debugger)

    def started(self, suite: str, done: int, total: int) -> None:
        if self._console.is_terminal:
            name = TextColumn("{task.description}", markup=False)
            trouble = TextColumn("{task.fields[trouble]}", "yellow")
            columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), trouble
            self._bar = Progress(*columns, console=self._console, transient=True)
            self._task = self._bar.add_task(visible(suite), completed=done, total=total, trouble="")
            self._counts.clear()
            self._bar.start()

    def trial_finished(self, case: PlannedCase, trial: TrialRecord) -> None:
        if self._verbose and not case.case.holdout:
            line = plain(f"  {case.id}, trial {trial.index}  {clip(trial.reason, 200)}")
            self._console.print(Text.assemble(coloured(trial.status), line), soft_wrap=True)
        if self._bar:
            self._counts[trial.status] += 1
            trouble = [f"{self._counts[status]} {status}" for status in STATUSES[1:] if self._counts[status]]
            self._bar.update(self._task, advance=1, trouble=", ".join(trouble))

    def total_changed(self, by: int) -> None:
        if self._bar:
            self._bar.update(self._task, total=(self._bar.tasks[0].total or 0) + by)

    def _make_way_for_debugger(self, event: str, _: object) -> None:
        if event == "pdb.Pdb":  # The bar would be drawn over its prompt.
            self.stopped()

    def stopped(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
