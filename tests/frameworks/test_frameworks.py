"""Real frameworks against a simulated model. `make test-frameworks` installs them, and runs this."""

import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from frameworks.model_server import TOKENS_IN, TOKENS_OUT, model_server
from support import ROOT

pytestmark = pytest.mark.frameworks

HERE = Path(__file__).parent
AGENTS = {  # The functions of bots/with_NAME.py.
    "openai_agents": ["answer", "answer_by_chat"],
    "google_adk": ["answer"],
    "crewai": ["answer", "answer_alone"],
    "smolagents": ["answer", "answer_by_code"],
}
ON_ITS_WAY = {"equals": "It is on its way."}


def looked_up(*orders):
    calls = [{"tool": "lookup_order", "args": {"order": order}} for order in orders]
    return {"calls": {"expected": calls, "match": "unordered"}}


CASES = {  # The question, the check, and the status that it should get.
    "answer": ("Where is #A7?", ON_ITS_WAY, "passed"),
    "one call": ("Where is #A7?", looked_up("A7"), "passed"),
    "two calls": ("Where are #B8 and #C9?", looked_up("B8", "C9"), "passed"),
    "no error": ("Where is #A7?", {"no_tool_errors": True}, "passed"),
    "a failed call": ("Where are #A7 and #Z0?", {"no_tool_errors": True}, "failed"),
    "other arguments": ("Where is #A7?", looked_up("B8"), "failed"),
    "no call": ("Where is it?", {"called": "lookup_order"}, "failed"),
    "words of the question": ("Can I get a refund?", {"contains": "refund"}, "failed"),
    "words of the reasoning": ("Where is #A7?", {"contains": "Lyon"}, "failed"),
    "words of the tool": ("Where is #A7?", {"contains": "depot"}, "failed"),
}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Frameworks call out even with their telemetry off, so they run only where they cannot."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "these tests need a network with loopback alone: use `make test-frameworks`"
    with model_server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path_factory.mktemp("home")),
            "LANG": "C.UTF-8",
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "simulated-provider-key",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GOOGLE_API_KEY": "simulated-provider-key",
            "CREWAI_DISABLE_TELEMETRY": "true",
        }
        server.shutdown()


@pytest.mark.parametrize("instrumented", [False, True], ids=["plain", "instrumented"])
@pytest.mark.parametrize("framework", AGENTS)
def test_a_result_returned_as_it_is_gives_the_answer_and_the_calls(
    project, environment, framework, instrumented
):
    # One run for all of a framework's agents, because importing it takes longer than the trials.
    project.write(
        "bot.py",
        f"""
        import inspect
        import with_{framework} as bot

        if {instrumented}:
            bot.instrument()

        def answer(asked):
            return getattr(bot, asked["agent"])(asked["question"])

        async def answer_async(asked):
            return await answer(asked)

        agent = answer_async if inspect.iscoroutinefunction(bot.answer) else answer
        """,
    )
    cases = [
        {"id": f"{agent}: {name}", "input": {"agent": agent, "question": question}, "checks": [check]}
        for agent in AGENTS[framework]
        for name, (question, check, _) in CASES.items()
    ]
    if framework == "openai_agents":
        calls = {"calls": {"expected": [{"tool": "transfer_to_clerk"}, {"tool": "lookup_order"}]}}
        asked = {"agent": "answer_after_handoff", "question": "Where is #A7?"}
        cases.append({"id": "handoff", "input": asked, "checks": [calls, ON_ITS_WAY]})
    suite = {
        "agent": {"python": "bot.py:agent"},
        "trials": 1,
        "concurrency": 4,
        "timeout": 300,
        "cases": cases,
    }
    project.write("suite.yaml", json.dumps(suite))

    finished = subprocess.run(
        [
            ROOT / ".venv-frameworks" / framework / "bin" / "nofluke",
            "run",
            "suite.yaml",
            "--out",
            "rows.jsonl",
        ],
        cwd=project.folder,
        env=environment | {"PYTHONPATH": str(HERE / "bots")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )

    assert finished.returncode == 1, finished.stdout + finished.stderr
    rows = {
        row["case"]: row for row in map(json.loads, (project.folder / "rows.jsonl").read_text().splitlines())
    }
    if framework == "openai_agents":
        assert rows["handoff"]["status"] == "passed", rows["handoff"]["reason"]
    for agent in AGENTS[framework]:
        got = {name: rows[f"{agent}: {name}"] for name in CASES}
        sees_calls = instrumented or agent != "answer_by_code"  # Only spans tell what code called.
        assert {name: row["status"] for name, row in got.items()} == {
            name: status if sees_calls or check.keys() & {"equals", "contains"} else "ungraded"
            for name, (_, check, status) in CASES.items()
        }, json.dumps(got)
        if sees_calls:
            calls = got["a failed call"]["tool_calls"]
            assert sorted((call["args"]["order"], "error" in call) for call in calls) == [
                ("A7", False),
                ("Z0", True),
            ]
            assert "A7 left the depot" in str(got["one call"]["tool_calls"][0]["result"])
        if instrumented or framework != "crewai":
            trace = got["answer"]["trace"]
            assert (trace["steps"], trace["input_tokens"], trace["output_tokens"]) == (
                2,
                2 * TOKENS_IN,
                2 * TOKENS_OUT,
            )
            assert trace["cost"] > 0


@pytest.mark.parametrize("framework", AGENTS)
def test_the_manual_names_the_version_that_is_tried(framework):
    pins = dict(line.split("==") for line in (HERE / "requirements" / f"{framework}.txt").read_text().split())
    package = framework.replace("_", "-")

    assert f"`{package}` {pins[package]}" in (ROOT / "docs/guides/traces.md").read_text()
