"""Replay of agents that call their model themselves, with `capture: true`."""

import gzip
import json
import time
from textwrap import dedent

import pytest
from capturing import chunk
from servers import HANG, completion
from support import DATA, needs_data

pytest_plugins = ["servers"]
pytestmark = pytest.mark.slow

ASK = """
import json, os
from urllib.request import Request, urlopen

def ask(messages, **fields):
    body = json.dumps({"model": "gpt-4o", "messages": messages, **fields}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urlopen(Request(url, body, {"content-type": "application/json"})) as reply:
        return json.load(reply)["choices"][0]["message"]

def say(text):
    return ask([{"role": "user", "content": text}])["content"]
"""
SUITE = {
    "agent": {"python": "agent.py:answer", "capture": True},
    "trials": 3,
    "concurrency": 1,
    "cases": [{"id": "order", "input": "Where is 7?"}],
    "checks": [{"equals": "sent"}],
}


@pytest.fixture
def provider(serve, monkeypatch):
    def start(*replies):
        server = serve(*replies)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        return server

    return start


def run(project, code, keys=(), **keywords):
    project.write("agent.py", ASK + dedent(code))
    return project.run(project.write("suite.yaml", json.dumps(SUITE | dict(keys))), **keywords)


def calls(run):
    replay = run.to_dict()["replay"]
    return replay["replayed"], replay["live"]


def test_with_no_live_call_a_refactored_agent_passes_and_one_that_mangles_the_answer_fails(project, provider):
    server = provider(completion("sent"))
    first = run(project, "def answer(text): return say(text)")

    same = run(project, "def answer(text): return say(text)", replay=first)
    refactored = run(
        project,
        "def answer(text): return ask([dict(content=text, role='user')])['content'].strip()",
        replay=first,
    )
    mangling = run(project, "def answer(text): return say(text)[1:]", replay=first)

    assert [one.verdict for one in (same, refactored, mangling)] == ["passed", "passed", "failed"]
    assert ([calls(one) for one in (same, refactored, mangling)], len(server.requests)) == ([(3, 0)] * 3, 3)


def test_parallel_calls_take_their_recorded_time_together(project, provider):
    provider(lambda _: time.sleep(0.8) or completion("sent"))
    code = """
        from concurrent.futures import ThreadPoolExecutor

        def answer(text):
            return list(ThreadPoolExecutor().map(say, "abcd"))[0]
    """
    first = run(project, code, trials=1)

    again = run(project, code, trials=1, replay=first)

    assert (calls(again), 0.8 <= again.rows[0]["seconds"] < 2.4) == ((4, 0), True)


def test_a_trial_that_timed_out_gets_no_second_chance_unless_it_has_more_time(project, provider):
    slow = lambda _: time.sleep(2.8) or completion("sent")  # noqa: E731
    server = provider(slow, HANG, completion("sent"))
    code = "def answer(text): return say(say(text))"
    first = run(project, code, {"timeout": 4}, trials=1)

    again = run(project, code, {"timeout": 4}, trials=1, replay=first)
    assert (first.rows[0]["status"], again.rows[0]["status"], len(server.requests)) == ("error", "error", 2)
    patient = run(project, code, {"timeout": 60}, trials=1, replay=first)
    assert (patient.verdict, calls(patient)) == ("passed", (1, 1))


def test_a_call_that_the_agent_gave_up_on_gets_no_second_chance_unless_it_waits_longer(project, provider):
    server = provider(HANG, completion("sent"))
    code = """
        import socket

        def answer(text):
            socket.setdefaulttimeout({})
            return say(text)
    """
    first = run(project, code.format(1), trials=1)

    again = run(project, code.format(1), trials=1, replay=first)
    assert (first.rows[0]["status"], again.rows[0]["status"], len(server.requests)) == ("error", "error", 1)
    patient = run(project, code.format(30), trials=1, replay=again)
    assert (patient.verdict, calls(patient)) == ("passed", (0, 1))


def test_replay_adds_no_time_to_an_agent_that_works_as_it_reads_but_a_slower_one_fails(project, provider):
    def slowly(_):
        for _ in range(40):
            time.sleep(0.05)
            yield chunk({"content": "word"})
        yield chunk({}, "stop")

    provider(slowly)
    code = """
        import time

        def answer(text):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            for line in urlopen(url, b'{{"model": "gpt-4o", "messages": [], "stream": true}}'):
                time.sleep(0.04 * (b"word" in line))
            time.sleep({})
            return "sent"
    """
    budget = {"checks": [{"max_seconds": 3.2}]}  # The model takes 2 s, and the agent 1.6 s alongside.
    first = run(project, code.format(0), budget, trials=1)

    same = run(project, code.format(0), budget, trials=1, replay=first)
    slower = run(project, code.format(1.3), budget, trials=1, replay=first)

    assert [one.verdict for one in (first, same, slower)] == ["passed", "passed", "failed"]
    assert calls(same) == calls(slower) == (1, 0)


def test_a_case_whose_reply_held_a_secret_is_live(project, provider, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "plum-Tiger-83-kettle")
    provider(completion(f"sent with {secret}"), completion("sent"))
    first = run(project, "def answer(text): return say(text)")

    again = run(project, "def answer(text): return say(text)", replay=first)

    assert calls(again) == (0, 3)
    assert "a reply held a secret" in json.dumps(again.to_dict()["warnings"])


TAU_BENCH = DATA / "tau-bench/airline-gpt-4o.jsonl.gz"
WALK = """
    import gzip

    with gzip.open({path!r}) as file:
        CONVERSATIONS = [json.loads(line)["messages"] for line in file]

    def answer(number):
        history = []
        for message in CONVERSATIONS[int(number)]:
            if message["role"] == "assistant":
                message = ask(history, user=str(number))
            elif message.get("name") == {changed!r}:
                message = message | {{"content": "Cancelled: " + message["content"]}}
            history.append(message)
        return "sent"
"""


@needs_data
def test_a_change_to_one_of_tau_benchs_tools_pays_only_for_the_calls_after_it(project, provider):
    with gzip.open(TAU_BENCH) as file:
        conversations = [json.loads(line)["messages"] for line in file]

    def recorded_reply(asked):
        body, reply = asked.body, completion("")
        message = conversations[int(body["user"])][len(body["messages"])]
        reason = "tool_calls" if message.get("tool_calls") else "stop"
        return reply | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}

    def walk(changed, **keywords):
        cases = [{"id": f"talk-{number}", "input": str(number)} for number in range(len(conversations))]
        code = WALK.format(path=str(TAU_BENCH), changed=changed)
        return run(project, code, {"cases": cases, "trials": 1, "concurrency": 2}, **keywords)

    server = provider(recorded_reply)
    first = walk("no tool")

    assert (first.verdict, len(conversations), len(server.requests)) == ("passed", 200, 2454)
    assert (calls(walk("no tool", replay=first)), len(server.requests)) == ((2454, 0), 2454)
    assert calls(walk("cancel_reservation", replay=first)) == (2454 - 258, 258)
    assert len(server.requests) == 2454 + 258
