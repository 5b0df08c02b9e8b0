import json
import shlex
import signal

import pytest
from support import wait_for
from workflows.accept.team import changes

import nofluke
from nofluke.workflows.baselines.save_run import save_baseline

JUDGED = {"judge": {"agent": {"python": "bot.py:judge"}}, "checks": [{"contains": "yes"}, {"judge": "Kind"}]}


def save(team, run):
    return save_baseline(run.id, team.project.folder / ".nofluke" / "runs.db", team.file)


def test_only_new_and_edited_cases_are_run_and_the_rest_stays_byte_for_byte(team):
    team.accept()
    before = team.file.read_text().split("    {\n")
    team.cases = [team.cases[0], {"id": "c1", "input": "flaky"}, {"id": "d", "input": "new"}]

    planned, untouched = team.accept(dry_run=True), team.file.read_text()
    done = team.accept()

    assert untouched.split("    {\n") == before
    assert changes(done) == changes(planned) == {"c1": "edited", "d": "new", "c2": "removed"}
    assert (done["calls"], planned["calls"], done["changes"][0]["after"]["passed"]) == (8, 8, 3)
    assert team.file.read_text().split("    {\n")[:2] == before[:2]
    assert (team.accept()["saved"], team.run().verdict) == (False, "passed")


def test_a_dry_run_makes_no_file(team):
    assert team.accept(dry_run=True, traces=True)["calls"] == 12
    assert not {"base.json", "base.traces", ".nofluke"} & {
        path.name for path in team.project.folder.iterdir()
    }


@pytest.mark.parametrize(
    ("flags", "measured"),
    [({"case": ["c1"]}, ["c1"]), ({"tag": ["t"]}, ["c2"]), ({"everything": True}, ["c0", "c1", "c2"])],
)
def test_chosen_cases_are_measured_afresh(team, monkeypatch, flags, measured):
    team.cases[2]["tags"] = ["t"]
    team.accept()
    monkeypatch.setenv("MOOD", "oh ")

    assert changes(team.accept(**flags)) == dict.fromkeys(measured, "remeasured")
    assert [key for key, entry in team.entries.items() if entry["outputs"][0].startswith("oh")] == measured


@pytest.mark.parametrize(
    ("keys", "flags", "said"),
    [
        ({"gate": {}}, {}, "add `baseline: desk.baseline.json`"),
        ({"gate": {"baseline": "old.csv"}}, {}, "end it in .json"),
        ({}, {"baseline": "mine.json"}, "is not a baseline"),
        ({}, {"case": ["c9"]}, "no case has the id"),
        ({}, {"case": ["c0"], "everything": True}, "--all"),
    ],
)
def test_a_mistake_is_refused_before_any_call(team, keys, flags, said):
    team.project.write("mine.json", "{}")
    team.keys = keys

    with pytest.raises(nofluke.NoflukeError, match=said):
        team.accept(**flags)
    assert team.calls() == 0


def test_another_suites_baseline_is_not_replaced(team):
    team.accept()
    team.keys, team.cases = {"name": "other"}, [{"id": "x", "input": "x"}]

    with pytest.raises(nofluke.NoflukeError, match="is the baseline of desk"):
        team.accept()


@pytest.mark.slow
def test_a_renamed_case_keeps_its_history_in_the_gate_in_regrade_and_in_accept(team):
    team.keys = {"trials": 12, "checks": [{"equals": "$baseline"}, {"contains": "$input"}]}
    team.cases = [{"id": "old", "input": "flaky", "variations": ["a", "b", "c"], "vary": "random"}]
    team.accept(seed=1)
    entry, first = team.entries["old"], team.run(seed=2, case=["old"])
    team.cases[0]["id"] = "new"

    gated = team.run(seed=2).to_dict()
    regraded = team.project.cli("regrade", first.id, "--json").json
    done = team.accept()

    assert gated["comparison"]["cases_compared"] == regraded["comparison"]["cases_compared"] == 1
    assert regraded["trials"] == first.to_dict()["trials"]
    assert (done["calls"], done["changes"][0]["renamed_from"]) == (0, "old")
    assert team.entries == {"new": entry | {"id": "new"}}


def test_a_removed_or_renamed_check_costs_no_call_even_without_traces(team):
    team.keys = {"checks": [{"contains": "never"}, {"contains": "yes"}]}
    team.accept()
    team.forget_runs()
    team.keys = {"checks": [{"contains": "yes", "name": "agrees"}]}

    assert team.accept()["calls"] == 0
    assert [(e["passed"], e["checks"][0]["name"]) for e in team.entries.values()] == [(4, "agrees")] * 3


