"""Runs that the first release made with `trials: auto` keep their verdicts, though its method has changed.

That release made the files in original_auto. Never remake them.
"""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def old(project, monkeypatch):
    shutil.copytree(Path(__file__).with_name("original_auto"), project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("NOFLUKE_STORE", "runs.db")
    return project


@pytest.mark.slow
@pytest.mark.parametrize("command", [["show"], ["regrade"], ["run", "--resume"]], ids=" ".join)
@pytest.mark.parametrize(("name", "verdict", "trials"), [("dead", "passed", 80), ("slipping", "failed", 98)])
def test_a_finished_run_keeps_its_verdict(old, monkeypatch, command, name, verdict, trials):
    monkeypatch.setenv("BOT", name)

    run = old.cli(*command, name, "--json").json

    assert (run["verdict"], run["trials"]["total"]) == (verdict, trials)
    assert run["comparison"]["detectable_drop"] == pytest.approx(0.0622, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "regressed"), [("dead", ["c0"]), ("slipping", [])])
def test_an_unfinished_run_is_finished_as_a_new_run_would_be(old, monkeypatch, name, regressed):
    monkeypatch.setenv("BOT", name)

    resumed = old.cli("run", "--resume", f"stopped-{name}", "--json").json
    fresh = old.cli("run", "suite.yaml", "--seed", 1, "--json").json

    assert resumed["finished"]
    assert resumed["comparison"]["regressed"] == regressed
    assert (resumed["verdict"], resumed["cases"]) == (fresh["verdict"], fresh["cases"])
