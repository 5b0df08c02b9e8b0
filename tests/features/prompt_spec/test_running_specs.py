import json
import re
import shutil

import pytest
from servers import failure
from support import DATA, ROOT, needs_data

import nofluke

pytest_plugins = ["servers"]

BENCHMARKS = """
benchmarks:
  - name: Greets
    messages: [{role: user, content: Hello}]
    evaluationCriteria:
      - {key: polite, type: boolean}
      - {key: own, type: custom, evaluator: "marks.py:mark"}
"""


@pytest.fixture
def lent(project):
    """A spec, and in another folder the suite with its agent."""
    project.write("specs/spec.yaml", BENCHMARKS)
    project.write("specs/marks.py", "def mark(context):\n    return context.output == 'HELLO'\n")
    project.write("app/bot.py", "def answer(question):\n    return question.upper()\n")
    project.write(
        "app/suite.yaml",
        """
        agent: {python: "bot.py:answer"}
        judge: {model: "openai:judge"}
        trials: 3
        cases: [{input: unused, checks: [{equals: never}]}]
        """,
    )


@needs_data
@pytest.mark.parametrize(
    ("name", "benchmarks", "ignored"),
    [
        ("agent-spec.yaml", 1, []),
        ("customer-service.test.yaml", 1, []),
        ("agent-bench-versio2.yaml", 2, ["throwLogic", "errorLogic", "errorHandling"]),
    ],
)
def test_the_formats_own_examples_run(desk, name, benchmarks, ignored):
    path = DATA / "formats/prompt-spec" / name
    desk.calls = [("checkUserAccount", {"userId": "u1"})]

    results = nofluke.run_spec(path, trials=2, verbose=True)

    assert (results["verdict"], results["score"], len(results["benchmarks"])) == ("passed", 1, benchmarks)
    account = results["benchmarks"][0]["details"][0]["tool_calls"][0]["result"]
    assert account["exists"] is True and account["status"] in ("active", "suspended", "pending")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", account["lastLogin"])
    assert re.findall(r"(\w+) \(", " ".join(results["warnings"])) == ignored
    desk.verdicts = {"": False}
    assert nofluke.run(path, trials=2).verdict == "failed"


@pytest.mark.slow
def test_the_command_prints_the_points_and_writes_the_results(desk, project):
    shutil.copytree(ROOT / "examples/prompt_spec", project.folder, dirs_exist_ok=True)
    desk.calls, desk.verdicts = [("findBook", {"title": "Middlemarch"})], {"courtesy": 4}

    done = project.cli("test", "library.yaml", "--trials", 2, "--output", "results.json")

    assert done.code == 0, done.err
    assert re.search(
        r"Finds a book +87.5%  called findBook 1/1  shelf 1/1  courtesy 4/5  brevity 1/1", done.out
    )
    assert done.out.splitlines()[-1].startswith("PASSED")
    assert json.loads((project.folder / "results.json").read_text())["score"] == (7 / 8 + 1) / 2

    desk.calls = []
    done = project.cli("test", "library.yaml", "--benchmark", "Finds a book", "--trials", 2, "--json")

    assert (done.code, done.json["trials"]["failed"]) == (1, 2)
    assert [one["toolCalls"] for one in done.json["benchmarks"]] == [[{"tool": "findBook", "score": 0}]]


def test_a_suite_lends_its_agent_and_judge_and_each_file_keeps_its_own_paths(desk, project, lent):
    project.write("specs/spec.yaml", BENCHMARKS + "gate: {baseline: saved.json}")

    results = nofluke.run_spec("specs/spec.yaml", suite="app/suite.yaml")

    assert [(one["name"], one["passed"]) for one in results["benchmarks"]] == [("Greets", 3)]
    assert (len(desk.asked), len(desk.judged)) == (0, 3)
    assert "--out specs/saved.json" in results["reason"]


