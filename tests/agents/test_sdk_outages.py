"""A Python agent with a client of its own, from the real SDKs, against a simulated provider."""

import json
import subprocess
import sys
import time

import httpx2
import openai
import pytest
from servers import DROP, HANG, Answer, claude, completion, failure, stream
from support import needs_providers

from nofluke import Case, Suite
from nofluke.agents.sdks.errors import as_ungraded

pytest_plugins = ["servers"]
pytestmark = needs_providers

BOT = """
import asyncio, errno, time
import anthropic, openai
from nofluke import current

ASKED = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}

def client(kind, url, **settings):
    return kind(**{"base_url": url, "api_key": "simulated", "max_retries": 0} | settings)

def with_openai(url, **settings):
    with client(openai.OpenAI, url, **settings) as api:
        return api.chat.completions.create(**ASKED).choices[0].message.content

async def with_async_openai(url):
    async with client(openai.AsyncOpenAI, url) as api:
        return (await api.chat.completions.create(**ASKED)).choices[0].message.content

def with_anthropic(url):
    with client(anthropic.Anthropic, url) as api:
        return api.messages.create(**ASKED, max_tokens=9).content[0].text

def openai_stream(url):
    with client(openai.OpenAI, url) as api:
        return str(list(api.chat.completions.create(**ASKED, stream=True)))

async def anthropic_stream(url):
    async with client(anthropic.AsyncAnthropic, url) as api:
        async with api.messages.stream(**ASKED, max_tokens=9) as events:
            return "".join([text async for text in events.text_stream])

async def with_pydantic_ai(url, copies=1):
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async with client(openai.AsyncOpenAI, url) as api:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=api))
        return (await Agent(model if copies == 1 else FallbackModel(model, model)).run("hi")).output

async def with_fallback(url):
    return await with_pydantic_ai(url, 2)

def with_langgraph(url):
    from langgraph.graph import StateGraph

    graph = StateGraph(dict).add_node("ask", lambda _: {"said": with_openai(url)}).set_entry_point("ask")
    return graph.compile().invoke({})["said"]

def on_its_own_loop(url):
    return asyncio.run(with_async_openai(url))

async def on_a_thread(url):
    return await asyncio.to_thread(with_openai, url)

def wrapped(url):
    try:
        return with_openai(url)
    except openai.OpenAIError as error:
        raise RuntimeError("the model failed") from error

async def grouped(url):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(with_async_openai(url)) for _ in range(2)]
    return tasks[0].result()

def while_handling_something_else(url):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return with_openai(url)

def impatient(url):
    return with_openai(url, timeout=1)

def retrying(url):
    return with_openai(url, max_retries=5)

def bad_handler(url):
    try:
        return with_openai(url)
    except openai.APIError as error:
        return error.no_such_field

async def grouped_with_a_bug(url):
    (outage,) = await asyncio.gather(with_async_openai(url), return_exceptions=True)
    raise ExceptionGroup("both", [outage, KeyError("bug")])

def own_database(url):
    raise ConnectionRefusedError(errno.ECONNREFUSED, "the database is down")

def own_service(url):
    import httpx2
    return httpx2.post(url, content="{}").text

def bad_url(url):
    return with_openai("localhost/v1")

def looping(url):
    with client(openai.OpenAI, url) as api:
        while True:
            api.chat.completions.create(**ASKED)

def half_broken(url):
    return "wrong" if current().index % 2 else with_openai(url)

def one_sleeps(url):
    return with_openai(url) if current().index else time.sleep(20)
"""
CLIENTS = ["with_openai", "with_async_openai", "with_anthropic", "with_pydantic_ai"]
WRAPPERS = ["with_fallback", "wrapped", "grouped", "while_handling_something_else"]
WRAPPERS += [pytest.param("with_langgraph", marks=pytest.mark.slow)]
CHUNK = {"id": "1", "choices": [{"index": 0, "delta": {"content": "h"}}]}


