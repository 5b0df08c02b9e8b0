import json
import re

import pytest
from media import PNG, asking_about
from servers import AGENTBASE_DONE, agentbase_step, completion, stream
from support import DATA, ROOT, needs_data

import nofluke
from nofluke import NoflukeError, Suite, ToolCall, Trace
from nofluke.features.improve.skill_test import prepare_skill
from nofluke.reports.documents import runs_document
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.workflows.options import Options
from nofluke.workflows.results import result_of
from nofluke.workflows.run import execute

pytest_plugins = ["servers"]

SKILL = "---\nname: greet\ndescription: Use when: anyone says hello\n---\nAlways say ahoy.\n"
EVAL = {"id": 1, "prompt": "Greet me.", "expectations": ["Says ahoy"]}


def verdicts(prompt):
    """A simulated judge: an item holds if its last word is in the output."""
    output = re.search(r'name="output">\n(.*?)\n</data', prompt, re.S)[1]
    items = re.findall(r"^(\d+)\. (.+)$", prompt.rpartition("</data")[2], re.M)
    return {
        "items": [{"item": int(n), "reason": "seen", "pass": text.split()[-1] in output} for n, text in items]
    }


class Judge(list):
    """Keeps the prompts that it is given."""

    def keys(self):
        return {"agent": {"python": lambda prompt: self.append(prompt) or verdicts(prompt)}}


def has_skill():
    return (nofluke.current().folder / ".claude/skills/greet/SKILL.md").exists()


def follows_it(_):
    return "ahoy" if has_skill() else "hello"


def write_skill(project, *evals):
    project.write("greet/SKILL.md", SKILL)
    project.write("greet/evals/evals.json", json.dumps({"skill_name": "greet", "evals": evals or [EVAL]}))


def try_skill(project, agent, *, path="greet", install_at=None, flags=None, **keys):
    """What `nofluke skill --json` prints."""
    options = Options(**flags or {})
    suite = Suite(**{"agent": agent, "judge": Judge().keys()} | keys)
    group = prepare_skill(project.folder / path, suite, install_at, options)
    with Store(options.store, create=True) as store:
        run_to_end(execute([group], store, options, Watcher()))
        return runs_document([result_of(store, job.run).summary for job in group])


def folders_seen(project, **keys):
    """The files that the agent finds, without the skill and with it."""
    seen = []

    def agent(_):
        folder = nofluke.current().folder
        seen.append(sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()))
        return "ahoy"

    try_skill(project, agent, trials=1, concurrency=1, **keys)
    return seen


@pytest.mark.slow
def test_the_example_earns_its_place_and_show_and_the_benchmark_agree(project):
    example = ROOT / "examples/skill"
    flags = ["--suite", example / "suite.yaml", "--seed", 1, "--store", "s.db", "--benchmark", "b.json"]

    finished = project.cli("skill", example / "release-notes", *flags)

    assert finished.code == 0, finished.out + finished.err
    assert "3 cases, 60 trials" in finished.out
    assert "Pass either way, so they cannot show a gain: one-fix" in finished.out
    assert "PASSED  The skill earns its place" in finished.out
    assert project.cli("show", "--store", "s.db").out == finished.out
    benchmark = json.loads((project.folder / "b.json").read_text())
    assert (benchmark["metadata"]["evals_run"], benchmark["metadata"]["runs_per_configuration"]) == (
        [1, 2, 3],
        10,
    )
    first = benchmark["runs"][0]
    assert (first["eval_id"], first["configuration"], first["run_number"]) == (1, "with_skill", 1)
    assert first["expectations"][1] == {
        "text": 'Mentions the fix to "undo"',
        "passed": True,
        "evidence": "'undo' is there",
    }
    with_skill, without, delta = benchmark["run_summary"].values()
    assert f"{without['pass_rate']['mean']:.2f} -> {with_skill['pass_rate']['mean']:.2f}" in finished.out
    assert re.fullmatch(r"\+0\.\d\d", delta["pass_rate"])


@pytest.mark.slow
def test_a_command_that_ignores_the_skill_exits_with_1(project):
    project.write("greet/SKILL.md", SKILL)
    suite = {
        "agent": {"command": ["cat"]},
        "cases": [{"id": "hi", "input": "hi", "checks": [{"equals": "hi"}]}],
    }
    project.write("greet/evals/nofluke.yaml", json.dumps(suite))

    finished = project.cli("skill", "greet", "--json")

    assert (finished.code, finished.json["skill"]["pass_either_way"]) == (1, ["hi"])
    assert "every trial passes either way" in finished.json["reason"]


