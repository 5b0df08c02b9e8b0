import json
import subprocess
import sys

import pytest
from servers import completion, failure
from support import ROOT

import nofluke
from nofluke import Case, NoflukeError, Suite
from nofluke.features.improve.optimize import Search
from nofluke.reports.documents import runs_document
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.workflows.options import Options
from nofluke.workflows.results import open_results

pytest_plugins = ["servers"]

TUNING, HELD_OUT = ["apple", "pear"], ["quince", "medlar"]


def is_proposal(asked):
    return "<prompt>" in asked.body["messages"][0]["content"]


def model(serve, *proposals, knows=lambda system, word: "capitals" in system):
    """A simulated model that shouts a word back if `knows` holds, and proposes these prompts in turn."""
    waiting = list(proposals)

    def reply(asked):
        system, word = (message["content"] for message in asked.body["messages"])
        if not is_proposal(asked):
            return completion(word.upper() if knows(system, word) else word)
        proposal = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return (
            completion(f"Here it is:\n<prompt>{proposal}</prompt>") if isinstance(proposal, str) else proposal
        )

    return serve(reply)


def suite_for(server, system="Repeat the word.", **keys):
    cases = [
        {"id": word, "input": word, "expected": word.upper(), "holdout": word in HELD_OUT}
        for word in TUNING + HELD_OUT
    ]
    agent = server.agent(system=system, price={"input": 1, "output": 0}, retries=0)  # $0.001 a call.
    return {"agent": agent, "trials": 4, "checks": [{"equals": "$expected"}], "cases": cases} | keys


def optimize(suite, *, rounds=2, target=None, **flags):
    """What `nofluke show --json` prints afterwards."""
    options = Options(**flags)
    search = Search(Suite(**suite), options, rounds=rounds, proposer=None, target=target)
    with Store(options.store, create=True) as store:
        run_to_end(search.run(store, Watcher(), lambda _: None))
    with open_results("latest", options.store) as results:
        return runs_document([result.summary for result in results])


def asked_about(server, words):
    return [asked for asked in server.requests if asked.body["messages"][1]["content"] in words]


@pytest.mark.slow
def test_a_better_prompt_is_written_to_new_files_and_show_agrees(project, serve):
    server = model(serve, "Be kind.", "Repeat the word in capitals.")
    project.write("system.md", "Repeat the word.\n")
    project.write("words.prompt.md", "mine")
    project.write("words.yaml", json.dumps(suite_for(server, {"file": "system.md"})))

    finished = project.cli("optimize", "words.yaml", "--json")

    found = finished.json["optimize"]
    assert (finished.code, found["recommended"], found["file"]) == (0, True, "words.prompt-2.md")
    assert [entry["pass_rate"] for entry in found["rounds"]] == [0, 0, 1]
    assert found["cost"] == pytest.approx(0.001 * len(server.requests))
    assert (project.folder / found["file"]).read_text() == "Repeat the word in capitals.\n"
    assert (project.folder / "system.md").read_text() == "Repeat the word.\n"
    assert (project.folder / "words.prompt.md").read_text() == "mine"
    assert (
        "-Repeat the word.\n+Repeat the word in capitals.\n"
        in (project.folder / found["diff_file"]).read_text()
    )
    assert [run["holdout"]["looks"] for run in finished.json["runs"]] == [1, 1]
    assert project.cli("show", "--json").json == finished.json
    shown = project.cli("show", "--verbose")
    assert "PASSED  The proposed prompt is better" in shown.out
    assert not any(word in (shown.out + finished.out).lower() for word in HELD_OUT)


def test_the_proposer_reads_the_tuning_failures_and_never_a_held_out_case(project, serve):
    server = model(serve, "Be kind.", "Use capitals.")

    optimize(suite_for(server))

    first, second = filter(is_proposal, server.requests)
    brief = json.loads(second.body["messages"][1]["content"])
    assert [(one["input"], one["output"]) for one in brief["failures"]] == [(word, word) for word in TUNING]
    assert brief["did_no_better"] == [{"prompt": "Be kind.", "pass_rate": "0%"}]
    assert not any(word in (first.text + second.text).lower() for word in HELD_OUT)
    # They run once, after the last proposal, for the original and the best.
    assert asked_about(server, HELD_OUT) == server.requests[-16:]


def test_a_proposal_that_falls_clearly_behind_is_dropped_and_the_search_goes_on(project, serve):
    def knows(system, word):
        return "capitals" in system or (system.startswith("Repeat") and word == "apple")

    server = model(serve, "Be kind.", "Use capitals.", knows=knows)

    found = optimize(suite_for(server, trials=10))["optimize"]

    kind = [one for one in asked_about(server, TUNING) if one.body["messages"][0]["content"] == "Be kind."]
    assert (found["recommended"], found["prompt"], len(kind)) == (True, "Use capitals.", 12)
    assert found["rounds"][1]["note"] == "dropped after 6 trials a case, as clearly behind original"


