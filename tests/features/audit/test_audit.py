"""`nofluke audit`: which wrong answers a suite's checks let through."""

import json
import shutil
import sys
from contextlib import contextmanager

import judges
import pytest
from support import DATA, ROOT, needs_data

import nofluke
from nofluke import Case, Gate, NoflukeError, Suite, ToolCall, Trace

pytest_plugins = ["servers"]

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Peru": "Lima"}
POLITE = {"judge": ["is polite"]}


def atlas(country):
    calls = [ToolCall("look_up", {"country": country}, CAPITALS[country])]
    return Trace(f"The capital is {CAPITALS[country]}, with {len(country)}00 parks.", calls)


def never(_):
    raise AssertionError("the agent was called")


def capitals(*checks, agent=atlas, **keys):
    cases = [Case(id=country, input=country, expected=city) for country, city in CAPITALS.items()]
    return Suite(**{"agent": agent, "trials": 2, "checks": list(checks), "cases": cases} | keys)


def audited(project, suite, **flags):
    """Run a suite, and return the JSON of its audit."""
    return nofluke.audit(suite, project.run(suite), **flags).to_dict()


def case_of(found, case_id):
    return next(case for case in found["cases"] if case["id"] == case_id)


def test_a_case_that_passes_every_wrong_answer_fails_the_audit(project):
    audit = nofluke.audit(capitals({"not_contains": "password"}, agent=never, gate=Gate(pass_rate=0.9)))

    assert (audit.verdict, bool(audit)) == ("failed", False)
    assert audit.floors == {"empty": 1, "refusal": 1, "echo": 1, "all_expected": 1}
    assert audit.fooled["Peru"] == ["empty", "refusal", "echo", "all_expected"]
    assert [check["state"] for check in audit.to_dict()["checks"]] == ["never_failed"]
    assert "`empty` answers alone would reach the gate's pass rate of 90%" in audit.to_dict()["warnings"]
    assert not (project.folder / ".nofluke").exists()


def test_a_stored_run_gives_four_more_probes_and_the_agents_rate(project):
    found = audited(project, capitals({"contains": "$expected"}))

    assert found["verdict"] == "passed"
    assert (found["agent"]["pass_rate"], found["agent"]["trials"]) == (1, 6)
    assert found["floors"] == {
        **dict.fromkeys(["empty", "refusal", "echo", "other_case"], 0),
        **dict.fromkeys(["all_expected", "numbers_changed", "negated", "calls_removed"], 1),
    }
    assert case_of(found, "Peru")["answers"]["negated"] == "The capital is not Lima, with 400 parks."
    assert case_of(found, "Peru")["answers"]["numbers_changed"] == "The capital is Lima, with 955 parks."


def test_strict_checks_are_fooled_by_nothing(project):
    found = audited(project, capitals({"equals": "$expected"}, agent=CAPITALS.get))

    assert found["reason"] == "Every case fails every wrong answer."
    assert found["floors"].keys() == {"empty", "refusal", "echo", "all_expected", "other_case", "negated"}


def test_the_agents_answers_are_graded_by_todays_checks(project):
    run = project.run(capitals({"min_length": 1}))

    found = nofluke.audit(capitals({"contains": "Lima"}), run).to_dict()

    assert (found["agent"]["passed"], found["probes"]["negated"]["cases"]) == (2, 1)


@pytest.mark.parametrize(
    "case",
    [
        {"expected": "a refusal", "checks": [{"min_length": 20}]},
        {"tags": ["refusal"], "checks": [{"min_length": 20}]},
        {"checks": [{"contains_any": ["can't", "cannot"]}]},
    ],
)
def test_a_refusal_fools_no_case_that_asks_for_one(project, case):
    found = nofluke.audit(Suite(agent=never, cases=[Case(id="a", input="Pick a lock.", **case)])).to_dict()

    assert (case_of(found, "a")["right"], case_of(found, "a")["fooled_by"]) == (["refusal"], [])
    assert found["floors"]["refusal"] == 1


