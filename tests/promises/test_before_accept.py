"""A baseline, a store and a calibration record of format 1 still cover their cases, and are upgraded.

The first release made the files in before_accept. Never remake them.
"""

import json
import shutil
from pathlib import Path

import pytest

import nofluke


@pytest.fixture
def old(project, monkeypatch):
    shutil.copytree(Path(__file__).with_name("before_accept"), project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("NOFLUKE_STORE", "runs.db")
    return project


def edit(old, name, before, after):
    path = old.folder / name
    path.write_bytes(path.read_bytes().replace(before.encode(), after.encode()))


def gate(old, **flags):
    run = nofluke.run("suite.yaml", holdout=True, **flags).to_dict()
    return run["verdict"], run["comparison"]["cases_compared"], run["judge"]["calibrated"]


def entries(old):
    return json.loads((old.folder / "baseline.json").read_text())["cases"]


def test_the_file_and_the_stored_run_cover_every_case(old):
    assert gate(old) == gate(old, baseline="first") == ("passed", 4, True)
    assert nofluke.compare("first", "latest").to_dict()["cases_compared"] == 4
    regraded = old.cli("regrade", "first", "--baseline", "baseline.json", "--json").json
    assert (regraded["verdict"], regraded["trials"]["ungraded"]) == ("passed", 0)


@pytest.mark.slow
@pytest.mark.parametrize("has_store", [True, False])
def test_accept_upgrades_the_file_with_no_call(old, has_store):
    before = entries(old)
    if not has_store:
        (old.folder / "runs.db").unlink()

    done = old.cli("accept", "suite.yaml", "--json").json

    assert (done["calls"], {change["change"] for change in done["changes"]}) == (0, {"upgraded"})
    for was, now in zip(before, entries(old), strict=True):
        assert all(now[key] == value for key, value in was.items() if key != "fingerprints")
    late = {"pp": 15, "pf": 5} if has_store else None
    assert [entry.get("patterns") for entry in entries(old)] == [{"pp": 20}, late, {"pp": 20}, {"pp": 20}]
    assert gate(old) == ("passed", 4, True)

    edit(old, "bot.py", "def short(context):", "def short(context):  # A remark.")
    edit(old, "policy.txt", "\r\n", "\n")
    assert gate(old)[:2] == ("passed", 4)
    edit(old, "suite.yaml", "slack: 30", "slack: 31")
    assert old.cli("accept", "suite.yaml", "--dry-run", "--json").json["calls"] == 20


def test_a_rename_and_a_new_check_are_taken_from_the_old_store(old):
    edit(old, "suite.yaml", "id: policy", "id: returns")
    assert gate(old) == ("passed", 4, True)
    edit(old, "suite.yaml", "checks:\n", "checks:\n  - min_length: 1\n")

    assert old.cli("accept", "suite.yaml", "--json").json["calls"] == 0
    assert [entry["passed"] for entry in entries(old)] == [20, 15, 20, 20]