def run(project, function, url, *, isolate=False, trials=1, **keys):
    project.write("bot.py", BOT)
    agent = {"python": f"bot.py:{function}", "isolate": isolate}
    cases = [Case(id="a", input=url)]
    return project.run(Suite(agent=agent, trials=trials, checks=[{"equals": "hi"}], cases=cases, **keys))


def claude_stream(*ending):
    """The start of Anthropic's streamed reply, and then `ending`."""
    return lambda asked: iter([*list(claude("hi")(asked))[:3], *ending])


def claude_error(kind):
    return (
        f"event: error\ndata: {json.dumps({'type': 'error', 'error': {'type': kind, 'message': 'no'}})}\n\n"
    )


@pytest.mark.parametrize("function", CLIENTS + WRAPPERS)
@pytest.mark.parametrize(
    "reply", [failure(429), failure(500), failure(529), DROP], ids=["429", "500", "529", "drop"]
)
def test_an_outage_that_the_agents_client_raises_is_ungraded(project, serve, function, reply):
    done = run(project, function, serve(reply).url)

    assert (done.verdict, done.rows[0]["status"]) == ("undecided", "ungraded")
    assert done.rows[0]["reason"].startswith("the agent's provider failed: ")


@pytest.mark.parametrize("function", CLIENTS)
def test_a_provider_that_cannot_be_reached_is_ungraded(project, closed_url, function):
    assert run(project, function, closed_url).rows[0]["status"] == "ungraded"


@pytest.mark.slow
@pytest.mark.parametrize("function", ["with_openai", "with_async_openai"])
def test_an_isolated_agents_outage_is_ungraded_and_it_is_not_called_again(project, serve, function):
    server = serve(failure(503, "overloaded"), completion("hi"))

    done = run(project, function, server.url, isolate=True, trials=2, concurrency=1)

    assert ([row["status"] for row in done.rows], len(server.requests)) == (["ungraded", "passed"], 2)


@pytest.mark.parametrize(
    ("function", "reply", "status"),
    [
        ("impatient", HANG, "ungraded"),
        ("openai_stream", stream(CHUNK, DROP), "ungraded"),
        ("openai_stream", stream(CHUNK, {"error": {"type": "server_error", "message": "no"}}), "ungraded"),
        ("openai_stream", stream(CHUNK, {"error": {"code": 502, "message": "no"}}), "ungraded"),
        ("openai_stream", stream(CHUNK, {"error": {"code": 400, "message": "no"}}), "error"),
        ("anthropic_stream", claude_stream(DROP), "ungraded"),
        ("anthropic_stream", claude_stream(claude_error("overloaded_error")), "ungraded"),
        ("anthropic_stream", claude_stream(claude_error("invalid_request_error")), "error"),
    ],
)
def test_a_reply_that_breaks_off_is_judged_by_its_cause(project, serve, function, reply, status):
    assert run(project, function, serve(reply).url).rows[0]["status"] == status


@pytest.mark.parametrize("function", CLIENTS + WRAPPERS)
def test_a_request_that_the_provider_refuses_is_the_agents_error(project, serve, function):
    assert run(project, function, serve(failure(400)).url).rows[0]["status"] == "error"


@pytest.mark.parametrize(
    "function", ["bad_handler", "grouped_with_a_bug", "own_database", "own_service", "bad_url"]
)
def test_the_agents_own_failure_during_an_outage_is_an_error(project, serve, function):
    assert run(project, function, serve(DROP).url).rows[0]["status"] == "error"


def test_a_connection_error_from_a_closed_event_loop_is_no_outage():
    error = openai.APIConnectionError(request=httpx2.Request("POST", "http://127.0.0.1"))
    assert as_ungraded(error) is not None
    error.__cause__ = RuntimeError("Event loop is closed")
    assert as_ungraded(error) is None


def test_an_outage_does_not_hide_the_failures_beside_it(project, serve):
    assert run(project, "half_broken", serve(failure(503)).url, trials=4).verdict == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("function", ["with_openai", "half_broken"])