def test_a_new_judge_grades_the_saved_trials_again(team):
    team.keys = dict(JUDGED)
    team.cases.append({"id": "flaky", "input": "flaky"})
    team.accept()
    team.keys["judge"] = {"agent": {"python": "bot.py:strict_judge"}}

    assert team.run().verdict != "passed"
    assert (team.accept()["calls"], team.calls("judge"), team.entries["c1"]["passed"]) == (0, 15, 0)
    assert team.run().verdict == "passed"


def test_held_out_cases_are_measured_but_never_named(team):
    team.cases.append({"id": "riddle", "input": "flaky riddle", "holdout": True})

    done = team.accept(traces=True)

    assert (done["calls"], done["held_out_changes"], len(team.traces)) == (16, 1, 3)
    assert "riddle" not in json.dumps(done) + team.file.read_text()
    assert team.run(holdout=True).verdict == "passed"

    team.cases[0]["holdout"] = True
    assert (team.accept()["calls"], len(team.traces), "q0" in team.file.read_text()) == (0, 2, False)


def test_when_is_decided_by_the_baseline_for_cases_that_are_not_run(team):
    team.cases.append({"id": "flaky", "input": "flaky"})
    team.accept()
    team.cases += [
        {"id": "due", "input": "a", "when": "cases.c0.passed"},
        {"id": "both", "input": "b", "when": "cases.flaky.pass_rate > 0.7 and cases.due.passed"},
        {"id": "skipped", "input": "c", "when": "cases.flaky.passed"},
        {"id": "after-skipped", "input": "d", "when": "cases.skipped.passed"},
    ]

    done = team.accept()

    assert (changes(done), done["calls"]) == ({"due": "new", "both": "new"}, 8)
    assert (team.accept()["calls"], team.run().verdict) == (0, "passed")


@pytest.mark.slow
def test_a_variant_can_be_the_baseline(team):
    team.project.write("other.py", "def answer(question): return 'yes indeed'\n")
    team.keys = {"variants": {"other": {"python": "other.py:answer"}}}
    team.write()

    assert team.project.cli("accept", "suite.yaml", "--variant", "other").code == 0
    assert team.entries["c0"]["outputs"] == ["yes indeed"]


def test_a_recording_is_accepted_with_no_calls(team):
    team.project.write_rows("r.jsonl", [{"case": case, "output": "yes"} for case in "abab"])
    team.keys, team.cases = {"agent": {"recorded": "r.jsonl"}, "trials": "auto"}, []
    team.accept()
    team.project.write_rows("r.jsonl", [{"case": case, "output": "yes"} for case in "acac"])

    assert changes(team.accept()) == {"c": "new", "b": "removed"}


def test_a_run_that_mostly_crashed_is_no_baseline(team, monkeypatch):
    monkeypatch.setenv("CRASH", "q0 q1")
    run = team.run()

    for saving in (team.accept, lambda: save(team, run), lambda: team.run(baseline=run)):
        with pytest.raises(nofluke.NoflukeError, match=r"only crashed in 2 cases.*database is down"):
            saving()
    assert not team.file.exists()


def test_a_case_that_only_crashed_gets_no_entry_and_does_not_lose_the_one_it_had(team, monkeypatch):
    team.accept()
    entry = team.entries["c0"]
    team.cases += [{"id": "d", "input": "d"}, {"id": "e", "input": "e"}]
    monkeypatch.setenv("CRASH", "q0 d")

    assert not team.accept(everything=True)["complete"]
    save(team, team.run())

    assert (list(team.entries), team.entries["c0"]) == (["c0", "c1", "c2", "e"], entry)
    assert team.run(case=["d"]).verdict == "failed"


def test_a_quarantined_case_may_crash_and_is_saved_once_it_answers(team, monkeypatch):
    team.keys = {"gate": {"baseline": "base.json", "quarantine": {"c0": "down", "c1": "down"}}}
    monkeypatch.setenv("CRASH", "q0 q1")
    assert (team.accept()["complete"], list(team.entries), team.run().verdict) == (True, ["c2"], "passed")
    monkeypatch.setenv("CRASH", "q1")

    assert (team.accept()["complete"], team.entries["c0"]["outputs"]) == (True, ["yes to q0"])
    assert team.accept(case=["c0"])["complete"]


