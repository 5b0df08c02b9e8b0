"""Agents on the OpenAI Agents SDK and on Node, captured and replayed. `make test-frameworks` runs this."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from capturing import KEY, assert_each_has_its_own_calls, order_cases, provider
from support import ROOT

pytest_plugins = ["servers"]
pytestmark = pytest.mark.frameworks

HERE = Path(__file__).parent
INSTALLED = ROOT / ".venv-frameworks"
WAYS = ["chat", "chat_stream", "responses", "responses_stream"]


def assert_captured_and_replayed(project, server, python, agent, ways):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "these tests need a network with loopback alone: use `make test-frameworks`"
    cases = order_cases(ways, each=2)
    suite = {"agent": agent | {"capture": True}, "trials": 2, "concurrency": 8, "cases": cases}
    project.write("suite.yaml", json.dumps(suite))
    environment = {"PATH": os.environ["PATH"], "HOME": str(project.folder), "LANG": "C.UTF-8"}
    environment |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
    calls = 2 * 2 * len(cases)

    for flags in ([], ["--replay", "latest"]):
        command = [python, "-m", "nofluke", "run", "suite.yaml", "--out", "rows.jsonl", "--json", *flags]
        finished = subprocess.run(
            command, cwd=project.folder, env=environment, capture_output=True, text=True, timeout=900
        )

        assert finished.returncode == 0, finished.stdout + finished.stderr
        rows = (project.folder / "rows.jsonl").read_text().splitlines()
        assert_each_has_its_own_calls(map(json.loads, rows))
        assert len(server.requests) == 2 * len(rows) == calls
        summary = json.loads(finished.stdout)
        assert summary["warnings"] == []
    assert (summary["replay"]["replayed"], summary["replay"]["live"]) == (calls, 0)


def test_the_openai_agents_sdk_is_captured_and_replayed(project, serve):
    shutil.copy(HERE / "bots/captured_openai_agents.py", project.folder / "bot.py")
    python, agent = INSTALLED / "openai_agents/bin/python", {"python": "bot.py:answer"}

    assert_captured_and_replayed(project, serve(provider), python, agent, [*WAYS, "whole_result"])


def test_openais_node_sdk_is_captured_and_replayed(project, serve):
    shutil.copy(HERE / "node/bot.mjs", project.folder)
    (project.folder / "node_modules").symlink_to(INSTALLED / "node/node_modules")
    agent = {"command": ["node", "bot.mjs"]}

    assert_captured_and_replayed(project, serve(provider), sys.executable, agent, WAYS)
