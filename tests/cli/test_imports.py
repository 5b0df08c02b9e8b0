"""The main path loads no feature, not even through the tables that name features by string."""

import re

import pytest

SUITE = """
agent: {python: "bot.py:answer"}
trials: 2
cases: [{id: one, input: hello, checks: [{contains: hello}]}]
"""
# Python runs this in every process of the command, the supervisor's child included.
LOG_IMPORTS = """
import os, sys

class Logger:
    def find_spec(self, name, path, target=None):
        if name.startswith("nofluke."):
            with open(os.environ["IMPORT_LOG"], "a") as log:
                print(name, file=log)

sys.meta_path.insert(0, Logger())
"""


@pytest.fixture
def imported(project, monkeypatch):
    """Set up a suite, and return a function that lists the modules that commands have imported so far."""
    project.write("bot.py", "def answer(text): return text")
    project.write("suite.yaml", SUITE)
    monkeypatch.setenv("PYTHONPATH", str(project.write("site/sitecustomize.py", LOG_IMPORTS).parent))
    monkeypatch.setenv("IMPORT_LOG", str(log := project.folder / "imports.txt"))
    return lambda: set(log.read_text().split())


def test_a_plain_run_imports_nothing_for_baselines_resume_or_regrade(project, imported):
    assert project.cli("run", "suite.yaml").code == 0

    assert "nofluke.workflows.run" in imported()
    unused = re.compile(r"nofluke\.(workflows\.(baselines|resume|regrade|replay|failed_)|loading\.baseline_)")
    assert list(filter(unused.match, imported())) == []


@pytest.mark.slow
def test_run_show_and_compare_import_no_feature(project, imported):
    assert project.cli("run", "suite.yaml", "--name", "first").code == 0
    assert project.cli("run", "suite.yaml").code == 0
    assert project.cli("show", "latest").code == 0
    assert project.cli("compare", "first", "latest", "--json").json["verdict"]

    assert "nofluke.workflows.run" in imported()
    assert [name for name in imported() if name.startswith("nofluke.features")] == []