def test_a_search_whose_last_proposal_is_dropped_recommends_nothing(project, serve):
    server = model(serve, "Be kind.", knows=lambda system, word: "Repeat" in system and word == "apple")

    document = optimize(suite_for(server, trials=10), rounds=1)

    assert (document["verdict"], document["optimize"]["prompt"]) == ("failed", None)
    assert not asked_about(server, HELD_OUT)


def test_a_prompt_that_only_learnt_the_tuning_cases_is_not_recommended(project, serve):
    server = model(serve, "Shout apple and pear.", knows=lambda system, word: word in system)

    found = optimize(suite_for(server))

    assert found["optimize"]["rounds"][1]["pass_rate"] == 1
    assert (found["verdict"], found["optimize"]["recommended"]) == ("failed", False)
    assert not list(project.folder.glob("*.md*"))


def test_a_prompt_is_not_recommended_over_one_that_only_crashed(project, serve):
    def agent(word, system):
        return word.upper() if "capitals" in system else {}[word]

    server = model(serve, "Repeat the word in capitals.")
    crashing = {"python": agent, "params": {"system": "Repeat the word."}}

    found = optimize(suite_for(server, agent=crashing, judge=server.agent()))

    assert (found["verdict"], found["optimize"]["file"]) == ("undecided", None)
    assert "8 of 8 trials of original ended in an error" in found["reason"]


def test_a_tuning_case_that_a_when_brings_into_the_test_does_not_count(project, serve):
    server = model(serve, "Shout apple and pear.", knows=lambda system, word: word in system)
    suite = suite_for(server, trials=10)
    suite["cases"][-1]["when"] = "cases.apple.score >= 0"

    found = optimize(suite)

    assert (found["verdict"], found["runs"][1]["comparison"]["cases_compared"]) == ("failed", 2)


@pytest.mark.parametrize(
    ("proposal", "verdict", "reason"),
    [
        ("Be kind.", "failed", "no proposal did better on the tuning cases"),
        ("Repeat the word.", "undecided", "no round gave a new prompt"),
        (completion("<prompt>Use capitals, and", finish="length"), "undecided", "no round gave a new prompt"),
        (failure(503), "undecided", "the proposer gave no answer"),
    ],
)
def test_with_nothing_to_test_the_held_out_cases_are_not_spent(project, serve, proposal, verdict, reason):
    server = model(serve, proposal)

    found = optimize(suite_for(server))

    assert (found["verdict"], found["optimize"]["prompt"]) == (verdict, None)
    assert reason in found["reason"]
    assert not asked_about(server, HELD_OUT)


def test_a_prompt_with_no_failure_is_left_alone(project, serve):
    server = model(serve, "Anything.")

    found = optimize(suite_for(server, "Use capitals."))

    assert found["reason"] == "No prompt is recommended, as no tuning case fails."
    assert not any(map(is_proposal, server.requests))


def test_the_search_stops_while_it_can_still_pay_for_the_held_out_test(project, serve):
    server = model(
        serve,
        "Apples in capitals.",
        "More.",
        knows=lambda system, word: "capitals" in system and word != "pear",
    )

    found = optimize(suite_for(server), rounds=10, max_cost=0.04)

    assert found["verdict"] == "passed"
    assert "--max-cost" in found["optimize"]["stopped"]
    assert len(server.requests) == 8 + 1 + 8 + 16


def test_the_judges_cost_counts_against_the_budget(project, serve):
    server = model(serve, "Use capitals.")
    judge = serve(completion('{"items": [{"item": 1, "reason": "fine", "pass": true}]}', model="judge"))
    suite = suite_for(server, judge=judge.agent(price={"input": 10, "output": 0}))
    suite["checks"].append({"judge": {"checklist": ["Is a word"], "always": True}})

    found = optimize(suite, max_cost=0.2)

    assert found["optimize"]["cost"] == pytest.approx(8 * 0.011)
    assert (found["verdict"], len(server.requests)) == ("undecided", 8)


def test_a_held_out_test_that_was_cut_short_is_undecided_and_can_be_resumed(project, serve):
    def reply(asked):
        system, word = (message["content"] for message in asked.body["messages"])
        text = "Use capitals." if is_proposal(asked) else word.upper() if "capitals" in system else word
        return completion(
            text, usage={"prompt_tokens": 9000 if word in HELD_OUT else 1000, "completion_tokens": 1}
        )

    suite = suite_for(serve(reply))

    found = optimize(suite, max_cost=0.05, concurrency=1)

    assert (found["verdict"], found["optimize"]["file"]) == ("undecided", None)
    assert nofluke.run(Suite(**suite), resume="latest").to_dict()["optimize"]["recommended"]


def test_a_better_prompt_need_not_reach_the_targets_but_must_keep_the_guards(project, serve):
    server = model(
        serve, "Use capitals.", knows=lambda system, word: "capitals" in system and word != "quince"
    )
    suite = suite_for(server, trials=10, gate={"pass_rate": 0.99})
    assert optimize(suite)["verdict"] == "passed"

    suite["checks"].append({"not_contains": "med", "ignore_case": True, "name": "no-leak"})
    suite["cases"].append({"input": "sloe", "expected": "SLOE", "holdout": True})
    found = optimize(suite | {"gate": {"checks": {"no-leak": {"pass_rate": 1}}}})

    assert found["runs"][1]["comparison"]["verdict"] == "better"
    assert (found["verdict"], found["optimize"]["file"]) == ("failed", None)
    assert "check no-leak" in found["reason"]


