import os
from pathlib import Path
from textwrap import dedent

import pytest

import nofluke
from nofluke import NoflukeError
from nofluke.features.keep.workflow import keep as keep_case
from nofluke.files.yaml import read_yaml

BOT = """
import nofluke

def answer(asked):
    said = asked if isinstance(asked, str) else asked[-1]["content"]
    if "crash" in said:
        raise RuntimeError("down")
    return "denied" if "money" in said else "approved"
"""
AGENT = 'agent: {python: "bot.py:answer"}\n'
ONE = AGENT + "trials: 2\ncases:\n  - {id: a, input: my money, checks: [equals: approved]}\n"


@pytest.fixture(autouse=True)
def bot(project):
    project.write("bot.py", BOT)


def keep(case="a", to="kept.yaml", run="latest", **keywords):
    return keep_case(run, case, Path(to), Path(".nofluke/runs.db"), **keywords)


def refusal(*args, **keywords):
    with pytest.raises(NoflukeError) as refused:
        keep(*args, **keywords)
    return str(refused.value)


def last_case(name="kept.yaml"):
    return {key: value for key, value in read_yaml(Path(name))["cases"][-1].items() if key != "kept_from"}


def test_a_kept_case_still_forbids_the_list_of_its_cell(project):
    project.write("cases.csv", "id,input,expected\na,my money,\"['denied', 'no']\"\n")
    project.run(AGENT + "trials: 1\ncases: [{file: cases.csv, checks: [{not_contains: $expected}]}]\n")

    keep()

    assert last_case()["expected"] == ["denied", "no"]
    assert nofluke.run("kept.yaml", trials=1).verdict == "failed"


@pytest.mark.slow
def test_a_failure_becomes_a_case_that_fails_until_the_agent_is_fixed(project):
    failed = project.run(ONE)

    first, second = (
        project.cli("keep", "latest", "a", "--to", "kept.yaml", *flag) for flag in ([], ["--json"])
    )

    assert "Added a to kept.yaml" in first.out
    assert second.json == {"format": 1, "case": "a", "suite": "kept.yaml", "added": False, "warnings": []}
    (case,) = read_yaml(Path("kept.yaml"))["cases"]
    assert case["kept_from"]["run"] == failed.to_dict()["run"]
    assert "denied" in case["kept_from"]["reason"]
    assert project.run("kept.yaml").to_dict()["trials"]["failed"] == 20
    project.write("bot.py", "def answer(asked): return 'approved'")
    assert project.run("kept.yaml").verdict == "passed"


def test_the_same_failure_from_a_later_run_adds_nothing_but_a_new_check_does(project):
    project.run(ONE)
    keep()
    for suite in (ONE, "kept.yaml"):
        project.run(suite)
        assert not keep().added

    project.run(ONE.replace("equals: approved", "contains: sorry"))

    assert keep().id == "a-kept"


def test_a_kept_case_that_was_edited_is_not_added_again(project):
    project.run(ONE)
    keep()
    project.write("kept.yaml", Path("kept.yaml").read_text().replace("my money", "the money"))

    assert not keep().added


@pytest.mark.parametrize(
    ("asked", "kept"),
    [
        ("input: refund", {"input": "my money"}),
        ("turns: [hi, refund]", {"turns": ["hi", "my money"]}),
        (
            "messages: [{role: user, content: refund}]",
            {"messages": [{"role": "user", "content": "my money"}]},
        ),
    ],
)
def test_only_the_wordings_that_failed_are_kept(project, asked, kept):
    case = f"{{id: a, {asked}, variations: [please, my money, more money], checks: [equals: approved]}}"
    project.run(f"{AGENT}trials: 4\ncases: [{case}]\n")

    keep()
    keep(to="one.yaml", trial=2)

    common = {"id": "a", "kind": "regression", **kept, "checks": [{"equals": "approved"}]}
    assert last_case() == common | {"variations": ["more money"]}
    assert last_case("one.yaml") == common
    assert {row["status"] for row in project.run("kept.yaml").rows} == {"failed"}


