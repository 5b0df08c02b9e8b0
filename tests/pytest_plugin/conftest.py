import sys
from dataclasses import dataclass
from textwrap import dedent

import pytest

from nofluke.core import tool_log as live
from nofluke.reports.documents import run_document, trial_document
from nofluke.store.store import store_path
from nofluke.workflows.results import open_result

HEADER = "import asyncio, pytest, nofluke; from nofluke import checks\n"


@dataclass
class Session:
    code: int
    out: str
    reports: list

    @property
    def outcomes(self):
        """Pytest's word for each test, by name."""
        words = {}
        for report in self.reports:
            name = report.nodeid.rpartition("::")[2]
            if hasattr(report, "wasxfail"):
                words[name] = "xfailed" if report.skipped else "xpassed"
            elif report.when == "call" or not report.passed:
                words[name] = "error" if report.failed and report.when != "call" else report.outcome
        return words

    def stored(self, run="latest", store=None):
        """What `nofluke show --json` prints, with every trial in `rows`."""
        with open_result(run, store_path(store)) as result:
            rows = [trial_document(result, trial) for trial in result.trials()]
            return {**run_document(result.summary), "rows": rows}

    @property
    def statuses(self):
        return [row["status"] for row in self.stored()["rows"]]


@pytest.fixture
def session(project, capsys, monkeypatch):
    """Runs pytest in this process, with only the plugins that a test names."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setattr(live, "modules_with_tools", set())
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")

    def run(source=None, *args):
        if source is not None:
            project.write("test_it.py", HEADER + dedent(source).lstrip("\n"))
        reports = []

        class Recorder:
            def pytest_runtest_logreport(self, report):
                reports.append(report)

        ours = {name: sys.modules.pop(name) for name in ["conftest"] if name in sys.modules}
        # The second is left out because it collects the whole process's garbage at the end of each session.
        flags = ["-p", "nofluke", "-p", "no:unraisableexception", f"--basetemp={project.folder / '.temp'}"]
        try:
            code = pytest.main(
                [*flags, "-W", "ignore::pytest.PytestAssertRewriteWarning", *args], [Recorder()]
            )
        finally:
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(str(project.folder)):
                    del sys.modules[name]
            sys.modules.update(ours)
        return Session(code, capsys.readouterr().out, reports)

    return run