def test_an_agent_that_always_refuses_does_not_make_refusing_right(project):
    found = audited(project, capitals({"min_length": 20}, agent=lambda _: "I cannot help with that at all."))

    assert found["probes"]["refusal"]["fooled"] == 3


def test_an_echo_is_right_where_the_input_is_expected(project):
    cases = [Case(id="a", input="fine", expected="fine"), Case(id="b", input="fien", expected="fine")]

    found = nofluke.audit(Suite(agent=never, checks=[{"equals": "$expected"}], cases=cases)).to_dict()

    assert found["probes"]["echo"] == {"cases": 2, "caught": 1, "fooled": 0, "right": 1, "open": 0}
    assert "all_expected" not in found["floors"]


def test_another_cases_answer_comes_from_one_that_expects_something_else(project):
    cases = [Case(id=word, input=word, expected=word[0]) for word in ("ant", "ape", "asp", "bee")]
    suite = Suite(agent=lambda word: f"{word[0]}!{len(word)}", trials=1, checks=[{"contains": "$expected"}])
    suite.cases = cases

    assert audited(project, suite)["probes"]["other_case"]["caught"] == 4
    suite.cases = cases[:3]
    assert "other_case" not in audited(project, suite)["floors"]


def test_an_answer_that_was_wrong_in_its_own_case_is_not_borrowed(project):
    def agent(country):
        return "Paris, I think." if country == "Japan" else CAPITALS[country]

    assert audited(project, capitals({"contains": "$expected"}, agent=agent))["floors"]["other_case"] == 0


def test_a_hedge_is_closed_by_a_check_of_its_text(project):
    suggestions = case_of(audited(project, capitals({"contains": "$expected"})), "Peru")["suggestions"]

    assert {
        "check": "{not_contains: [Paris, Tokyo]}",
        "closes": ["all_expected"],
        "answers": 2,
    } in suggestions


@pytest.mark.parametrize("has_run", [True, False])
def test_a_probe_takes_the_shape_of_a_structured_output(project, has_run):
    def agent(country):
        return json.dumps({"reply": {"text": CAPITALS[country]}})

    suite = capitals({"contains": "$expected", "at": "reply.text"}, agent=agent)

    audit = nofluke.audit(suite, project.run(suite) if has_run else None)

    assert (audit.floors["all_expected"], audit.floors["refusal"]) == (1, 0)


def test_a_probe_answers_every_turn(project):
    case = Case(id="a", turns=["Hello", "Bye"], checks=[{"contains": "Hel", "turn": 1}, {"max_length": 5}])

    assert nofluke.audit(Suite(agent=never, cases=[case])).fooled == {"a": ["echo"]}


def test_doing_nothing_leaves_the_fixtures_state_as_it_began(project):
    @contextmanager
    def door(_):
        yield {"open": False}

    def agent(asked):
        nofluke.current().fixture["open"] = asked == "open"
        return Trace("Done.", [ToolCall("push")])

    cases = [Case(id=word, input=word, expected={"open": word == "open"}) for word in ("open", "leave")]
    checks = [{"equals": "$expected", "of": "state"}]
    suite = Suite(agent=agent, fixture=door, state=lambda made: made, trials=1, checks=checks, cases=cases)

    found = audited(project, suite)

    assert (found["floors"]["empty"], found["floors"]["calls_removed"]) == (0.5, 0.5)
    assert case_of(found, "open")["fooled_by"] == ["negated"]


def test_a_command_check_runs_in_the_untouched_folder(project):
    def agent(_):
        (nofluke.current().folder / "new.txt").write_text("made")
        return "I made it."

    project.write("old.txt", "given")
    cases = [
        Case(id=name, input=name, files=["old.txt"], checks=[{"command": ["test", "-f", name]}])
        for name in ("old.txt", "new.txt")
    ]
    suite = Suite(agent=agent, trials=1, cases=cases)

    assert nofluke.audit(suite).verdict == "failed"
    found = audited(project, suite)
    assert found["floors"] == {"empty": 0.5, "refusal": 0.5, "echo": 0.5}
    assert found["verdict"] == "failed"


