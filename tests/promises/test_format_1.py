"""What the first release stored opens, whole, in this one.

Never remake the files in format_1. A figure in printed.json may change only if it was wrong.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import assert_holds

FILES = Path(__file__).with_name("format_1")
PRINTED = json.loads((FILES / "printed.json").read_text())


@pytest.fixture
def old(project, monkeypatch):
    shutil.copytree(FILES, project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("NOFLUKE_STORE", "runs.db")
    return project


@pytest.mark.slow
@pytest.mark.parametrize("command", PRINTED)
def test_a_command_prints_the_keys_and_figures_that_it_did(old, command):
    assert_holds(old.cli(*command.split(), "--json").json, PRINTED[command], command)


def test_its_baseline_still_covers_every_case_and_its_calibration_still_holds(old):
    run = old.run("suite.yaml", seed=3).to_dict()

    assert (run["verdict"], run["comparison"]["cases_compared"], run["judge"]["calibrated"]) == (
        "passed",
        2,
        True,
    )


def test_its_unfinished_run_resumes_and_its_labels_survive_a_regrade(old):
    resumed = old.cli("run", "--resume", "stopped", "--json").json
    regraded = old.cli("regrade", "people", "--json").json

    assert (resumed["finished"], resumed["trials"]["total"]) == (True, 40)
    assert (regraded["trials"]["passed"], regraded["trials"]["failed"]) == (1, 1)
