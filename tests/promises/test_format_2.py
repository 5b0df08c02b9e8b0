"""A store of version 10, and a baseline of format 2 with its traces and recordings, open whole.

Never remake the files in format_2. A figure in printed.json may change only if it was wrong.
"""

import json
import shutil
from pathlib import Path

import pytest
from servers import Answer
from support import assert_holds

pytest_plugins = ["servers"]

FILES = Path(__file__).with_name("format_2")
PRINTED = json.loads((FILES / "printed.json").read_text())


@pytest.fixture
def old(project, monkeypatch, serve):
    shutil.copytree(FILES, project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("NOFLUKE_STORE", "runs.db")
    # A request matches only at its recorded address. One that is not replayed ends at this proxy.
    monkeypatch.setenv("OPENAI_BASE_URL", "http://model.test/v1")
    monkeypatch.setenv("HTTP_PROXY", serve(Answer(400)).url)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("command", PRINTED)
def test_a_command_prints_the_keys_and_figures_that_it_did(old, command):
    assert_holds(old.cli(*command.split(), "--json").json, PRINTED[command], command)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "calls"),
    [
        ("suite.yaml --store fresh.db", 24),
        ("suite.yaml --replay live", 24),
        ("captured.yaml --replay captured", 3),
    ],
)
def test_its_recordings_still_answer_every_request(old, arguments, calls):
    run = old.cli("run", *arguments.split(), "--json").json

    assert (run["verdict"], run["replay"]["replayed"], run["replay"]["live"]) == ("passed", calls, 0)


@pytest.mark.slow
def test_its_baselines_traces_grade_a_new_check_with_no_agent_call(old):
    suite = (old.folder / "suite.yaml").read_text()
    old.write("suite.yaml", suite.replace("{contains: sent}", "{contains: sent}, {contains: ticket}"))

    assert "0 agent calls" in old.cli("accept", "suite.yaml", "--store", "fresh.db").out


@pytest.mark.slow
def test_its_labels_and_their_conversations_are_exported_as_they_were(old):
    old.cli("label", "people", "--out", "again.csv")

    assert (old.folder / "again.csv").read_bytes() == (FILES / "labels.csv").read_bytes()