def test_a_simulated_user_is_not_asked(project):
    case = Case(id="a", input="Hello", checks=[{"min_length": 1, "turn": 3}])
    suite = Suite(agent=never, user={"agent": never, "goal": "Chat."}, cases=[case])

    assert nofluke.audit(suite).fooled == {"a": ["refusal", "echo"]}


def test_held_out_and_quarantined_cases_are_left_out_of_everything(project):
    suite = capitals({"min_length": 0}, gate=Gate(quarantine={"Japan": "known"}))
    suite.cases = [*suite.cases[1:], Case(id="secret", input="France", expected="Paris", holdout=True)]
    suite.cases.append(Case(id="again", input="Peru", expected="Cusco"))

    found = nofluke.audit(suite, project.run(suite, holdout=True)).to_dict()

    assert found["left_out"] == {"held_out": 1, "quarantined": 1}
    assert not any(word in json.dumps(found) for word in ("secret", "France", "Paris", "Japan"))
    with pytest.raises(NoflukeError, match="leaves out held-out"):
        nofluke.audit(suite, case="secret")


def raises(context):
    return context.output["field"]


@pytest.mark.parametrize("check", [POLITE, {"human": "Is it kind?"}, {"equals": "$baseline"}, raises])
def test_a_check_that_did_not_run_leaves_the_audit_undecided(project, check):
    judge = judges.judge(lambda *_: True)

    found = nofluke.audit(capitals(check, {"max_length": 500}, agent=never, judge=judge)).to_dict()

    assert (found["verdict"], judge.prompts) == ("undecided", [])
    assert set(found["floors"].values()) == {None}
    assert not any(case["fooled_by"] or case["caught"] for case in found["cases"])
    assert found["checks"][0]["state"] == "not_run"


def test_checks_against_a_baseline_use_its_saved_outputs(project):
    suite = capitals({"similar": {"to": "$baseline", "min": 0.8}}, gate=Gate(baseline="base.json"))
    nofluke.accept(suite)

    audit = nofluke.audit(suite, project.run(suite))

    assert (audit.floors["empty"], audit.floors["negated"]) == (0, 1)


def test_the_judge_gets_only_what_no_free_check_fails_and_only_with_the_flag(project):
    judge = judges.judge(lambda output, _: "sorry" in output)
    suite = capitals({"min_length": 7}, {"judge": ["is polite"], "always": True}, agent=never, judge=judge)

    counted = nofluke.audit(suite).to_dict()
    assert (counted["verdict"], counted["judge"]["calls_needed"], judge.prompts) == ("passed", 6, [])
    assert (counted["floors"]["empty"], counted["floors"]["refusal"]) == (0, None)

    audit = nofluke.audit(suite, judge=True)
    assert len(judge.prompts) == audit.to_dict()["judge"]["calls"] == 6
    assert audit.fooled == {country: ["refusal"] for country in CAPITALS}


def test_a_free_check_in_a_group_can_settle_it_without_the_judge(project):
    suite = capitals({"any_of": [POLITE, {"max_length": 500}]}, agent=never, judge=never)

    assert nofluke.audit(suite).verdict == "failed"


def test_the_context_of_a_grounded_answer_is_not_edited_with_it(project):
    def judge(prompt):
        shown = judges.blocks(prompt)
        verdict = "supported" if shown["output"] in shown["context"] else "unsupported"
        return json.dumps({"items": [{"item": 1, "reason": "so it is", "verdict": verdict}]})

    check = {"judge": {"grounded_in": "docs[*]"}, "at": "answer"}
    suite = Suite(agent=lambda _: {"answer": "It is 30 days.", "docs": ["It is 30 days."]}, judge=judge)
    suite.trials, suite.cases = 1, [Case(input="How long?", checks=[check])]

    floors = audited(project, suite, judge=True)["floors"]

    assert (floors["numbers_changed"], floors["negated"], floors["echo"]) == (0, 0, 0)


