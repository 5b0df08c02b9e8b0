"""A regrade keeps the judge's verdicts where it would be asked the same question."""

import json
import sqlite3
import sys

import judges
import pytest

import nofluke
from nofluke import Case, Suite, ToolCall, Trace

pytest_plugins = ["servers"]

POLITE = {"judge": {"checklist": ["is polite"]}}
GROUNDED = json.dumps({"items": [{"item": 1, "reason": "it says so", "verdict": "supported"}]})


def agent(_):
    return Trace("Hello.", [ToolCall("look", {}, "a guest")])


@pytest.fixture
def judge(serve):
    """Return a served judge, which likes "Hello." and gives it 7 out of 10."""

    def rule(output, other):
        return {"is polite": True, "tone": 7, "Hi": True, "Bye": False}.get(
            other, "A" if "ll" in output else "B"
        )

    return serve(judges.served(rule))


def suite(server, *checks, settings=None, **case):
    judge = {"model": "openai:gpt-4o", "base_url": server.url, "api_key": "none", **(settings or {})}
    cases = [
        Case(
            **{"id": "a", "input": "Greet me.", "expected": "Hi", "meta": {"min": 6, "other": "Hey."}} | case
        )
    ]
    return Suite(name="s", agent=agent, judge=judge, trials=2, checks=list(checks), cases=cases)


def usage(run):
    judge = run.to_dict()["judge"]
    return judge["calls"], judge["kept"]


def forget_questions(project):
    """Make the store look as an older release left it."""
    with sqlite3.connect(project.folder / ".nofluke" / "runs.db") as db:
        for key, text in db.execute("SELECT rowid, grades FROM trial").fetchall():
            grades = json.loads(text)
            for grade in grades:
                for judgement in grade[4] if len(grade) > 4 else []:
                    del judgement["asked"]
            db.execute("UPDATE trial SET grades = ? WHERE rowid = ?", (json.dumps(grades), key))
    db.close()


@pytest.mark.parametrize(
    "check",
    [
        POLITE,
        {"not_judge": ["is polite"]},
        {"judge": {"criteria": ["tone"], "tool_calls": True}},
        {"judge": {"reference": "$expected"}},
        {"judge": {"pairwise": "Go away."}},
        {"any_of": [{"contains": "never"}, POLITE]},
    ],
)
def test_adding_a_free_check_asks_the_judge_nothing(project, judge, check):
    first = project.run(suite(judge, check))
    asked = len(judge.requests)

    again = nofluke.regrade(first, suite(judge, check, {"contains": "Hello"}), out="again.jsonl")
    once_more = nofluke.regrade(again, suite(judge, check))

    assert len(judge.requests) == asked
    assert usage(again) == usage(once_more) == (0, 2)
    assert again.to_dict()["judge"]["cost"] == 0
    rows = [json.loads(line) for line in (project.folder / "again.jsonl").read_text().splitlines()]
    for before, after in zip(first.rows, rows, strict=True):
        for key in ("passed", "value", "reason"):
            assert after["scores"][0][key] == before["scores"][0][key]


def test_rejudge_asks_afresh(project, judge):
    first = project.run(suite(judge, POLITE))

    assert usage(nofluke.regrade(first, suite(judge, POLITE), rejudge=True)) == (2, 0)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("check", "change"),
    [
        ({"judge": {"reference": "$expected"}}, {"expected": "Bye"}),
        ({"judge": {"checklist": ["is polite"], "prompt": "It is {{expected}}."}}, {"expected": "Bye"}),
        ({"judge": {"criteria": ["tone"], "min": "$meta.min"}}, {"meta": {"min": 8}}),
        ({"judge": {"pairwise": "$meta.other"}}, {"meta": {"other": "Yo."}}),
        (POLITE, {"settings": {"settings": {"temperature": 0.5}}}),
        (POLITE, {"settings": {"system": "Be harsh."}}),
        (POLITE, {"settings": {"prompt": "Be harsh."}}),
    ],
)
def test_a_changed_question_is_asked_again(project, judge, check, change, is_old):
    first = project.run(suite(judge, check))
    if is_old:
        forget_questions(project)

    assert usage(nofluke.regrade(first, suite(judge, check, **change))) == usage(first)


def test_a_renamed_case_keeps_its_verdicts(project, judge):
    first = project.run(suite(judge, POLITE))

    assert usage(nofluke.regrade(first, suite(judge, POLITE, id="renamed"))) == (0, 2)


def test_one_name_on_another_server_is_another_judge(project, judge, serve):
    first = project.run(suite(judge, POLITE))

    again = nofluke.regrade(first, suite(serve(judges.served(lambda *_: False)), POLITE))

    assert (again.verdict, usage(again)) == ("failed", (2, 0))


def test_a_grounded_verdict_is_kept_until_its_context_changes(project):
    def grounded(context):
        cases = [Case(id="a", input="Greet me.", meta={"context": context})]
        checks = [{"judge": {"grounded_in": "$meta.context"}}]
        return Suite(agent=agent, judge=lambda _: GROUNDED, trials=1, checks=checks, cases=cases)

    first = project.run(grounded("Say hello."))

    assert usage(nofluke.regrade(first, grounded("Say hello."))) == (0, 1)
    assert usage(nofluke.regrade(first, grounded("Say nothing."))) == (1, 0)


def test_a_run_of_an_older_release_keeps_its_verdicts(project, judge):
    first = project.run(suite(judge, POLITE))
    forget_questions(project)

    again = nofluke.regrade(first, suite(judge, {"contains": "Hello"}, POLITE))

    assert (again.verdict, usage(again)) == ("passed", (0, 2))