def test_a_model_gets_the_skill_after_its_own_system_prompt_in_every_other_call(project, serve):
    def reply(asked):
        system = asked.body["messages"][0]["content"]
        usage = {"prompt_tokens": len(system), "completion_tokens": 1}
        return completion("ahoy" if "ahoy" in system else "hello", usage=usage)

    server = serve(reply)
    write_skill(project)
    project.write("greet/references/more.md", "More.")

    found = try_skill(project, server.agent(system="Be brief."), concurrency=1)

    systems = [asked.body["messages"][0]["content"] for asked in server.requests]
    assert systems == ["Be brief.", f"Be brief.\n\n{SKILL.strip()}"] * 10
    assert (found["verdict"], found["skill"]["added"]["tokens"]) == ("passed", len(SKILL) + 1)
    assert "gets only SKILL.md, not the skill's 1 other file" in found["runs"][1]["warnings"][0]


def test_agentbase_gets_the_skill_as_its_system_prompt(project, serve):
    server = serve(stream(*agentbase_step(1, text="ahoy"), AGENTBASE_DONE))
    write_skill(project)

    try_skill(project, {"agentbase": {"mode": "fast"}, "base_url": server.url}, trials=1, concurrency=1)

    asked = [(one.body["mode"], one.body.get("system")) for one in server.requests]
    assert asked == [("fast", None), ("fast", SKILL.strip())]


def test_the_agent_gets_the_folder_without_the_evals_by_any_route(project):
    write_skill(project, EVAL | {"files": ["evals/files/in.txt", "SKILL.md", "references/more.md"]})
    for name in (
        "evals/files/in.txt",
        "evals/answers.md",
        "references/more.md",
        ".git/objects/1",
        "old/benchmark.json",
    ):
        project.write(f"greet/{name}", "text")
    (project.folder / "greet/shortcut").symlink_to("evals")
    (project.folder / "greet/hints.json").symlink_to("evals/evals.json")
    (project.folder / "greet/references/up").symlink_to("../..")

    without, with_skill = folders_seen(project, install_at="skills/hi")

    assert without == ["in.txt"]
    assert with_skill == ["in.txt", "skills/hi/SKILL.md", "skills/hi/references/more.md"]


def test_a_suite_inside_the_skill_is_not_copied_with_it(project):
    project.write("greet/SKILL.md", SKILL)
    project.write("greet/tests/answers.txt", "ahoy")
    agent = {"command": ["find", ".", "-type", "f"]}
    case = {"input": "hi", "checks": [{"equals": "./.claude/skills/greet/SKILL.md"}]}
    suite = project.write("greet/tests/suite.yaml", json.dumps({"agent": agent, "cases": [case]}))

    _, with_skill = prepare_skill(project.folder / "greet/SKILL.md", suite, None, Options())

    assert list(with_skill.plan.cases[0].files) == [".claude/skills/greet/SKILL.md"]


@pytest.mark.parametrize(
    ("install_at", "name"), [(None, "rules.md"), ("AGENTS.md", "AGENTS.md"), ("docs/", "docs/rules.md")]
)
def test_a_plain_prompt_file_works_as_a_skill(project, install_at, name):
    project.write("rules.md", "Always say ahoy.")
    cases = [{"input": "hi", "checks": [{"equals": "ahoy"}]}]

    assert folders_seen(project, path="rules.md", install_at=install_at, cases=cases) == [[], [name]]


def test_neither_the_agent_nor_the_judge_is_told_the_answer_or_the_side(project):
    write_skill(project, EVAL | {"expected_output": "SECRET", "trap": "SECRET", "description": "SECRET"})
    judge, asked = Judge(), []

    def agent(task):
        asked.append(task)
        (nofluke.current().folder / "card.txt").write_text("a greeting card")
        calls = [ToolCall("Bash", {"command": "ls -a"}, ".\n" + ".claude\n" * has_skill() + "card.txt")]
        messages = [{"role": "user", "content": task}]
        if has_skill():
            calls.append(ToolCall("Skill", {"skill": "greet"}, "Launching"))
            calls.append(ToolCall("Read", {"path": "/w/.claude/skills/greet/SKILL.md"}, SKILL))
            messages.append({"role": "user", "content": SKILL})
        return Trace(output="ahoy", tool_calls=calls, messages=messages)

    own = {"judge": {"checklist": ["Is ahoy"], "tool_calls": True}}
    found = try_skill(project, agent, judge=judge.keys(), trials=1, concurrency=1, checks=[own])

    assert asked == ["Greet me."] * 2
    assert len(judge) == 4 and judge[:2] == judge[2:]
    assert "ls -a" in judge[1] and "a greeting card" in judge[1]
    assert "SECRET" not in "".join(judge)
    with Store(Options().store) as store:  # The trace itself keeps every call.
        (trial,) = result_of(store, store.find_run(found["runs"][1]["run"])).trials()
    assert len(trial.trace.tool_calls) == 3