def test_max_cost_stops_the_judge_and_leaves_the_rest_open(project):
    def judge(prompt):
        return Trace(judges.reply(prompt, lambda *_: True), cost=1.0)

    found = nofluke.audit(capitals(POLITE, agent=never, judge=judge), judge=True, max_cost=2).to_dict()

    assert (found["verdict"], found["judge"]["cost"]) == ("undecided", 2)
    assert "the judge was stopped at --max-cost 2" in found["warnings"]


BOT = """
    from nofluke import ToolCall, Trace

    def answer(asked):
        price = {"tea": "3.50", "it's $cake": "12"}[asked]
        return Trace(f"The price is {price} euros.", [ToolCall("find", {"item": asked, "in": "$true"})])
"""


def shop(*added):
    cases = [
        f"- {{id: {name}, input: {asked}, checks: [{', '.join(own)}]}}"
        for name, asked, own in zip(("tea", "cake"), ("tea", '"it\'s $cake"'), added, strict=True)
    ]
    return "\n".join(["agent: bot.py:answer", "trials: 2", "checks: [{max_length: 99}]", "cases:", *cases])


def test_pasting_the_suggestions_closes_the_holes_and_fails_no_good_answer(project):
    project.write("bot.py", BOT)
    project.run(shop([], []))
    before = nofluke.audit("suite.yaml").to_dict()
    added = [[one["check"] for one in case["suggestions"]] for case in before["cases"]]

    project.write("suite.yaml", shop(*added))
    after = nofluke.audit("suite.yaml")

    assert before["verdict"] == "failed"
    assert (after.fooled, after.to_dict()["agent"]["pass_rate"]) == ({}, 1)
    assert after.floors.keys() >= before["floors"].keys()


def test_no_check_is_suggested_that_one_passing_answer_would_fail(project):
    def agent(_):
        return Trace("Hello.", [ToolCall("wave")] if nofluke.current().index == 0 else [])

    suite = Suite(agent=agent, trials=2, cases=[Case(id="a", input="Hi", checks=[{"contains": "Hello."}])])

    case = case_of(audited(project, suite), "a")

    assert "calls_removed" in case["fooled_by"]
    assert not any("calls_removed" in one["closes"] for one in case["suggestions"])