def test_a_skipped_or_missing_verdict_is_asked_for(project, judge):
    skipped = project.run(suite(judge, POLITE, {"contains": "never"}))
    assert usage(nofluke.regrade(skipped, suite(judge, POLITE))) == (2, 0)

    mumbling = Suite(agent=agent, judge=lambda _: "Hm.", trials=1, checks=[POLITE], cases=[Case(input="Hi")])
    assert usage(nofluke.regrade(project.run(mumbling), mumbling)) == (2, 0)


def test_verdicts_outlive_a_regrade_that_skipped_the_judge(project, judge):
    first = project.run(suite(judge, POLITE))
    mistaken = nofluke.regrade(first, suite(judge, POLITE, {"contains": "Helo"}))

    assert usage(nofluke.regrade(mistaken, suite(judge, POLITE, {"contains": "Hello"}))) == (0, 2)


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["rules.py", "verdict.txt"])
def test_a_command_judge_is_asked_again_once_a_file_of_its_is_edited(project, edited):
    project.write("bot.py", "def answer(_): return 'Hello.'")
    project.write("judge.py", "import rules")
    verdict = project.write("verdict.txt", '{"pass": true}')
    project.write("rules.py", f"print(open({str(verdict)!r}).read())")
    text = f"""
        agent: {{python: "bot.py:answer"}}
        judge: {{agent: {{command: ["{sys.executable}", judge.py]}}}}
        trials: 1
        cases: [{{input: Hi, checks: [{{judge: [is polite]}}]}}]
    """
    project.write("suite.yaml", text)
    project.cli("run", "suite.yaml")

    assert "0 calls, 1 earlier verdict kept" in project.cli("regrade").out
    assert project.cli("regrade", "--rejudge", "--json").json["judge"]["kept"] == 0
    project.write(edited, """print('{"pass": false}')""" if edited == "rules.py" else '{"pass": false}')
    assert project.cli("regrade").code == 1


def test_a_file_that_a_python_judge_reads_counts_but_not_one_that_it_writes(project):
    project.write("verdict.txt", '{"pass": true}')
    project.write("calls.txt", "")
    code = """
        from pathlib import Path

        def answer(_): return "Hello."

        def judge(prompt):
            with open("calls.txt", "a") as log:
                log.write("x")
            return Path("verdict.txt").read_text()
    """
    project.write("bot.py", code)
    project.run("""
        agent: bot.py:answer
        judge: {agent: bot.py:judge}
        trials: 1
        cases: [{input: Hi, checks: [{judge: [is polite]}]}]
    """)

    assert usage(nofluke.regrade()) == (0, 1)
    project.write("verdict.txt", '{"pass": false}')
    assert nofluke.regrade().verdict == "failed"


def judged_by(project, verdict, settings=""):
    """Run a suite whose Python judge replies with the value of an expression."""
    project.write("bot.py", "def answer(_): return 'Hello.'")
    code = (
        f"import os\nfrom pathlib import Path\n\ndef judge(prompt, **params):\n    return '1. ' + {verdict}"
    )
    project.write("rules.py", code)
    return project.run(f"""
        agent: bot.py:answer
        judge: {{agent: {{python: "rules.py:judge", params: {{{settings}}}}}}}
        trials: 1
        cases: [{{input: Hi, checks: [{{judge: [is polite]}}]}}]
    """)


@pytest.mark.parametrize(
    ("file", "verdict", "params"),
    [
        ("rubric.xml", "Path('rubric.xml').read_text()", ""),
        ("prompts/tone.md", "Path('prompts', 'ton' + 'e.md').read_text()", ""),
        ("tone.md", "Path(params['rubric']).read_text()", "rubric: tone.md"),
    ],
)
def test_a_judge_is_asked_again_once_any_file_that_it_reads_is_edited(project, file, verdict, params):
    project.write(file, "PASS")
    judged_by(project, verdict, params)

    assert usage(nofluke.regrade()) == (0, 1)
    project.write(file, "FAIL")
    assert nofluke.regrade().verdict == "failed"


def test_a_judge_is_asked_again_once_a_file_that_it_looks_for_exists(project):
    assert judged_by(project, "('FAIL' if Path('strict.md').exists() else 'PASS')")

    project.write("strict.md", "")
    assert nofluke.regrade().verdict == "failed"


def test_a_judge_is_asked_again_once_a_variable_changes_but_not_for_a_new_key(project, monkeypatch):
    monkeypatch.setenv("ANSWER_KEY", "PASS")
    monkeypatch.setenv("JUDGE_API_KEY", "a81Kd02mZq7Lp4")
    judged_by(project, "(os.environ['JUDGE_API_KEY'] and os.environ['ANSWER_KEY'])")

    monkeypatch.setenv("JUDGE_API_KEY", "b92Le13nAr8Mq5")
    assert usage(nofluke.regrade()) == (0, 1)
    monkeypatch.setenv("ANSWER_KEY", "FAIL")
    assert nofluke.regrade().verdict == "failed"


def test_a_header_may_choose_another_judge_but_a_credential_does_not(project, judge):
    def routed(route, token):
        headers = {"X-Route": route, "X-Api-Key": token}
        return suite(judge, POLITE, settings={"settings": {"extra_headers": headers}})

    first = project.run(routed("small", "c03Mf24oBs9Nr6"))

    assert usage(nofluke.regrade(first, routed("small", "d14Ng35pCt0Os7"))) == (0, 2)
    assert usage(nofluke.regrade(first, routed("large", "c03Mf24oBs9Nr6"))) == (2, 0)
