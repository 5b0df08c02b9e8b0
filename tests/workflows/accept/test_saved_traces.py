import gzip
import re

import pytest
from workflows.accept.team import changes

CALLED = [{"contains": "yes"}, {"called": "look_up"}]


@pytest.fixture
def clone(team):
    """A fresh clone of a team's project, with traces."""
    assert "tool results" in team.accept(traces=True)["warnings"][-1]
    team.forget_runs()
    return team


def test_traces_are_kept_only_when_asked_for_and_then_stay_current(team):
    team.accept()
    entries = team.file.read_bytes()
    assert not team.traces

    assert (team.accept(traces=True)["calls"], team.file.read_bytes()) == (0, entries)
    before = list(team.traces.items())
    for path in team.project.folder.glob("base.traces/*"):
        path.unlink()
    team.accept()
    assert sorted(team.traces.items()) == sorted(before)

    team.forget_runs()
    team.cases = [team.cases[0], {"id": "renamed", "input": "q1"}, {"id": "d", "input": "d"}]
    team.accept()
    old, new = ({name.split("-")[0]: content for name, content in of} for of in (before, team.traces.items()))
    assert (new.keys(), new["c0"], new["renamed"]) == ({"c0", "renamed", "d"}, old["c0"], old["c1"])


def test_any_id_gets_a_safe_name_of_its_own(team):
    ids = ["../up", "a/b", "A/B", "con", "привет", "x" * 190, "-"]
    team.cases = [{"id": key, "input": key} for key in ids]

    team.accept(traces=True)

    assert len(team.traces) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{9,60}\.jsonl\.gz", name) for name in team.traces)


def test_a_new_check_is_graded_on_the_old_answers_and_the_judge_is_not_asked_again(team, monkeypatch):
    judge = {"agent": {"python": "bot.py:judge"}}
    team.keys = {"judge": judge, "checks": [{"judge": "Kind"}]}
    team.cases[0] |= {"variations": ["a", "b", "c"], "vary": "random"}
    team.accept(traces=True)
    team.forget_runs()
    monkeypatch.setenv("MOOD", "oh ")
    team.keys["checks"] += [{"not_contains": "oh"}, {"contains": "$input"}]

    done = team.accept()

    assert (done["calls"], team.calls("judge"), set(changes(done).values())) == (0, 0, {"regraded"})
    assert [entry["patterns"] for entry in team.entries.values()] == [{"ppp": 4}] * 3


def test_the_local_store_serves_where_no_traces_are_kept(team):
    team.accept()
    team.keys = {"checks": CALLED}
    assert team.accept()["calls"] == 0

    team.forget_runs()
    team.keys = {"checks": [*CALLED, {"min_length": 1}]}
    assert team.accept()["calls"] == 12


def test_a_fixture_is_not_set_up_for_saved_trials(team):
    team.project.write("world.py", "import bot\ndef fixture(case):\n    bot._note('fixture')\n    yield 1\n")
    team.keys = {"fixture": "world.py:fixture"}
    team.accept()
    assert team.calls("fixture") == 12
    team.keys["checks"] = CALLED

    assert (team.accept()["calls"], team.calls("fixture")) == (0, 0)


def test_a_blanked_trace_is_run_again_rather_than_guessed_at(team, monkeypatch):
    secret = "k3Jx9QpL72mZvB81wRt5"
    monkeypatch.setenv("SHOP_API_KEY", secret)
    monkeypatch.setenv("FOUND", f"the key is {secret}")
    team.accept(traces=True)
    texts = [gzip.decompress(content).decode() for content in team.traces.values()]
    team.keys = {"checks": CALLED}

    assert [(secret in text, "the key is" in text) for text in texts] == [(False, True)] * 3
    assert team.accept()["calls"] == 12


def test_a_new_check_on_the_folder_is_run_but_an_old_one_keeps_its_grades(clone):
    clone.keys = {"checks": [{"equals": "1", "in_file": "reply.txt"}]}
    assert clone.accept()["calls"] == 12
    clone.forget_runs()
    clone.keys["checks"].append({"contains": "yes"})

    assert (clone.accept()["calls"], clone.entries["c0"]["patterns"]) == (0, {"pp": 1, "fp": 3})


@pytest.mark.parametrize("key", ["input", "expected", "meta"])
def test_a_case_that_is_edited_beyond_its_checks_is_run(clone, key):
    clone.cases[0][key] = {"a": 1} if key == "meta" else "other"

    assert clone.accept()["calls"] == 4


@pytest.mark.parametrize("harm", ["stale", "missing", "cut", "of another case", "not a trace"])
def test_a_bad_trace_file_changes_no_verdict_and_is_not_graded(clone, monkeypatch, harm):
    first, second, _ = sorted(clone.project.folder.glob("base.traces/*"))
    stale = first.read_bytes()
    monkeypatch.setenv("MOOD", "oh ")
    clone.accept(everything=True)
    clone.forget_runs()
    contents = {"stale": stale, "cut": first.read_bytes()[:-9], "of another case": second.read_bytes()}
    first.write_bytes(contents.get(harm, gzip.compress(b"[1]\n2\n")))
    if harm == "missing":
        first.unlink()

    assert clone.run().verdict == "passed"
    clone.keys = {"checks": [{"contains": "oh"}]}
    assert changes(clone.accept()) == {"c0": "edited", "c1": "regraded", "c2": "regraded"}
    assert [entry["passed"] for entry in clone.entries.values()] == [4, 4, 4]
