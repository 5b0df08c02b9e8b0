"""The suites and programs that the first release documented still run, unchanged.

first_release/examples is that release's examples folder, and first_release/manual has the code blocks of its
manual, in a folder for each page. Never edit or remake them. A block that was only a part of a suite is
completed here, and a hosted service is replaced by a server on loopback.
"""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import judges
import pytest
from ruamel.yaml import YAML
from servers import AGENTBASE_DONE, agentbase_step, completion, stream
from support import needs_mcp

import nofluke

pytest_plugins = ["servers"]

FILES = Path(__file__).with_name("first_release")
REFUNDS_AGENT = 'agent: {python: "examples/refunds/bot.py:answer", params: {slip_rate: 0}}\n'
SORRY_CASE = "cases: [{input: My parcel is late., checks: [{contains: sorry}]}]\n"
SORRY_BOT = "def answer(question): return 'I am sorry.'"


@pytest.fixture(autouse=True)
def examples(project):
    shutil.copytree(FILES / "examples", project.folder / "examples")


@pytest.fixture
def provider(project, serve, monkeypatch):
    """Return a function that starts a simulated OpenAI server with the given replies."""

    def start(*replies):
        server = serve(*replies)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "simulated-key")
        return server

    return start


def save_page(page):
    shutil.copytree(FILES / "manual" / page, Path.cwd(), dirs_exist_ok=True)


def block(name):
    return (FILES / "manual" / name).read_text()


