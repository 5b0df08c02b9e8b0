"""The pytest plugin. Every pytest run loads this file, so it imports the rest only once that is needed."""

import os
from pathlib import Path
from typing import Any

import pytest

RUN_ID = pytest.StashKey[str]()
TIMEOUT = pytest.StashKey[Any]()
# The attribute of a pytest report that holds a test's verdict and counts, for the end of the session.
NOTE = "nofluke_note"  # It travels on the report because only reports reach xdist's main process.


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nofluke", "repeated trials of AI agents").addoption
    add("--nofluke-trials", type=int, metavar="N", help="Run each marked test and suite case N times.")
    add("--nofluke-seed", type=int, metavar="N", help="The run's seed, which sets each trial's seed.")
    add("--nofluke-name", metavar="NAME", help="A name for the run, for `nofluke show` and `compare`.")
    add("--nofluke-store", metavar="FILE", help="Default: $NOFLUKE_STORE, or .nofluke/runs.db.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "nofluke(trials=10, pass_rate=1, pass_at_k=None, pass_all_k=None, confidence=None, kind=None): "
        "run the test many times, and judge it by its pass rate.",
    )
    worker = getattr(config, "workerinput", {})
    config.stash[RUN_ID] = worker.get("nofluke_run") or _new_id()
    if not worker:
        config.pluginmanager.register(_Notes(config))


def _new_id() -> str:
    return os.urandom(5).hex()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give an xdist worker its run id. The workers share one run, unless each of them runs every test."""
    apart = node.config.getoption("dist") == "each"
    node.workerinput["nofluke_run"] = _new_id() if apart else node.config.stash[RUN_ID]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith((".eval.yaml", ".eval.yml")):
        return None
    from nofluke.pytest_plugin import suite_files

    if not parent.config.pluginmanager.is_registered(suite_files):
        parent.config.pluginmanager.register(suite_files)
    return suite_files.SuiteFile.from_parent(parent, path=file_path)


def is_marked(item: pytest.Item) -> bool:
    return isinstance(item, pytest.Function) and item.get_closest_marker("nofluke") is not None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not is_marked(item) or item.config.getoption("setuponly", False):
        return None
    from nofluke.pytest_plugin.repeating import repeat

    assert isinstance(item, pytest.Function)
    repeat(item, nextitem)
    return True


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> bool | None:
    """Stop pytest-timeout from timing a marked test as a whole. Each trial starts its own timer."""
    if not is_marked(item) or settings.func_only or TIMEOUT in item.stash:
        return None
    item.stash[TIMEOUT] = settings
    return True


class _Notes:
    """Collects the notes on the reports, and prints a summary of them when the session ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._notes: list[dict[str, Any]] = []
        self._lines: list[tuple[str, str]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if note := getattr(report, NOTE, None):
            self._notes.append(note)

    def pytest_sessionfinish(self) -> None:
        if self._notes:
            from nofluke.pytest_plugin.session_end import close_runs

            self._lines = close_runs(self._notes, self._config)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("nofluke")
        for line, colour in self._lines:
            terminalreporter.line(line, **{colour: True} if colour else {})