def test_every_check_and_path_works_from_another_folder(project):
    project.write("evals/cases.csv", "id,input,expected,shape,files\na,my money,0042,shape.json,repo/.\n")
    project.write("evals/repo/order.txt", "1.10")
    project.write("evals/shape.json", '{"type": "object"}')
    project.write("evals/hidden.sh", "grep -q 1.10 order.txt")
    project.write("evals/rubric.txt", "Be fair to {{output}}")
    project.write("evals/rules.py", "def polite(context): return context.case.meta['team'] != 'eu'")
    project.write("evals/referee.py", 'def judge(_): return \'{"items": [{"item": 1, "passed": false}]}\'')
    source = project.write(
        "evals/suite.yaml",
        """
        agent: {python: "../bot.py:answer"}
        judge: {agent: "referee.py:judge"}
        trials: 1
        checks:
          - {equals: $expected, name: right, weight: 2}
          - not_contains: [1.10, True, $$expected, $5]
          - any_of: [python: "rules.py:polite", {not_python: "rules:polite"}]
          - {is_json: true, at: $.x}
        cases:
          - file: cases.csv
            meta: {team: eu}
            tags: billing
            checks:
              - schema: $meta.shape
              - contains: True
              - command: {run: [sh, hidden.sh], files: [hidden.sh]}
              - number: {equals: 1.50, tolerance: 0.1}
                in_file: order.txt
              - {judge: {checklist: [Is kind]}, prompt: {file: rubric.txt}, always: true}
        """,
    )
    (before,) = project.run(source).rows
    (project.folder / "a/b").mkdir(parents=True)

    keep(to="a/b/kept.yaml")

    (after,) = project.run("a/b/kept.yaml", trials=1).rows
    assert (after["status"], after["scores"]) == ("failed", before["scores"])
    case = last_case("a/b/kept.yaml")
    assert case["files"] == {".": "../../evals/repo"}
    assert (case["expected"], case["tags"]) == ("0042", ["billing"])
    assert not keep(to="a/b/kept.yaml", run=before["run"]).added


def test_keeping_into_the_same_suite_repeats_neither_its_id_nor_its_shared_checks(project):
    project.run(ONE.replace("id: a", "id: a, holdout: false") + "holdout: 0.99\nchecks: [min_length: 1]\n")

    keep(to="suite.yaml")

    assert last_case("suite.yaml") == {
        "id": "a-kept",
        "kind": "regression",
        "holdout": False,
        "input": "my money",
        "checks": [{"equals": "approved"}],
    }


def test_a_crash_of_a_variant_is_kept_with_that_variant(project):
    project.write("old.py", "def answer(_): return 'approved'")
    variants = 'variants: {old: {python: "old.py:answer"}, new: {}}\n'
    project.run(ONE.replace("my money", "crash") + variants, variant="new")

    keep(run="new")

    assert project.run("kept.yaml").to_dict()["trials"]["error"] == 20


def test_a_suite_in_python_can_be_kept_from(project):
    suite = """
        from bot import answer
        from nofluke import Case, Suite, checks

        def is_kind(context): return "sorry" in context.output
        suite = Suite(agent=answer, trials=1, cases=[
            Case(id="a", input="my money", checks=[is_kind, checks.Contains("approved", ignore_case=True)]),
            Case(id="b", input="hello", checks=[lambda context: False]),
        ])
        """
    nofluke.run(project.write("suite.py", suite))

    keep()

    assert last_case()["checks"] == [
        {"python": "suite.py:is_kind"},
        {"contains": "approved", "ignore_case": True},
    ]
    assert "no way to name <lambda>" in refusal("b")
    assert project.run("kept.yaml").verdict == "failed"