def test_saving_a_run_of_some_cases_keeps_the_others(team):
    team.cases.append({"id": "h", "input": "h", "holdout": True})
    team.accept()
    before = team.entries

    saved = save(team, team.run(case=["c1"]))
    assert (saved.kept, [key for key in before if before[key] != team.entries[key]]) == (3, ["c1"])

    del team.cases[0]
    save(team, team.run())
    assert team.entries.keys() == before.keys() - {"c0"}


@pytest.mark.parametrize("by_accept", [True, False])
def test_a_judge_that_looks_at_the_baseline_is_asked_when_it_is_saved(team, by_accept):
    judge = {"agent": {"python": "bot.py:strict_judge"}}
    team.keys = {"judge": judge, "checks": [{"contains": "yes"}, {"judge": {"reference": "$baseline"}}]}

    team.accept() if by_accept else save(team, team.run())

    assert [entry["patterns"] for entry in team.entries.values()] == [{"pp": 4}, {"pf": 4}, {"pp": 4}]
    assert all("judge" in entry for entry in team.entries.values())


def test_a_check_on_the_baseline_that_needs_the_folder_is_measured_by_a_second_run(team):
    team.keys = {"checks": [{"contains": "yes"}, {"equals": "$baseline", "in_file": "reply.txt"}]}

    warnings = save(team, team.run()).warnings
    assert (len(team.entries["c0"]["checks"]), "could not be measured" in warnings[-1]) == (1, True)
    assert team.accept(dry_run=True)["calls"] == team.accept()["calls"] == 12
    assert (team.entries["c0"]["patterns"], team.accept()["calls"]) == ({"pf": 4}, 0)


def test_a_pairwise_judge_gets_its_rivals_from_accept(team):
    team.project.write("even.py", 'def judge(prompt): return \'{"reason": "", "winner": "tie"}\'\n')
    team.keys = {"judge": {"agent": {"python": "even.py:judge"}}, "trials": 10}
    team.keys["checks"] = [{"contains": "yes"}, {"judge": {"pairwise": "$baseline"}}]
    team.accept()

    assert (team.entries["c0"]["outputs"], team.accept()["changes"]) == (["yes to q0"] * 10, [])
    assert team.run().verdict == "passed"


@pytest.mark.slow
def test_the_command_that_a_run_prints_makes_the_baseline_of_a_python_suite(team):
    suite = "Suite(agent=bot.answer, cases=[Case(input='a')], checks=[lambda c: True], gate=GATE)"
    head = "import bot\nfrom nofluke import Case, Suite\nGATE = {'baseline': 'base.json'}\n"
    team.project.write("suites.py", f"{head}one = {suite}\nother = {suite}\n")
    command = nofluke.run("suites.py:one").reason.split("`")[1]

    assert team.project.cli(*shlex.split(command)[1:]).code == 0
    assert nofluke.run("suites.py:one").verdict == "passed"


@pytest.mark.slow
def test_max_cost_saves_nothing_and_the_printed_command_finishes(team):
    stopped = team.accept(max_cost=0.05, concurrency=1)
    assert (stopped["complete"], stopped["calls"], team.file.exists()) == (False, 5, False)

    finished = team.project.cli(*shlex.split(stopped["reason"].rpartition(": ")[2])[1:])

    assert (finished.code, team.calls(), len(team.entries)) == (0, 7, 3)


@pytest.mark.slow
def test_ctrl_c_leaves_the_file_as_it_was(team):
    team.accept()
    before = team.file.read_bytes()
    team.project.write(
        "slow.py",
        """
        import asyncio, pathlib
        async def answer(_):
            pathlib.Path("began").touch()
            await asyncio.sleep(200)
        """,
    )
    team.keys = {"agent": {"python": "slow.py:answer"}, "timeout": 300}
    team.write()
    process = team.project.start("accept", "suite.yaml", "--all")
    wait_for((team.project.folder / "began").exists)

    process.send_signal(signal.SIGINT)
    done = team.project.finish(process)

    assert (done.code, team.file.read_bytes()) == (130, before)
    assert "nofluke accept suite.yaml --resume" in done.err


@pytest.mark.slow
def test_a_trial_that_ends_the_process_costs_only_itself(team):
    team.project.write(
        "dying.py",
        """
        import os, nofluke
        def answer(question):
            if (question, nofluke.current().index) == ("q1", 2):
                os._exit(1)
            return "yes"
        """,
    )
    team.keys = {"agent": {"python": "dying.py:answer"}, "concurrency": 1}
    team.write()

    assert team.project.cli("accept", "suite.yaml").code == 0
    assert [entry["passed"] for entry in team.entries.values()] == [4, 3, 4]
