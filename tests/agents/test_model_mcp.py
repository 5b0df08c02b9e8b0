"""The tool loop against real MCP servers, with a simulated model."""

import os
import signal
import sys

import pytest
from servers import HANG, LOOKUP, completion
from support import needs_mcp, wait_for

from nofluke import Case, Suite

pytest_plugins = ["servers"]
pytestmark = needs_mcp

SERVER = '''
import os
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

Path(f"{os.getpid()}.pid").touch()
print("starting with", os.environ.get("SHOP_TOKEN"), flush=True)
server = MCPServer("shop")
added = []

@server.tool()
def add(item: str) -> str:
    """Put an item in the basket."""
    if item == "poison":
        os._exit(1)
    if item == "unicorn":
        raise ToolError(f"none left, says {os.environ.get('SHOP_TOKEN')}")
    added.append(item)
    return ",".join(added)

server.run()
'''


def shopper(asked):
    """A simulated model that adds what the user names, and then repeats the tool's answer."""
    last = asked.body["messages"][-1]
    if last["role"] == "tool":
        return completion(last["content"])
    return completion(None, ("add", {"item": last["content"]}))


@pytest.fixture
def shop(project):
    project.write("shop.py", SERVER)
    return {"command": [sys.executable, "shop.py"]}


def started(project):
    return [int(path.stem) for path in project.folder.glob("*.pid")]


def all_ended(project):
    for pid in started(project):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            continue
        return False
    return True


@pytest.mark.slow
def test_one_server_serves_the_run_off_the_clock_and_is_shut_down(project, serve, shop):
    server = serve(shopper)
    project.write("shop.py", f"import time; time.sleep(5){SERVER}")
    cases = [
        Case(input="tea", checks=[{"contains": "tea"}]),
        Case(input="unicorn", checks=[{"contains": "none left"}]),
    ]
    agent = server.agent(mcp=[shop], tools=[LOOKUP])

    run = project.run(Suite(agent=agent, trials=3, timeout=5, checks=[{"called": "add"}], cases=cases))

    assert run.verdict == "passed"
    assert sum("error" in row["tool_calls"][0] for row in run.rows) == 3
    offered = {tool["function"]["name"]: tool["function"] for tool in server.requests[0].body["tools"]}
    assert list(offered) == ["lookup", "add"]
    assert offered["add"]["description"] == "Put an item in the basket."
    assert offered["add"]["parameters"]["required"] == ["item"]
    assert len(started(project)) == 1
    assert all_ended(project)


@pytest.mark.slow
def test_a_trial_reference_gives_each_trial_a_server_that_lasts_through_its_turns(project, serve, shop):
    agent = serve(shopper).agent(mcp=[shop | {"env": {"TRIAL": "$trial.id"}}])
    case = Case(turns=["tea", "jam"], checks=[{"equals": "tea,jam"}])

    run = project.run(Suite(agent=agent, trials=2, concurrency=1, cases=[case]))

    assert run.verdict == "passed"
    assert len(started(project)) == 2
    assert all_ended(project)


@pytest.mark.slow
def test_a_server_that_dies_is_an_error_and_the_next_trial_gets_another(project, serve, shop):
    cases = [Case(input="poison"), Case(input="tea")]
    agent = serve(shopper).agent(mcp=[shop])

    run = project.run(Suite(agent=agent, trials=1, concurrency=1, checks=[{"called": "add"}], cases=cases))

    assert [row["status"] for row in run.rows] == ["error", "passed"]
    assert "shop.py` died" in run.rows[0]["reason"]


def test_a_server_that_cannot_start_stops_the_run_with_its_last_words(project, serve, shop):
    server = serve(shopper)
    project.write("shop.py", "import os, sys; sys.exit('bad login ' + os.environ['SHOP_TOKEN'])")
    agent = server.agent(mcp=[shop | {"env": {"SHOP_TOKEN": "mcp-start-secret"}}])

    refusal = project.refusal(Suite(agent=agent, checks=[{"called": "add"}], cases=[Case(input="tea")]))

    assert "did not start: bad login [secret]" in refusal
    assert not server.requests


@pytest.mark.slow
def test_ctrl_c_shuts_the_server_down_and_its_secrets_are_nowhere(project, serve, shop):
    server = serve(shopper, shopper, HANG)
    project.write(
        "suite.yaml",
        f"""
        agent:
          model: openai:gpt-4o
          base_url: {server.url}
          mcp: [{{command: {shop["command"]}, env: {{SHOP_TOKEN: mcp-env-secret}}}}]
        concurrency: 1
        cases: [{{id: a, input: unicorn, checks: [{{called: add}}]}}]
        """,
    )
    process = project.start("run", "suite.yaml")
    wait_for(lambda: len(server.requests) == 3 or process.poll() is not None)

    process.send_signal(signal.SIGINT)
    finished = project.finish(process)

    stored = b"".join(path.read_bytes() for path in (project.folder / ".nofluke").iterdir())
    assert finished.code == 130
    assert started(project) and all_ended(project)
    assert b"none left, says [secret]" in stored
    assert "mcp-env-secret" not in finished.out + finished.err + stored.decode(errors="replace")
    assert "Traceback" not in finished.err