def replace_in(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def python(*args):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def approve_everything(asked):
    return judges.served(lambda *_: True)(asked)


@pytest.mark.parametrize(
    ("page", "suite"),
    [
        ("readme", "refunds.yaml"),
        ("readme", "examples/refunds/suite.yaml"),
        ("readme", "examples/pytest/loans.eval.yaml"),
        ("suites", "suite.yaml"),
        ("suites", "cancel.yaml"),
        ("checks", "suite.yaml"),
        ("agents", "python.yaml"),
        ("agents", "command.yaml"),
        ("agents", "recorded.yaml"),
        ("comparing", "refunds.yaml"),
        ("python", "sums.py"),
    ],
)
def test_a_suite_passes(project, page, suite):
    save_page(page)

    run = project.run(suite, seed=1, concurrency=60)

    assert run.verdict == "passed"
    assert run.pass_rate > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai"])
def test_a_frameworks_example_passes(project, framework):
    assert project.cli("run", f"examples/{framework}/suite.yaml").code == 0


def test_the_sandboxed_suite_loads():
    save_page("agents")

    assert nofluke.run("sandboxed.yaml", dry_run=True).to_dict()["calls"] == 3


def test_the_python_program_compares_two_runs():
    save_page("python")

    first, second = python("sums.py").splitlines()

    assert first.startswith("passed 1.0 ")
    assert second == "no_clear_difference"


@pytest.mark.slow
def test_the_tutorials_commands_catch_the_case_that_it_breaks(project):
    save_page("tutorial")
    assert project.cli("run", "nofluke.yaml", "--seed", 1).code == 3
    assert project.cli("baseline", "--out", "router.baseline.json").code == 0
    assert project.cli("run", "nofluke.yaml", "--seed", 2).code == 0
    replace_in("router.py", '"invoice", ', "")

    broken = project.cli("run", "nofluke.yaml", "--seed", 3, "--json")

    assert (broken.code, broken.json["comparison"]["regressed"]) == (1, ["copy"])


@pytest.mark.slow
def test_the_commands_that_compare_runs_and_variants(project):
    save_page("comparing")
    project.cli("run", "refunds.yaml", "--seed", 1, "--name", "monday")
    project.cli("run", "refunds.yaml", "--seed", 2, "--variant", "hasty")

    assert project.cli("compare", "monday", "latest").code == 1
    assert len(project.cli("history", "--json").json["runs"]) == 2
    assert "Held out" in project.cli("run", "refunds.yaml", "--seed", 4, "--holdout").out


def test_a_baseline_serves_its_gate_drift_and_saved_outputs(project):
    save_page("baselines")
    assert project.run("refunds.yaml", seed=1, concurrency=60).verdict == "undecided"
    assert project.cli("baseline", "--out", "refunds.baseline.json").code == 0
    assert project.run("refunds.yaml", seed=3, concurrency=60).verdict == "passed"
    suite = YAML().load(Path("refunds.yaml"))
    for name in ("drift.yaml", "saved_outputs.yaml"):
        suite.update(YAML().load(Path(name)))

    run = project.run(project.write("all.json", json.dumps(suite)), seed=3, trials=2, case=["too-late"])

    assert [row["status"] for row in run.rows] == ["passed"] * 2


def test_the_gate_with_every_kind_of_threshold(project):
    case = "{input: Refund order 1234., tags: [billing], checks: [{not_contains: uuid, name: no-uuid}]}"

    run = project.run(f"{REFUNDS_AGENT}cases: [{case}]\n{block('gates/gate.yaml')}")

    verdicts = sorted(gate["verdict"] for gate in run.to_dict()["gates"])
    assert verdicts == ["passed", "passed", "passed", "undecided"]  # It has no baseline yet.


def test_an_isolated_agent_passes(project):
    project.write("bot.py", SORRY_BOT)

    assert project.run(block("isolation/isolate.yaml") + SORRY_CASE, trials=1).verdict == "passed"


def test_a_human_check_waits_for_a_person(project):
    assert (
        project.run(REFUNDS_AGENT + block("judges/human.yaml") + "cases: [{input: Hi}]").verdict
        == "undecided"
    )


@pytest.mark.slow
def test_the_similarity_checks_load(project):
    start = "agent: {command: [cat]}\ngate: {baseline: none.json}\ncases: [{input: a, expected: a}]\n"
    project.write("suite.yaml", f"{start}checks:\n{block('checks/similar.yaml')}")

    assert nofluke.run("suite.yaml", dry_run=True).to_dict()["calls"] == 10


def test_a_case_with_a_condition_runs(project):
    save_page("suites")

    run = project.run(block("suites/suite.yaml") + block("suites/condition.yaml") + '    expected: "9:00"\n')

    assert {row["status"] for row in run.rows if row["case"] == "follow-up"} == {"passed"}


def test_a_kept_case_runs(project):
    run = project.run(f"agent: {{command: [echo, approved]}}\n{block('keep/kept.yaml')}")

    assert (run.verdict, len(run.rows)) == ("passed", 20)


def test_recorded_traces_are_graded(project):
    save_page("traces")
    call = {"id": "1", "function": {"name": "lookup_order", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "Sent."}]
    project.write("traces/monday.json", json.dumps(messages))

    assert [row["status"] for row in project.run("suite.yaml").rows] == ["passed", "failed"]


def test_a_model_with_a_tool_and_a_price(project, provider):
    def look_up_then_answer(asked):
        if asked.body["messages"][-1]["role"] == "tool":
            return completion("It was sent.")
        return completion(None, ("lookup_order", {"id": "A7"}))

    provider(look_up_then_answer)
    save_page("models")
    assert project.run("suite.yaml").verdict == "passed"
    replace_in("suite.yaml", "  tools:\n", block("models/price.yaml") + "  tools:\n")

    assert project.run("suite.yaml", trials=1).rows[0]["cost"] == pytest.approx(0.0013)


@needs_mcp
def test_a_model_with_an_mcp_server_loads(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    monkeypatch.setenv("SHOP_TOKEN", "never-sent")
    project.write("suite.yaml", block("models/mcp.yaml") + SORRY_CASE)

    assert nofluke.run("suite.yaml", dry_run=True).to_dict()["calls"] == 10


def test_the_chat_example_passes(project, provider):
    provider(completion("Paris, Tokyo or Rome.", usage={"prompt_tokens": 9, "completion_tokens": 6}))

    assert project.run("examples/chat/suite.yaml").verdict == "passed"


def test_a_judged_suite_passes_unless_its_gate_asks_for_calibration(project, provider):
    provider(approve_everything)
    project.write("bot.py", SORRY_BOT)
    suite = YAML().load(block("judges/suite.yaml"))
    suite.update(YAML().load(block("calibration/calibrated.yaml")))

    assert project.run(block("judges/suite.yaml")).verdict == "passed"
    assert project.run(project.write("gated.json", json.dumps(suite))).verdict == "undecided"


def test_the_judge_example_passes_once_its_judge_is_calibrated(project, provider):
    provider(judges.served(lambda output, _: "sorry" in output.lower() or "apolog" in output.lower()))
    suite, record = "examples/judge/suite.yaml", "examples/judge/judge.json"
    assert project.run(suite).verdict == "undecided"

    calibrated = project.cli("calibrate", "examples/judge/labels.csv", "--suite", suite, "--out", record)

    assert calibrated.code == 0, calibrated.out + calibrated.err
    assert project.run(suite).verdict == "passed"


@pytest.mark.parametrize("body", [None, 0, 1], ids=["one question", "messages", "a session"])
def test_an_http_service_is_called(project, serve, monkeypatch, body):
    monkeypatch.setenv("SERVICE_TOKEN", "simulated-token")
    server = serve({"answer": {"text": "sorry"}, "steps": [], "usage": {"usd": 0.5}})
    agent = block("http/service.yaml").replace("https://staging.example.com", server.url)
    case = "{input: Hi, meta: {user: ann}, checks: [{equals: sorry}]}"
    if body is not None:
        agent = agent.replace(
            "  body: {question: $input, user: $meta.user}", block("http/bodies.yaml").splitlines()[body]
        )
        case = "{turns: [Hi], checks: [{equals: sorry}]}"

    (row,) = project.run(f"{agent}cases: [{case}]", trials=1).rows

    assert (row["status"], row["cost"]) == ("passed", 0.5)
    assert "Hi" in server.requests[0].text


def test_an_agentbase_agent_is_called(project, serve, monkeypatch):
    server = serve(stream(*agentbase_step(1, text="I am sorry."), AGENTBASE_DONE))
    monkeypatch.setenv("AGENTBASE_BASE_URL", server.url)
    monkeypatch.setenv("AGENTBASE_API_KEY", "simulated-key")
    project.write("support.md", "Be kind.")

    assert project.run(block("http/agentbase.yaml") + SORRY_CASE, trials=1).verdict == "passed"


@pytest.mark.slow
def test_the_monitor_runs_a_round_with_alerts_and_dashboards(project, serve, monkeypatch):
    bot, hooks = serve("A refund is on its way."), serve("ok")
    for name in ("SLACK_WEBHOOK", "DASHBOARD_URL"):
        monkeypatch.setenv(name, hooks.url)
    monkeypatch.setenv("OPS_TOKEN", "simulated-token")
    save_page("monitor")
    replace_in("watch.yaml", "https://bot.example.com", bot.url)
    replace_in("alerts.yaml", "https://ops.example.com", hooks.url)
    replace_in("dashboards.yaml", "/var/lib/node_exporter/textfile/", "")
    project.cli("run", "watch.yaml", "--trials", 50)
    project.cli("baseline", "--out", "watch.baseline.json")
    assert project.cli("monitor", "watch.yaml", "--once").code == 0
    suite = {}
    for name in ("watch.yaml", "alerts.yaml", "dashboards.yaml"):
        suite.update(YAML().load(Path(name)))

    assert project.cli("monitor", project.write("all.json", json.dumps(suite)), "--once").code == 0
    assert len(hooks.requests) == 1
    assert Path("refunds.prom").exists()


@pytest.mark.slow
def test_the_plugin_example_runs(project, monkeypatch):
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
    python("-m", "pip", "install", *options, "examples/plugin")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    project.write("words.yaml", block("plugins/suite.yaml") + "cases: [{input: Hi}]")

    assert project.cli("run", "examples/plugin/suite.yaml").code == 0
    assert project.cli("run", "words.yaml", "--dry-run").code == 0


@pytest.mark.slow
def test_the_pytest_examples_pass(project):
    shutil.copy(FILES / "manual/pytest/test_loans.py", "examples/pytest")

    assert " 7 passed" in python("-m", "pytest", "examples/pytest", "--nofluke-seed=1")


def test_expect_takes_a_judge(provider):
    server = provider(approve_everything)
    names = {"nofluke": nofluke, "checks": nofluke.checks, "reply": "It is reserved.", "question": "Renew?"}

    runpy.run_path(FILES / "manual/pytest/judged.py", names)

    assert "It is reserved." in server.requests[0].text


def test_the_ab_program_assigns_an_arm():
    logged = []
    names = {
        "user": SimpleNamespace(id="ann"),
        "question": "Hi",
        "PROMPTS": {"control": "Help.", "concise": "Help briefly."},
        "answer": lambda *_, **__: SimpleNamespace(resolved=True, cost=0.5),
        "log": logged.append,
    }

    runpy.run_path(FILES / "manual/ab/assign.py", names)

    assert logged == [{"user": "ann", "arm": "concise", "resolved": True, "cost": 0.5}]


@pytest.mark.slow
def test_the_skill_example_passes(project):
    flags = ["--suite", "examples/skill/suite.yaml", "--seed", 1]

    assert project.cli("skill", "examples/skill/release-notes", *flags).code == 0


def test_the_suite_for_claude_code_loads(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    project.write("bin/claude", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder / "bin"))
    project.write("suite.yaml", block("skills/claude.yaml") + SORRY_CASE)

    assert nofluke.run("suite.yaml", dry_run=True).to_dict()["calls"] == 10


@pytest.mark.slow
def test_the_optimize_example_finds_a_better_prompt(project, monkeypatch):
    command = [sys.executable, "examples/optimize/simulated_model.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("OPENAI_BASE_URL", server.stdout.readline().strip())
            finished = project.cli("optimize", "examples/optimize/suite.yaml", "--max-cost", 1)
        finally:
            server.kill()

    assert finished.code == 0, finished.out + finished.err


def librarian(asked):
    """Reply as the Prompt Spec example's agent, or as a judge that gives it full marks."""
    last = asked.body["messages"][-1]
    if "Reply in this form" in (last["content"] or ""):
        form = last["content"].rpartition("Reply in this form")[2]
        if '"score"' not in form:
            return approve_everything(asked)
        return judges.served(lambda _, item: 5 if "courteous" in item else 100)(asked)
    if last["role"] == "tool":
        return completion("It is on the shelf.")
    return completion(None, ("findBook", {"title": "Middlemarch"}))


@pytest.mark.slow
def test_the_prompt_spec_example_and_program_pass(project, provider):
    provider(librarian)
    shutil.copytree("examples/prompt_spec", project.folder, dirs_exist_ok=True)
    assert project.cli("test", "library.yaml", "--output", "all.json").code == 0
    spec = YAML().load(Path("library.yaml"))
    spec.update(YAML().load(block("prompt-spec/tools.yaml")))
    first, second = spec["benchmarks"]
    second["name"] = "Second try"
    third = {**second, "name": "Third try", **YAML().load(block("prompt-spec/condition.yaml"))}
    project.write("spec.yaml", json.dumps({**spec, "benchmarks": [first, second, third]}))

    runpy.run_path(FILES / "manual/prompt-spec/run_spec.py", {"nofluke": nofluke})

    assert json.loads(Path("results.json").read_text())["verdict"] == "passed"