def test_a_proposal_is_text_and_reads_nothing(project, serve, monkeypatch):
    monkeypatch.setenv("PLAIN_VALUE", "from the environment")
    server = model(serve, "$expected", "${PLAIN_VALUE} {{input}}")

    optimize(suite_for(server))

    systems = {asked.body["messages"][0]["content"] for asked in asked_about(server, TUNING)}
    assert systems == {"Repeat the word.", "$expected", "${PLAIN_VALUE} {{input}}"}


def test_the_agents_token_cap_is_not_the_proposers(project, serve):
    server = model(serve, "Use capitals.")
    suite = suite_for(server)
    suite["agent"]["settings"] = {"max_tokens": 5}

    optimize(suite)

    assert {(is_proposal(one), one.body.get("max_tokens")) for one in server.requests} == {
        (False, 5),
        (True, None),
    }


def test_a_python_agent_takes_its_prompt_from_params_and_the_judge_proposes(project, serve):
    def agent(word, system):
        return word.upper() if "capitals" in system else word

    server = model(serve, "Use capitals.")
    keys = {"agent": {"python": agent, "params": {"system": "Repeat."}}}

    assert optimize(suite_for(server, **keys, judge=server.agent()))["verdict"] == "passed"
    with pytest.raises(NoflukeError, match="name one with --model"):
        optimize(suite_for(server, **keys))


def test_a_python_agent_adopts_the_written_prompt_as_a_file(project, serve):
    def agent(word, system):
        return word.upper() if "capitals" in system else word

    def suite_with(system):
        return suite_for(server, agent={"python": agent, "params": {"system": system}}, judge=server.agent())

    server = model(serve, "Use capitals.")
    project.write("first.md", "Repeat.")

    written = optimize(suite_with({"file": "first.md"}))["optimize"]["file"]

    assert project.run(Suite(**suite_with({"file": written}))).verdict == "passed"
    assert "absent.md" in project.refusal(Suite(**suite_with({"file": "absent.md"})))


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_the_proposers_replies_are_kept_and_only_its_own_reasoning_is_dropped(project, serve, opening):
    prompt = "Use capitals. Reason first:\n<thinking>\nsteps\n</thinking>"
    said = [
        "<prompt>Use cap",
        f"{opening}A draft: <prompt>Shout.</prompt> I use <prompt> tags.</think><prompt>{prompt}</prompt>",
    ]
    server = model(serve, completion(said[0], finish="length"), completion(said[1]))

    found = optimize(suite_for(server))["optimize"]

    assert [entry["reply"] for entry in found["rounds"]] == [None, *said]
    assert found["prompt"] == prompt


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cases": [Case(input="a", expected="A")]}, "no case is held out"),
        ({"cases": [Case(input="a", expected="A", holdout=True)]}, "every case is held out"),
        (
            {"cases": [Case(id=str(held), input="a", expected="A", holdout=held) for held in (True, False)]},
            "has the input of a held-out case",
        ),
        (
            {
                "cases": [
                    Case(id="a", input="a", expected="A", holdout=True),
                    Case(input="b", expected="B", when="cases.a.score > 0"),
                ]
            },
            "names a held-out one",
        ),
        ({"trials": 1}, "no prompt could ever prove better"),
        ({"agent": {"command": ["cat"]}}, "has no system prompt"),
        ({"system": "$input"}, "differs from case to case"),
        ({"system": "The code is ${DOOR_CODE}."}, "a value from the environment"),
    ],
)
def test_a_search_that_could_not_be_fair_is_refused_before_any_call(
    project, serve, monkeypatch, keys, message
):
    monkeypatch.setenv("DOOR_CODE", "open-sesame-4711")
    server = model(serve, "Anything.")

    with pytest.raises(NoflukeError, match=message):
        optimize(suite_for(server, **keys))

    assert not server.requests


def test_a_file_that_exists_is_refused_as_the_target(project, serve):
    with pytest.raises(NoflukeError, match=r"system\.md exists, and is never overwritten"):
        optimize(suite_for(model(serve, "Anything.")), target=project.write("system.md", "mine"))


@pytest.mark.slow
def test_the_example_finds_its_prompt_with_the_simulated_model(project, monkeypatch):
    folder = ROOT / "examples/optimize"
    with subprocess.Popen(
        [sys.executable, folder / "simulated_model.py", "0"], stdout=subprocess.PIPE
    ) as server:
        try:
            url = server.stdout.readline().decode().strip()
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            flags = ["--rounds", 2, "--to", "new.md", "--model", "openai:gpt-4o", "--base-url", url]
            finished = project.cli("optimize", folder / "suite.yaml", *flags)
        finally:
            server.kill()

    assert finished.code == 0, finished.out + finished.err
    assert "At most 2 rounds and 390 agent calls" in finished.err
    assert "+Reply with the queue's name alone" in finished.out
    assert "name alone" in (project.folder / "new.md").read_text()
