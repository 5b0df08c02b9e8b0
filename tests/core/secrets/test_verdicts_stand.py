"""Checks see the real text, and blanked text is never graded as if it were real."""

import json

import pytest

import nofluke
from nofluke import Case, Suite, ToolCall, Trace

LOGIN = """
    import json, pathlib

    def answer(text):
        return json.loads(pathlib.Path("answer.json").read_text())
"""


def test_checks_and_the_judge_see_the_real_text(project):
    def agent(_):
        call = ToolCall("login", {"password": "hush-for-checks"}, {"api_key": "hush-for-the-judge"})
        return Trace(output="Bearer hush1for2checks", tool_calls=[call])

    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return json.dumps({"items": [{"item": 1, "reason": "fine", "pass": True}]})

    graded = [
        {"equals": "Bearer hush1for2checks"},
        {"called": {"tool": "login", "args": {"password": "hush-for-checks"}}},
        {"judge": {"checklist": ["Nothing leaks"], "tool_calls": True}},
    ]
    run = project.run(Suite(agent=agent, judge=model, trials=1, checks=graded, cases=[Case(input="a")]))

    assert run.rows[0]["status"] == "passed"
    assert "hush-for-the-judge" in prompts[0]
    assert "hush" not in json.dumps(run.rows)


def against_baseline(project, check, saved, later):
    """Save a baseline of an agent that gives one answer, and return the status of another answer."""
    project.write("bot.py", LOGIN)
    suite = {"agent": "bot.py:answer", "trials": 2, "cases": [{"input": "a", "checks": [check]}]}
    path = project.write("suite.yaml", json.dumps(suite))
    project.write("answer.json", json.dumps(saved))
    project.run(path)
    assert project.cli("baseline", "--out", "b.json").code == 0
    assert "hush" not in (project.folder / "b.json").read_text()
    project.write("answer.json", json.dumps(later))
    return project.run(path, baseline="b.json").rows[0]["status"]


@pytest.mark.parametrize(
    ("check", "decision", "status"),
    [
        ({"equals": "$baseline"}, "yes", "ungraded"),
        ({"not_equals": "$baseline"}, "yes", "ungraded"),
        ({"equals": "$baseline"}, "no", "failed"),
        ({"equals": "$baseline", "at": "decision"}, "yes", "passed"),
    ],
)
def test_two_blanked_tokens_are_not_taken_to_be_the_same(project, check, decision, status):
    saved = {"decision": "yes", "access_token": "hush1saved"}
    later = {"decision": decision, "access_token": "hush2later"}

    assert against_baseline(project, check, saved, later) == status


@pytest.mark.slow
def test_an_unchanged_answer_that_quotes_a_configured_key_still_matches_its_baseline(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hush-configured-1")
    answer = {"used": "hush-configured-1"}

    assert against_baseline(project, {"equals": "$baseline"}, answer, answer) == "passed"


@pytest.mark.slow
def test_regrade_does_not_grade_a_blanked_argument_with_a_new_check(project):
    project.write(
        "bot.py",
        """
        from nofluke import ToolCall, Trace
        def answer(text):
            return Trace(output="ok", tool_calls=[ToolCall("login", {"password": "hush-regrade"})])
        """,
    )
    suite = "agent: bot.py:answer\ntrials: 1\ncases: [{input: a, checks: [CHECK]}]"
    project.run(suite.replace("CHECK", "{equals: ok}"))
    project.write(
        "suite.yaml", suite.replace("CHECK", "{not_called: {tool: login, args: {password: hush-regrade}}}")
    )

    regraded = project.cli("regrade", "latest", "--json")

    assert (regraded.code, regraded.json["trials"]["ungraded"]) == (3, 1)


def test_the_same_answer_of_two_variants_is_a_tie_although_the_first_was_stored_blanked(project):
    suite = Suite(
        agent=lambda text, style="": "use Bearer hush1pair2wise",
        variants={"a": {"params": {"style": "a"}}, "b": {"params": {"style": "b"}}},
        judge=lambda prompt: pytest.fail("the judge was asked"),
        trials=1,
        checks=[{"contains": "use"}, {"judge": {"pairwise": {"variant": "a"}}}],
        cases=[Case(input="a")],
    )

    nofluke.run(suite, variant=["a", "b"], out="rows.jsonl")

    assert "they are the same" in (project.folder / "rows.jsonl").read_text()


def test_a_baseline_still_knows_a_case_whose_id_once_held_a_password(project):
    def suite(agent, **case):
        cases = [nofluke.Case(input="password=hunter22x please", **case)]
        return nofluke.Suite(agent=agent, checks=[{"equals": "ok"}], cases=cases, gate={"baseline": "b.json"})

    nofluke.accept(suite(lambda _: "ok", id="password-hunter22x-pleas-3ciy3jlri"))
    run = project.run(suite(lambda _: "ok"))

    assert run.rows[0]["case"] == "password-secret-please-3ciy3jlri"
    assert (run.verdict, run.to_dict()["comparison"]["cases_compared"]) == ("passed", 1)
    assert project.run(suite(lambda _: "no")).verdict == "failed"