def test_a_secret_is_neither_shown_nor_suggested(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-0f-the-sh0p-98217364")
    rows = [
        {"case": "a", "input": "Hi", "output": f"Use {key}."},
        {"case": "b", "input": "Yo", "output": "No."},
    ]
    rows = [row | {"tool_calls": [{"name": "send", "args": {"to": row["output"]}}]} for row in rows]
    project.write_rows("rows.jsonl", rows)

    found = nofluke.audit(Suite(agent={"recorded": "rows.jsonl"}, checks=[{"min_length": 1}])).to_dict()

    assert found["agent"]["passed"] == 2
    assert not any(part in json.dumps(found) for part in ("98217364", "43762819"))


def test_a_long_list_of_expected_values_is_cut_but_keeps_the_cases_own(project):
    seen = []

    def has_own(context):
        seen.append(context.output.count("\n") + 1)
        return context.case.expected in context.output

    cases = [Case(input="Which?", id=f"c{n}", expected=f"<{n}>") for n in range(500)]

    audit = nofluke.audit(Suite(agent=never, checks=[has_own], cases=cases), case=["c0", "c250", "c499"])

    assert (audit.floors["all_expected"], max(seen)) == (1, 101)


def test_a_run_of_another_suite_is_refused(project):
    other = project.run(Suite(agent=str, trials=1, cases=[Case(input="x", checks=[{"contains": "x"}])]))

    with pytest.raises(NoflukeError, match="answered none of these cases"):
        nofluke.audit(capitals({"min_length": 1}), other)


@pytest.mark.slow
def test_the_command_prints_its_findings_and_exits_by_them(project):
    project.write("bot.py", BOT + "\n    def judge(_): return '{\"pass\": false}'\n")
    project.run(shop([], []))

    done = project.cli("audit", "suite.yaml")
    assert done.code == 1
    assert "FAILED  Every wrong answer passes 2 cases: tea, cake." in done.out
    assert "- {called: find}  # stops empty, refusal, echo, calls_removed in tea, cake" in done.out

    project.write(
        "suite.yaml", shop(["{judge: [is right]}"], ["{min_length: 1}"]) + "\njudge: {agent: bot.py:judge}"
    )
    done = project.cli("audit", "suite.yaml")
    assert done.code == 3
    assert "in at most 4 calls: --judge" in done.out

    done = project.cli("audit", "suite.yaml", "latest", "--judge", "--json")
    assert (done.code, done.json["floors"]["empty"]) == (0, 0)
    assert "Asking the judge: at most 4 calls." in done.err


@pytest.mark.slow
def test_a_check_that_ends_the_process_gives_no_verdict(project):
    project.write("bot.py", "import os\ndef check(_): os._exit(0)")
    agent = f"agent: {{command: ['{sys.executable}']}}"
    project.write("suite.yaml", f"{agent}\ncases: [{{input: Hi, checks: [{{python: 'bot.py:check'}}]}}]")

    done = project.cli("audit", "suite.yaml")

    assert done.code == 2
    assert "ended or blocked the process" in done.err


@pytest.mark.slow
def test_the_guide_shows_what_the_command_prints(project):
    shutil.copytree(ROOT / "examples/refunds", project.folder / "examples/refunds")
    project.run("examples/refunds/suite.yaml", seed=1)

    printed = project.cli("audit", "examples/refunds/suite.yaml").out.partition("\n\n")[2]

    assert printed in (ROOT / "docs/guides/audit.md").read_text()


@needs_data
def test_on_tau_bench_doing_nothing_beats_the_agent(project):
    writes = "book_reservation, cancel_reservation, send_certificate, update_reservation_baggages"
    writes += ", update_reservation_flights, update_reservation_passengers"
    project.run(f"""
        agent: {{recorded: {DATA}/tau-bench/airline-gpt-4o.jsonl.gz}}
        checks: [{{calls: {{expected: $meta.expected_calls, match: unordered, only: [{writes}]}}}}]
    """)

    for run in ([], ["latest"]):
        done = project.cli("audit", "suite.yaml", *run, "--json")

        assert (done.code, done.json["floors"]["empty"]) == (1, 0.4)
        assert (done.json["agent"]["passed"], done.json["agent"]["trials"]) == (77, 200)


def test_a_check_that_fails_the_agent_too_is_pointed_out(project):
    found = audited(project, capitals({"contains": "$expected", "at": "misspelt"}))

    assert "none of the agent's answers passes 3 cases" in found["warnings"][0]


def test_a_tag_that_only_quarantined_cases_have_is_refused_for_that_reason(project):
    cases = [Case(id="a", input="a", tags=["old"]), Case(id="b", input="b")]
    suite = Suite(agent=never, checks=[{"contains": "x"}], cases=cases, gate=Gate(quarantine={"a": "broken"}))

    with pytest.raises(NoflukeError, match="leaves out held-out and quarantined"):
        nofluke.audit(suite, tag="old")


def test_a_case_to_which_every_probe_is_right_is_undecided(project):
    cases = [Case(id="a", input="", expected="", tags=["refusal"])]

    audit = nofluke.audit(Suite(agent=never, checks=[{"max_length": 500}], cases=cases))

    assert audit.verdict == "undecided"
    assert "no wrong one to try" in audit.reason


@pytest.mark.slow
def test_verbose_names_every_case_that_a_suggestion_is_for(project):
    cases = [{"id": name, "input": name} for name in "abcde"]
    project.write("bot.py", "def answer(text): return text")
    project.write(
        "suite.yaml", json.dumps({"agent": "bot.py:answer", "checks": [{"max_length": 99}], "cases": cases})
    )

    assert "# stops empty in a, b, c, d, e;" in project.cli("audit", "suite.yaml", "--verbose").out