def said(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("row", "check", "kept"),
    [
        ({"input": "my money", "output": "denied"}, "", {"input": "my money"}),
        ({"messages": said("my money", "denied", "bye")}, "", {"input": "my money"}),
        (
            {"messages": said("hi", "yes?", "my money", "denied")},
            "",
            {"messages": said("hi", "yes?", "my money")},
        ),
        (
            {"messages": said("hi", "yes?", "my money"), "output": "denied"},
            "",
            {"messages": said("hi", "yes?", "my money")},
        ),
        (
            {
                "messages": [
                    {"role": "system", "content": "Be brief"},
                    *said("my money", "denied", "oh", "ok"),
                ]
            },
            ", of: replies",
            {"turns": ["my money", "oh"]},
        ),
    ],
)
def test_a_recorded_failure_is_asked_of_the_real_agent(project, row, check, kept):
    good = {"case": "a", "input": "hello", "output": "approved", "bad": "denied"}
    project.write_rows("live.jsonl", [good, {"case": "a", "bad": "denied", "cost": 0.1, **row}])
    project.run(f"agent: {{recorded: live.jsonl}}\nchecks: [{{not_contains: $meta.bad{check}}}]\n")
    Path("live.jsonl").unlink()  # Logs are rotated.
    assert "this run has no agent to give it" in refusal()
    project.write("kept.yaml", AGENT)

    keep()

    case = last_case()
    assert case == {
        "id": "a",
        "kind": "regression",
        **kept,
        "meta": {"bad": "denied"},
        "checks": case["checks"],
    }
    assert {row["status"] for row in project.run("kept.yaml").rows} == {"failed"}


def test_a_service_that_remembers_gets_a_recorded_conversation_as_turns(project):
    project.write_rows("live.jsonl", [{"case": "a", "messages": said("hi", "yes?", "my money", "denied")}])
    project.run("agent: {recorded: live.jsonl}\nchecks: [equals: approved]\n")
    project.write(
        "kept.yaml", "agent: {http: 'http://127.0.0.1:9/', body: {q: $input, session: $trial.id}}\n"
    )

    keep()

    assert last_case()["turns"] == ["hi", "my money"]


def test_an_agent_whose_key_is_not_at_hand_does_not_stop_it(project):
    project.run(ONE)
    project.write("kept.yaml", "agent: {command: [echo, '${NO_SUCH_VARIABLE}']}\n")

    assert "NO_SUCH_VARIABLE is not set" in keep().warnings[0]
    assert last_case()["input"] == "my money"


@pytest.mark.slow
def test_a_secret_that_only_the_run_knew_stays_out(project, monkeypatch):
    project.write_rows(
        "live.jsonl", [{"case": "a", "input": "hi", "output": "sk-gone-012345", "key": "sk-gone-012345"}]
    )
    project.write("live.yaml", "agent: {recorded: live.jsonl}\nchecks: [not_contains: $meta.key]\n")
    project.write("suite.yaml", ONE.replace("my money", "money for sk-gone-012345"))
    with monkeypatch.context() as during_the_run:
        during_the_run.setenv("GONE_API_KEY", "sk-gone-012345")
        project.cli("run", "suite.yaml", "live.yaml")
    runs = {run["suite"]: run["run"] for run in project.cli("history", "--json").json["runs"]}

    keep(run=runs["suite"])

    assert last_case()["input"] == "money for [secret]"
    assert "$meta.key refers to a secret" in refusal(run=runs["live"])


def test_a_recording_with_no_question_is_refused(project):
    project.write_rows("live.jsonl", [{"case": "a", "output": "denied"}])
    project.run("agent: {recorded: live.jsonl}\nchecks: [equals: approved]\n")

    assert "does not say what case 'a' asked" in refusal()