def test_the_side_without_the_skill_is_held_to_no_gate_but_the_other_is(project):
    write_skill(project, EVAL, {"id": 2, "prompt": "Wave.", "assertions": [{"text": "Says goodbye"}]})

    met = try_skill(project, follows_it, gate={"pass_rate": 0.5, "baseline": "absent.json"})
    missed = try_skill(project, follows_it, gate={"pass_rate": 0.9})

    assert (met["verdict"], met["skill"]["fail_either_way"]) == ("passed", ["eval-2"])
    assert [run["verdict"] for run in missed["runs"]] == ["passed", "failed"]
    assert missed["reason"] == "The pass rate is 50%, below the threshold of 90%."


def test_a_gain_shows_in_the_score_of_a_checklist_that_is_never_met_in_full(project):
    write_skill(project, EVAL | {"expectations": ["Says ahoy", "Says goodbye"]})

    found = try_skill(project, follows_it)

    assert found["reason"].startswith("The skill earns its place: the score rose from 0.00 to 0.50")


def test_a_higher_score_is_no_gain_if_fewer_trials_pass(project):
    write_skill(project, EVAL | {"expectations": [f"Says {word}" for word in "abcdefghij"]})

    def agent(_):
        return "abcdefghi" if has_skill() else "" if nofluke.current().index else "abcdefghij"

    found = try_skill(project, agent)

    assert found["runs"][1]["comparison"]["score"]["p"] < 0.001
    assert found["verdict"] == "failed"


def outage_without_it(_):
    if not has_skill():
        raise nofluke.Ungraded("the provider is down")
    return "ahoy"


@pytest.mark.parametrize(
    ("agent", "trials", "verdict", "reason"),
    [
        (lambda _: "hello" if has_skill() else "ahoy", 10, "failed", "makes things worse"),
        (lambda _: "hello", 10, "failed", "no trial passes either way"),
        (outage_without_it, 10, "undecided", "10 ungraded trials could change"),
        (follows_it, 2, "undecided", "so few trials"),
    ],
)
def test_only_a_clear_gain_passes(project, agent, trials, verdict, reason):
    write_skill(project)

    found = try_skill(project, agent, trials=trials)

    assert found["verdict"] == verdict
    assert reason in found["reason"]


@pytest.mark.parametrize(
    ("crashes", "otherwise", "verdict"),
    [(20, "ahoy", "undecided"), (16, "hello", "undecided"), (9, "ahoy", "undecided"), (4, "hello", "passed")],
)
def test_a_gain_must_hold_without_the_crashes_of_the_other_side(project, crashes, otherwise, verdict):
    def agent(_):
        if has_skill():
            return "ahoy"
        if nofluke.current().index < crashes:
            raise FileNotFoundError(".claude/skills")
        return otherwise

    write_skill(project)

    found = try_skill(project, agent, trials=20)

    assert found["verdict"] == verdict
    said = f"{crashes} of 20 trials of without_skill ended in an error"
    assert (said in found["reason"]) == (verdict == "undecided")


@pytest.mark.slow
@pytest.mark.parametrize(("without", "code"), [("right", 1), ("wrong", 0)])
def test_a_regrade_still_holds_the_skill_to_the_other_side(project, without, code):
    project.write("sk/SKILL.md", SKILL)
    command = ["sh", "-c", f"test -d .claude && echo right || echo {without}"]
    suite = {"agent": {"command": command}, "cases": [{"input": "hi", "checks": [{"equals": "right"}]}]}
    project.write("s.yaml", json.dumps(suite))
    before = project.cli("skill", "sk", "--suite", "s.yaml", "--json")

    again = [project.cli("regrade", "with_skill", "--json") for _ in range(2)]

    assert {(done.code, done.json["reason"]) for done in (before, *again)} == {(code, before.json["reason"])}


def test_the_suites_cases_run_too_and_its_checks_on_expected_leave_the_evals_alone(project):
    write_skill(project, EVAL | {"expectations": ["$input ahoy"]})
    cases = [{"id": "own", "input": "hi", "expected": "ahoy"}]

    found = try_skill(project, follows_it, cases=cases, checks=[{"equals": "$expected"}])

    assert found["runs"][1]["comparison"]["improved"] == ["own", "eval-1"]


def test_a_run_that_ran_out_of_money_resumes_unless_the_skill_changed(project):
    project.write("greet/SKILL.md", SKILL)
    keys = {"judge": None, "cases": [{"input": "hi", "checks": [{"equals": "ahoy"}]}]}

    def agent(task):
        return Trace(output=follows_it(task), cost=1)

    assert try_skill(project, agent, flags={"max_cost": 6}, **keys)["verdict"] == "undecided"
    project.write("greet/SKILL.md", "Say something else.\n")
    with pytest.raises(NoflukeError, match="the skill changed"):
        nofluke.run(Suite(agent=agent, **keys), resume="latest")
    project.write("greet/SKILL.md", SKILL)
    resumed = nofluke.run(Suite(agent=agent, **keys), resume="latest")

    assert resumed.reason.startswith("The skill earns its place")
    assert [run.to_dict()["trials"]["total"] for run in resumed.runs] == [10, 10]


