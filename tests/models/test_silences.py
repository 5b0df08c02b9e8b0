"""A provider that takes a request and does not answer."""

import json
import subprocess
import sys
import time

import pytest
from servers import AGENTBASE_DONE, HANG, LOOKUP, Answer, agentbase_step, claude, completion, failure, stream

from nofluke import Case, Suite

pytest_plugins = ["servers"]

HI = completion("hi")
CLAUDE = "anthropic:claude-sonnet-5-5"


def suite_of(agent, cases="x", **keys):
    cases = [Case(id=name, input=name) for name in cases]
    return Suite(agent=agent, checks=[{"equals": "hi"}], cases=cases, **{"trials": 1, "timeout": 2} | keys)


def after(seconds, reply):
    return lambda _: time.sleep(seconds) or reply


def slowly(pieces):
    for piece in pieces:
        time.sleep(0.25)
        yield piece


@pytest.mark.slow
@pytest.mark.parametrize(
    "first",
    [
        HANG,
        stream(HANG),
        stream('{"choices": ', HANG),
        lambda _: slowly(" " * 100),
        after(3, completion("no")),
    ],
    ids=["nothing", "headers", "half a reply", "blanks", "a late reply"],
)
def test_a_stalled_request_is_sent_again_and_is_not_the_agents_time(project, serve, first):
    server = serve(first, HI)

    row = project.run(suite_of(server.agent())).rows[0]

    assert (row["status"], len(server.requests)) == ("passed", 2)
    assert row["trace"]["seconds"] < 2


@pytest.mark.slow
@pytest.mark.parametrize("first", [HANG, lambda _: slowly(['event: ping\ndata: {"type": "ping"}\n\n'] * 100)])
def test_so_is_one_that_goes_through_pydantic_ai(project, serve, first):
    server = serve(first, claude("hi"))

    assert project.run(suite_of(server.agent(CLAUDE))).verdict == "passed"


@pytest.mark.slow
def test_a_provider_that_never_answers_is_given_up_after_the_first_trials(project, serve):
    server = serve(HANG)

    run = project.run(suite_of(server.agent(), "abcdef", trials=50, concurrency=4, timeout=3))

    assert (run.verdict, run.to_dict()["trials"]["ungraded"]) == ("undecided", 300)
    assert len(server.requests) <= 12
    assert run.rows[0]["reason"].endswith(" s, twice")
    assert run.rows[-1]["reason"].endswith("has stopped answering")


@pytest.mark.slow
def test_a_case_that_hangs_the_provider_does_not_cost_the_other_cases(project, serve):
    server = serve(lambda asked: HANG if asked.body["messages"][0]["content"] == "a" else HI)

    run = project.run(suite_of(server.agent(), "abc", concurrency=1))

    assert [row["status"] for row in run.rows] == ["ungraded", "passed", "passed"]


@pytest.mark.slow
def test_a_judge_that_stalls_is_asked_again(project, serve):
    server = serve(HANG, completion("PASS"))
    case = Case(input="x", checks=[{"judge": "It is polite."}])

    run = project.run(Suite(agent=lambda _: "hi", judge=server.agent(), trials=1, timeout=2, cases=[case]))

    assert run.verdict == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:m", after(3, HI)),
        ("openai:m", lambda _: slowly(json.dumps(HI))),
        (CLAUDE, lambda asked: slowly(claude(*"a" * 50)(asked))),
        ("openai:m", after(0.25, completion(None, ("lookup", {"id": "A7"})))),
    ],
    ids=["always late", "a trickle", "a slow stream", "a loop"],
)
def test_a_model_that_uses_up_its_time_is_an_error(project, serve, model, reply):
    server = serve(reply)

    row = project.run(suite_of(server.agent(model, tools=[LOOKUP], max_steps=1000))).rows[0]

    assert (row["status"], row["reason"]) == ("error", "timed out after 2 s")
    assert len(server.requests) < 20


@pytest.mark.slow
def test_a_slow_tool_is_an_error(project, serve):
    tool = {"name": "nap", "python": lambda: time.sleep(10)}

    row = project.run(suite_of(serve(completion(None, ("nap", {}))).agent(tools=[tool]))).rows[0]

    assert (row["status"], row["reason"]) == ("error", "timed out after 2 s")


@pytest.mark.slow
def test_the_users_own_service_is_to_blame_for_its_silence(project, serve):
    server = serve(HANG)

    row = project.run(suite_of({"http": server.url})).rows[0]

    assert (row["status"], len(server.requests)) == ("error", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "status", "requests"), [(HANG, "passed", 2), (stream(HANG), "ungraded", 1)]
)
def test_agentbase_is_asked_again_only_if_it_has_not_begun(project, serve, first, status, requests):
    server = serve(first, stream(*agentbase_step(1, text="hi"), AGENTBASE_DONE))

    row = project.run(suite_of({"agentbase": {}, "base_url": server.url})).rows[0]

    assert (row["status"], len(server.requests)) == (status, requests)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (HANG, "no reply for "),
        (failure(429, "slow down", {"retry-after": "4"}), "answered 429: slow down)"),
    ],
)
def test_a_wait_is_logged_once_for_all_the_trials(project, serve, caplog, first, cause):
    server = serve(*[first] * 4, HI)

    project.run(suite_of(server.agent(), trials=4, concurrency=4))

    (record,) = (record for record in caplog.records if record.name == "nofluke")
    assert record.getMessage().startswith(f"waiting on {server.url.removeprefix('http://')}: ")
    assert cause in record.getMessage()


@pytest.mark.slow
def test_the_library_prints_nothing_while_it_waits(project, serve):
    server = serve(Answer(429, headers={"retry-after": "3"}), HI)
    suite = {"agent": server.agent(), "trials": 1, "cases": [{"input": "x", "checks": [{"equals": "hi"}]}]}
    project.write("suite.yaml", json.dumps(suite))

    script = "import nofluke; assert nofluke.run('suite.yaml').verdict == 'passed'"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
