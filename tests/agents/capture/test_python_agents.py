"""Capturing Python agents, whose worker processes and clients outlive a trial."""

import json
import os
import shutil

import pytest
from capturing import BOTS, KEY, assert_each_has_its_own_calls, order_cases, provider
from servers import HANG, completion, failure
from support import needs_providers

from nofluke import Case, Suite

pytest_plugins = ["servers"]
pytestmark = pytest.mark.slow

ANY = {"min_length": 0}
WAYS = ["chat", "chat_stream", "responses", "responses_stream", "messages", "messages_stream"]
CLIENT = """
import asyncio, json, os, threading, time, urllib.request
import nofluke

URL = os.environ["OPENAI_BASE_URL"]

def ask(*messages):
    body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
    return json.load(urllib.request.urlopen(URL + "/chat/completions", body))["choices"][0]["message"]
"""


@pytest.fixture
def upstream(project, serve, monkeypatch):
    """Return a function that starts a server, and makes it the provider."""

    def start(*replies):
        server = serve(*replies)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        return server

    return start


def run_bot(project, code, *inputs, checks=(ANY,), **keys):
    project.write("client.py", CLIENT)
    project.write("bot.py", code)
    cases = [Case(input=one, checks=list(checks)) for one in inputs]
    agent = {"python": "bot.py:answer", "capture": True}
    return project.run(Suite(agent=agent, cases=cases, **{"trials": 1, "concurrency": 1} | keys))


@needs_providers
def test_agents_on_the_real_sdks_are_captured_and_replayed_each_call_in_its_own_trial(project, upstream):
    server = upstream(provider)
    shutil.copy(BOTS / "with_sdks.py", project.folder)
    agent = {"python": "with_sdks.py:answer", "capture": True}
    suite = Suite(agent=agent, trials=2, concurrency=8, cases=order_cases(WAYS, each=4))

    recorded = project.run(suite)
    assert_each_has_its_own_calls(recorded.rows)
    assert len(server.requests) == 96
    replayed = project.run(suite, replay=recorded.id)

    assert_each_has_its_own_calls(replayed.rows)
    assert len(server.requests) == 96
    assert os.environ["OPENAI_BASE_URL"] == f"{server.url}/v1"
    stored = [path for path in (project.folder / ".nofluke").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in stored)


def test_an_sdk_retries_through_the_pass_through_and_a_lasting_outage_is_ungraded(project, upstream):
    server = upstream(
        failure(429), failure(500), completion("Hi"), failure(503), failure(503), failure(503), HANG
    )
    bot = """
        from openai import OpenAI

        client = OpenAI()

        def answer(question):
            return client.chat.completions.create(model="gpt-4o", messages=[]).choices[0].message.content
        """

    retried, down, silent = run_bot(project, bot, "a", "b", "c", timeout=4).rows

    assert (retried["status"], retried["trace"]["steps"], retried["tokens"]) == ("passed", 1, 1100)
    host = server.url.removeprefix("http://")
    assert down["status"] == "ungraded" and f"{host} answered 503" in down["reason"]
    assert silent["status"] == "ungraded" and f"waiting for a reply from {host}" in silent["reason"]


def test_the_agents_own_record_and_the_captured_one_count_each_call_once(project, upstream):
    def model(asked):
        calls = [("lookup", {"order": "A7"}), ("weather", {})]
        return completion("Hi") if asked.body["messages"] else completion(None, *calls)

    upstream(model)
    bot = """
        from client import *

        @nofluke.tool
        def log_in():
            pass

        @nofluke.tool
        def lookup(order):
            return {"state": "sent"}

        def answer(way):
            log_in()
            first, second = ask()["tool_calls"]
            if way == "drops the calls":
                return "Hi"
            results = {first["id"]: json.dumps(lookup("A7")), second["id"]: "rain"}
            ask(*({"role": "tool", "tool_call_id": key, "content": text} for key, text in results.items()))
            if way == "states its own":
                return nofluke.Trace("Hi", tool_calls=[nofluke.ToolCall("find")], cost=0.001)
            return "Hi"
        """

    merged, dropped, stated = run_bot(project, bot, "uses tools", "drops the calls", "states its own").rows

    calls = [(call["name"], call.get("result")) for call in merged["tool_calls"]]
    assert calls == [("log_in", None), ("lookup", {"state": "sent"}), ("weather", "rain")]
    assert [call["name"] for call in dropped["tool_calls"]] == ["log_in"]
    assert ([call["name"] for call in stated["tool_calls"]], stated["cost"]) == (["find"], 0.001)
    assert merged["tokens"] == stated["tokens"] == 2200


def test_a_result_that_holds_usage_is_not_counted_twice(project, upstream):
    upstream(completion("Hi"))
    bot = """
        from client import *

        def answer(question):
            ask()
            usage = {"prompt_tokens": 1000, "completion_tokens": 100}
            return nofluke.Trace(messages=[ask() | {"usage": usage, "model": "gpt-4o"}])
        """

    (row,) = run_bot(project, bot, "a").rows

    assert (row["output"], row["trace"]["steps"], row["tokens"]) == ("Hi", 2, 2200)
    assert row["cost"] == pytest.approx(0.007)


@pytest.mark.parametrize(
    "leaves",
    [
        "threading.Thread(target=late).start()",
        "threading.Timer(0.1, late).start()",
        "kept.append(asyncio.create_task(later()))",
    ],
)
def test_a_call_made_after_its_trial_never_lands_in_the_next(project, upstream, leaves):
    upstream(completion("Hi"))
    bot = f"""
        from client import *

        second_began, asked, kept = threading.Event(), threading.Event(), []

        def late():
            second_began.wait()
            ask()
            asked.set()

        async def later():
            while not second_began.is_set():
                await asyncio.sleep(0.01)
            late()

        async def answer(which):
            ask()
            if which == "first":
                kept.append(which)
                {leaves}
            elif kept:
                second_began.set()
                await asyncio.to_thread(asked.wait)
            return "Hi"
        """

    run = run_bot(project, bot, "first", "second")

    assert [row["trace"]["steps"] for row in run.rows] == [1, 1]
    assert "left a thread or a task running" in str(run.to_dict()["warnings"])


def test_a_worker_is_reused_despite_idle_threads_and_a_call_at_import_is_in_no_trial(project, upstream):
    upstream(completion("Hi"))
    bot = """
        from concurrent.futures import ThreadPoolExecutor
        from client import *

        ask()
        pool = ThreadPoolExecutor()

        def answer(question):
            list(pool.map(ask, range(3)))
            return os.getpid()
        """

    rows = run_bot(project, bot, "a", trials=3).rows

    assert len({row["output"] for row in rows}) == 1
    assert [row["trace"]["steps"] for row in rows] == [3, 3, 3]


def test_a_conversation_and_a_check_of_the_folder_work_in_a_worker(project, upstream):
    upstream(completion(None, ("lookup", {})))
    project.write("client.py", CLIENT)
    project.write(
        "bot.py", "from client import *\ndef answer(_): return open('note', 'w').write(json.dumps(ask()))"
    )
    checks = [{"file_exists": "note"}, {"called": "lookup", "turn": 2}]

    row = project.trial({"python": "bot.py:answer", "capture": True}, *checks, turns=["a", "b"])

    assert (row["status"], row["trace"]["steps"]) == ("passed", 2), json.dumps(row)


def test_a_function_that_a_worker_cannot_import_is_refused(project):
    suite = Suite(
        agent={"python": lambda question: question, "capture": True}, cases=[Case(input="a", checks=[ANY])]
    )

    assert "`capture` needs a function that another process can import" in project.refusal(suite)