def test_a_spec_with_an_agent_takes_only_the_judge(desk, project, serve, lent):
    judge = serve(desk)
    project.write("judge.yaml", f'judge: {{model: "openai:other", base_url: "{judge.url}"}}')
    project.write("specs/spec.yaml", "agent: {model: m}" + BENCHMARKS)

    nofluke.run_spec("specs/spec.yaml", suite="judge.yaml", trials=2)

    assert [request.body["model"] for request in judge.requests] == ["other"] * 2
    assert len(desk.asked) == 2


def test_another_spec_or_a_python_suite_can_lend_the_agent(desk, project, lent):
    desk.answer = "HELLO"
    project.write("agent.yaml", "agent: {model: m}\ntools: {wave: {generate: {template: waved}}}")
    project.write(
        "own.py", "import nofluke\nsuite = nofluke.Suite(agent=lambda text: text.upper(), judge='openai:j')"
    )

    for suite in ("agent.yaml", "own.py", "own.py:suite"):
        assert nofluke.run_spec("specs/spec.yaml", suite=suite, trials=1)["score"] == 1
    assert [body["tools"][0]["function"]["name"] for body in desk.asked] == ["wave"]


@pytest.mark.parametrize(
    ("suite", "keywords", "said"),
    [
        (None, {}, "specs/spec.yaml: this Prompt Spec has no agent"),
        ('agent: {python: "bot.py:answer"}', {}, "specs/spec.yaml:5: this needs a judge"),
        (
            'judge: "openai:j"\n\nagent: {python: "bot.py:anser"}',
            {},
            "app/other.yaml:3: bot.py has no 'anser'",
        ),
        ('agent: {model: "openai:m"}\njugde: {}', {}, "app/other.yaml:2: unknown key 'jugde'"),
        ('agent: {model: "openai:m"}', {"benchmarks": "Greet"}, "'Greet'\n  fix: did you mean Greets?"),
        ('agent: {model: "openai:m"}', {"output_path": "specs/spec.yaml"}, "end its name in .json"),
    ],
)
def test_what_is_missing_is_named_in_the_file_that_lacks_it(desk, project, lent, suite, keywords, said):
    with pytest.raises(nofluke.NoflukeError) as refused:
        nofluke.run_spec(
            "specs/spec.yaml", suite=suite and project.write("app/other.yaml", suite), **keywords
        )

    assert said in str(refused.value)


def test_a_suite_is_not_taken_for_a_spec(project, lent):
    with pytest.raises(nofluke.NoflukeError, match="holds no Prompt Spec"):
        nofluke.run_spec("app/suite.yaml")


@pytest.mark.slow
def test_resume_and_regrade_remember_the_suite(desk, project, serve, lent, monkeypatch):
    judge = serve(desk, failure(401), desk)
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    project.write("specs/spec.yaml", BENCHMARKS + "concurrency: 1")
    with pytest.raises(nofluke.NoflukeError):
        nofluke.run_spec("specs/spec.yaml", suite="app/suite.yaml")

    resumed = project.cli("run", "--resume", "latest", "--json")

    assert (resumed.code, resumed.json["trials"]["passed"], len(desk.judged)) == (0, 3, 3)

    project.write("specs/marks.py", "def mark(context):\n    return 0.25\n")
    for _ in range(2):  # The second time, it is a regrade that has to remember.
        regraded = project.cli("regrade", "--json")
        assert (regraded.code, regraded.json["score"]) == (1, 1.25 / 2)


def test_a_changed_tool_stops_a_resume_but_not_a_comparison(desk, project):
    spec = """
        agent: {model: m}
        tools: {wave: {generate: {template: waved}}}
        benchmarks: [{name: a, variations: [hi], expectedToolCalls: [{tool: wave}]}]
        """
    desk.calls = [("wave", {})]
    before = project.run(spec)
    assert project.run(spec, resume=before.id).id == before.id

    assert "has changed since" in project.refusal(spec.replace("waved", "bowed"), resume=before.id)
    desk.calls = []
    assert nofluke.compare(before, project.run(spec.replace("waved", "bowed"))).regressed == ["a"]