def test_a_model_gets_the_text_of_an_evals_files_on_both_sides(project, serve):
    server = serve(completion("ahoy"))
    write_skill(project, EVAL | {"files": ["evals/files/names.txt"]})
    project.write("greet/evals/files/names.txt", "Ada")

    try_skill(project, server.agent(), trials=1)

    asked = [one.body["messages"][-1]["content"] for one in server.requests]
    assert asked == ['Greet me.\n\n<file name="names.txt">\nAda\n</file>'] * 2
    project.write("greet/evals/files/names.txt", b"\xff\xd8")
    with pytest.raises(NoflukeError, match=r"eval 1: .* names\.txt cannot be sent as text"):
        try_skill(project, server.agent())


def test_a_model_gets_an_evals_image_as_an_image(project, serve):
    server = serve(completion("ahoy"))
    write_skill(project, EVAL | {"files": ["evals/files/face.png"]})
    project.write("greet/evals/files/face.png", PNG)

    try_skill(project, server.agent(), trials=1)

    assert [one.body["messages"][-1:] for one in server.requests] == [asking_about(PNG, "Greet me.")] * 2


@needs_data
@pytest.mark.parametrize(
    ("name", "evals", "items"),
    [
        ("expectations", 3, 11),
        ("assertions-strings", 6, 37),
        ("assertions-text", 4, 13),
        ("assertions-id-text", 12, 60),
        ("assertions-id-text-bare-list", 11, 52),
        ("expected-output-only", 32, 32),
    ],
)
def test_public_evals_run_against_a_loopback_model(project, serve, name, evals, items):
    project.write("greet/SKILL.md", SKILL)
    project.write("greet/evals/evals.json", (DATA / f"formats/skill-evals/{name}.json").read_bytes())
    agent, judged = serve(completion("An answer.")), []

    def judge(asked):
        judged.append(verdicts(asked.body["messages"][-1]["content"]))
        return completion(json.dumps(judged[-1]), model="judge")

    found = try_skill(project, agent.agent(), judge=serve(judge).agent(), trials=1)

    assert [run["trials"]["passed"] + run["trials"]["failed"] for run in found["runs"]] == [evals, evals]
    assert sum(len(reply["items"]) for reply in judged) == 2 * items
    missing = [warning for warning in found["runs"][1]["warnings"] if "lacks files" in warning]
    assert ["references/template-map.md" in warning for warning in missing] == [True] * (evals == 32)


@pytest.mark.parametrize(
    ("evals", "message"),
    [
        ([{"id": 7, "expectations": ["x"]}], "evals.json, eval 7: the eval has no prompt"),
        ([{"prompt": "hi"}], "has nothing to judge"),
        ([{"prompt": "hi", "expected_output": "x", "expectatons": ["x"]}], "did you mean expectations"),
        ([EVAL | {"expectations": [{"name": "x"}]}], "one of `expectations` is"),
        ([EVAL, EVAL], "two evals are called 'eval-1'"),
        (["hi"], "the eval is 'hi'"),
        ([EVAL | {"files": ["../outside.txt"]}], "is not a path inside the skill"),
        ([EVAL | {"files": ["evals"]}], "would show the agent the evals"),
        ([EVAL | {"files": ["evals/evals.json"]}], "would show the agent the evals"),
    ],
)
def test_a_bad_eval_is_named(project, evals, message):
    write_skill(project, *evals)
    project.write("outside.txt", "text")

    with pytest.raises(NoflukeError, match=message):
        try_skill(project, follows_it)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"judge": None}, "need a judge"),
        ({"path": "greet/evals"}, "has no SKILL.md"),
        ({"install_at": "../up"}, "not inside the trial's folder"),
        ({"flags": {"out": "greet/results.json"}}, "would become part of the skill"),
        ({"agent": {"http": "http://127.0.0.1/"}}, "no way to give a skill to this `http` agent"),
        ({"agent": {"model": "openai:m", "system": {"file": "greet/SKILL.md"}}}, "both runs would have it"),
        (
            {"cases": [{"input": "hi", "files": ["greet"], "checks": [{"equals": "x"}]}]},
            "both runs would have it",
        ),
    ],
)
def test_a_test_that_could_not_be_fair_is_refused_before_it_runs(project, keys, message):
    write_skill(project)
    suite = {"agent": follows_it, "judge": Judge().keys()} | keys
    path, install_at, flags = (suite.pop(key, None) for key in ("path", "install_at", "flags"))

    with pytest.raises(NoflukeError, match=message):
        prepare_skill(project.folder / (path or "greet"), Suite(**suite), install_at, Options(**flags or {}))