def test_a_secret_is_blanked_in_the_input_and_refused_in_a_check(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-kept-0123456789")
    project.run(
        AGENT
        + dedent("""
        trials: 1
        checks: [equals: approved]
        cases:
          - {id: a, input: money for sk-kept-0123456789, meta: {auth: [sk-kept-0123456789]}}
          - {id: b, input: money, checks: [not_contains: sk-kept-0123456789]}
          - {id: c, input: money, meta: {k: sk-kept-0123456789}, checks: [not_contains: $meta.k]}
        """)
    )

    assert keep().warnings == ["a secret in the case was written as [secret]"]
    assert "hold a secret" in refusal("b")
    assert "refers to a secret" in refusal("c")
    assert "sk-kept" not in Path("kept.yaml").read_text()


def test_a_new_suite_names_the_agents_variables_but_never_spells_out_a_key(project, monkeypatch):
    monkeypatch.setenv("SHOP", "hunter2-hunter2")
    suite = ONE.replace(AGENT, "agent: {command: [echo, denied], env: {SHOP_TOKEN: '${SHOP}'}}\n")
    project.run(suite)
    keep()
    assert read_yaml(Path("kept.yaml"))["agent"]["env"] == {"SHOP_TOKEN": "${SHOP}"}

    project.run(suite.replace("${SHOP}", "typed-out-in-full"))

    assert "spell out a secret" in refusal(to="other.yaml")
    assert not Path("other.yaml").exists()


def test_a_held_out_case_is_refused(project):
    project.run(ONE.replace("id: a", "id: a, holdout: true"), holdout=True)
    assert "is held out" in refusal()

    project.run(ONE)
    project.write("suite.yaml", ONE.replace("id: a", "id: a, holdout: true"))
    assert "is held out now" in refusal()
    assert not Path("kept.yaml").exists()


def test_what_is_no_failure_or_has_changed_is_refused(project):
    project.run(ONE + "  - {id: good, input: hi, checks: [equals: approved]}\n")

    assert "did not fail" in refusal("good")
    assert "did you mean good?" in refusal("goood")
    assert "trial 9 of case 'a'" in refusal(trial=9)
    assert "works on stored runs" in refusal(run="outcomes.csv")
    project.write("suite.yaml", ONE.replace("my money", "thanks"))
    assert "have changed since run" in refusal()
    project.write("suite.yaml", ONE.replace("approved", "granted"))
    assert "its checks have changed" in keep().warnings[0]


@pytest.mark.slow
def test_a_failure_against_the_baseline_alone_is_refused_since_it_would_pass(project):
    suite = ONE.replace("equals: approved", "min_length: 1, equals: $baseline")
    project.run(suite)
    project.cli("baseline", "--out", "base.json")
    project.write("bot.py", "def answer(_): return 'other'")
    project.run(suite, baseline="base.json")

    assert "failed only against a baseline" in refusal()


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("kept.yaml", "agent: {recorded: live.jsonl}\n", "cannot answer a new case"),
        ("kept.yaml", AGENT + "checks: [equals: $expected]\n", "would not run: $expected is used"),
        ("kept.yaml", "agent: {http: 'http://127.0.0.1:9/'}\n", "would see only its last message"),
        ("kept.yaml", AGENT + "csaes: []\n", "did you mean cases?"),
        ("kept.py", "", "ends in .yaml"),
    ],
)
def test_a_suite_in_which_the_case_would_not_run_is_left_alone(project, name, target, message):
    project.run(ONE.replace("input: my money", "turns: [hi, my money]"))
    path = project.write(name, target)

    assert message in refusal(to=name)
    assert path.read_text() == target


def test_a_full_disk_loses_nothing(project, monkeypatch):
    project.run(ONE)
    path, files = project.write("kept.yaml", AGENT), set(project.folder.iterdir())

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)

    assert "cannot write kept.yaml: No space left" in refusal()
    assert (path.read_text(), set(project.folder.iterdir())) == (AGENT, files)


@pytest.mark.slow
def test_commands_that_keep_at_once_lose_no_case(project):
    cases = ", ".join(f"{{id: c{n}, input: money {n}}}" for n in range(3))
    project.run(f"{AGENT}trials: 1\nchecks: [equals: approved]\ncases: [{cases}]\n")

    started = [project.start("keep", "latest", f"c{n}", "--to", "kept.yaml") for n in range(3)]

    assert [project.finish(process).code for process in started] == [0, 0, 0]
    assert {case["id"] for case in read_yaml(Path("kept.yaml"))["cases"]} == {"c0", "c1", "c2"}