def test_an_outage_never_passes_against_a_baseline(project, serve, function):
    server = serve(lambda _: failure(503) if (project.folder / "down").exists() else completion("hi"))
    run(project, "with_openai", server.url, trials=10)
    project.cli("baseline", "--out", "b.json")
    project.write("down", "")

    done = run(project, function, server.url, trials=10, gate={"baseline": "b.json"})

    assert done.verdict in (["undecided"] if function == "with_openai" else ["undecided", "failed"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "reply"),
    [
        *((name, HANG) for name in [*CLIENTS, "on_its_own_loop", "on_a_thread", "grouped", "with_langgraph"]),
        ("openai_stream", stream(CHUNK, HANG)),
        ("anthropic_stream", claude_stream(HANG)),
        ("retrying", failure(429, headers={"retry-after": "2"})),
    ],
)
def test_a_timeout_spent_waiting_for_the_provider_is_ungraded(project, serve, caplog, function, reply):
    run(project, function, serve(failure(400)).url)  # The imports are not part of the wait.
    server = serve(reply)

    done = run(project, function, server.url, trials=2, timeout=4)

    host = server.url.removeprefix("http://")
    reason = f"the agent was still waiting for a reply from {host} when its 4 s were up"
    assert [(row["status"], row["reason"]) for row in done.rows] == [("ungraded", reason)] * 2
    assert caplog.text.count(f"waiting on {host}: the agent has had no reply for") == 1


@pytest.mark.slow
@pytest.mark.parametrize("function", ["with_openai", "with_async_openai"])
def test_so_is_an_isolated_agents(project, serve, function):
    row = run(project, function, serve(HANG).url, isolate=True, timeout=10).rows[0]

    assert (row["status"], "still waiting for a reply" in row["reason"]) == ("ungraded", True)


def slowly(_):
    time.sleep(0.2)
    return completion("hi")


def trickle(_):
    for _ in range(100):
        time.sleep(0.1)
        yield f"data: {json.dumps(CHUNK)}\n\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "reply"), [("looping", slowly), ("openai_stream", trickle), ("own_service", HANG)]
)
def test_a_timeout_spent_in_any_other_way_is_an_error(project, serve, function, reply):
    row = run(project, function, serve(reply).url, timeout=4).rows[0]

    assert (row["status"], row["reason"]) == ("error", "timed out after 4 s")


@pytest.mark.slow
def test_one_trials_wait_does_not_excuse_another(project, serve):
    run(project, "with_openai", serve(failure(400)).url)

    done = run(project, "one_sleeps", serve(HANG).url, trials=2, timeout=4)

    assert [row["status"] for row in done.rows] == ["error", "ungraded"]


def test_an_outage_inside_a_models_tool_is_ungraded(project, serve):
    project.write("bot.py", BOT)
    model = serve(completion(None, ("ask", {"url": serve(Answer(503)).url})), completion("hi"))
    parameters = {"type": "object", "properties": {"url": {"type": "string"}}}
    agent = model.agent(tools=[{"name": "ask", "parameters": parameters, "python": "bot.py:with_openai"}])

    assert project.trial(agent, {"no_tool_errors": True})["status"] == "ungraded"


@pytest.mark.slow
def test_no_sdk_is_imported_to_judge_an_error(project):
    script = """
import sys, nofluke
nofluke.run(nofluke.Suite(agent=lambda _: 1 / 0, trials=1, cases=[{"input": "a", "checks": [{"equals": 1}]}]))
print(sys.modules.keys() & {"openai", "anthropic", "pydantic_ai"})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 503])
def test_a_servers_own_form_of_error_is_in_the_reason(project, serve, status):
    server = serve(Answer(status, {"detail": "This server has only one model."}))

    reason = run(project, "with_openai", server.url).rows[0]["reason"]

    assert reason.count("This server has only one model.") == 1
