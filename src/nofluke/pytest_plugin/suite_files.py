"""Running a `*.eval.yaml` suite as a single pytest test, since its gate judges the suite as a whole."""

import io
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from nofluke.pytest_plugin import NOTE


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = SuiteItem.from_parent(self, name=self.path.name.rpartition(".eval.")[0] or "suite")
        item.add_marker("nofluke")
        yield item


class SuiteItem(pytest.Item):
    note: dict[str, Any] | None = None

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name

    def runtest(self) -> None:
        # Imported here, so that collecting a suite that is not selected costs nothing.
        from nofluke.core.errors import NoflukeError

        try:
            failure = self._run()
        except NoflukeError as error:
            failure = str(error)
        if failure:
            pytest.fail(failure, pytrace=False)

    def _run(self) -> str | None:
        """Run the suite, and return the failure message, or None if it passed."""
        from rich.console import Console

        from nofluke.pytest_plugin.settings import options_of
        from nofluke.reports.terminal import run_lines
        from nofluke.runner.loop import run_to_end
        from nofluke.runner.schedule import Watcher
        from nofluke.store.store import Store
        from nofluke.workflows.results import result_of
        from nofluke.workflows.run import execute, prepare

        options = options_of(self.config)
        if options.name and sum(bool(item.get_closest_marker("nofluke")) for item in self.session.items) > 1:
            options = replace(options, name=f"{options.name}/{self.name}")  # Keep the names distinct.
        [[job]] = prepare([self.path], options)  # One suite, and no variants.
        with Store(options.store, create=True) as store:
            run_to_end(execute([[job]], store, options, Watcher()))
            result = result_of(store, job.run)
            summary = result.summary
            self.note = {
                "run": summary.run.id,
                "label": self.nodeid,
                "verdict": summary.verdict,
                "passed": summary.outcomes.passed,
                "trials": summary.outcomes.total,
                "warnings": summary.warnings,
            }
            if summary.verdict == "passed":
                return None
            screen = io.StringIO()
            console = Console(file=screen, width=110, color_system=None, markup=False, highlight=False)
            for line in run_lines([result], verbose=self.config.get_verbosity() > 1):
                console.print(line, no_wrap=getattr(line, "no_wrap", None), overflow="ellipsis")
        headline = "Undecided. " * (summary.verdict == "undecided") + summary.reason
        return f"{headline}\n\n{screen.getvalue()}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if isinstance(item, SuiteItem) and report.when == "call":
        setattr(report, NOTE, item.note)
    return report
