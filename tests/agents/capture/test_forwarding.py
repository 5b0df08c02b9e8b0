"""What the pass-through sends to the provider, and what it gives back to the agent."""

import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import sys
import threading

import pytest
from aiohttp import web
from capturing import KEY, chat, chat_events, chunk, provider, sender
from servers import DROP, Answer, Server, completion, failure
from support import needs_program, wait_for

from nofluke import Case, Suite
from nofluke.agents.capture.upstream import upstreams_in
from nofluke.core import limits

pytest_plugins = ["servers"]

ANY = {"min_length": 0}
PRINT_ENV = [sys.executable, "-S", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


def sent(project, agent, *requests):
    """Return the replies that the agent got."""
    return project.trial(agent, ANY, input=list(requests))["output"]


def test_a_call_and_its_reply_pass_unchanged_and_no_key_is_added(project, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(Answer(200, completion("Hi"), {"x-request-id": "req_1"}))

    with_key, _ = sent(project, sender(server), chat("a") | {"headers": {"X-Api-Key": "mine"}}, chat("b"))

    assert (with_key["body"], with_key["headers"]["x-request-id"]) == (json.dumps(completion("Hi")), "req_1")
    first, second = server.requests
    assert (first.path, first.text) == ("/v1/chat/completions", json.dumps(chat("a")["body"]))
    assert first.headers["x-api-key"] == "mine"
    assert second.headers.keys() == {"host", "content-length", "accept-encoding"}
    assert second.headers["host"] == server.url.removeprefix("http://")


def test_another_path_is_passed_on_untouched_and_is_not_a_step(project, serve):
    packed = gzip.compress(b"vectors")
    server = serve(lambda _: Answer(201, iter([packed]), {"content-encoding": "gzip"}))
    request = {"path": "/threads/a%2Fb/messages?after=x%3Ay", "body": {"input": "a"}}

    row = project.trial(sender(server), ANY, input=[request])

    (reply,) = row["output"]
    assert (reply["status"], reply["body"].encode("latin-1")) == (201, packed)
    assert server.requests[0].path == "/v1/threads/a%2Fb/messages?after=x%3Ay"
    assert server.requests[0].headers["accept-encoding"] == "identity"
    assert "steps" not in row["trace"]


def test_a_base_url_keeps_its_path_query_and_login(project, serve):
    server = serve(completion("Hi"))
    url = server.url.replace("//", "//ann:hunter2-xkcd-936@") + "/team/v2/?api-version=7"

    sent(project, sender(server, env={"OPENAI_BASE_URL": url}), chat("a") | {"path": "/chat/completions?x=1"})

    assert server.requests[0].path == "/team/v2/chat/completions?api-version=7&x=1"
    assert server.requests[0].headers["authorization"] == "Basic YW5uOmh1bnRlcjIteGtjZC05MzY="


@pytest.mark.slow
def test_the_base_url_may_come_from_a_dot_env_file(project, serve):
    server = serve(completion("Hi"))
    project.write(".env", f"OPENAI_BASE_URL={server.url}/from-file\n")
    agent = sender(server) | {"env": {}}
    agent["command"] = ["sh", "-c", 'case $OPENAI_BASE_URL in */from-file) exec "$@"; esac', "sh"]
    agent["command"] += sender(server)["command"]
    suite = {"agent": agent, "trials": 1, "cases": [{"input": [chat("a")], "checks": [{"max_steps": 1}]}]}

    finished = project.cli("run", project.write("suite.yaml", json.dumps(suite)))

    assert finished.code == 0, finished.out + finished.err
    assert server.requests[0].path == "/from-file/chat/completions"


def test_with_no_address_set_calls_would_go_to_the_providers():
    openai, anthropic = upstreams_in({}).values()

    assert str(openai.url_of("/v1/responses", "")) == "https://api.openai.com/v1/responses"
    assert str(anthropic.url_of("/v1/messages", "")) == "https://api.anthropic.com/v1/messages"
    assert str(anthropic.url_of("/messages", "")) == "https://api.anthropic.com/v1/messages"


def test_an_address_under_a_frameworks_own_name_is_captured_and_wins_over_the_providers(project, serve):
    upstreams = upstreams_in({"OPENAI_API_BASE": "http://127.0.0.1:9/v1"})
    assert upstreams["OPENAI_BASE_URL"].origin == upstreams["OPENAI_API_BASE"].origin == "http://127.0.0.1:9"
    server, other = serve(completion("Hi")), serve(completion("Hi"))
    agent = sender(server, env={"OPENAI_API_BASE": other.url})

    row = project.trial(agent, ANY, input=[chat("a") | {"variable": "OPENAI_API_BASE"}])

    assert (len(server.requests), len(other.requests), row["trace"]["steps"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("env", "keys", "problem"),
    [
        ({"OPENAI_BASE_URL": "localhost:8000"}, {}, "OPENAI_BASE_URL is not a URL"),
        ({"ALL_PROXY": "socks5://127.0.0.1:9"}, {}, "through a socks5 proxy"),
        ({}, {"capture": False, "price": {"input": 1, "output": 1}}, "add `capture: true`"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_trial(project, serve, env, keys, problem):
    suite = Suite(agent=sender(serve(), env=env, **keys), cases=[Case(input=[], checks=[ANY])])

    assert problem in project.refusal(suite)


def test_the_agents_proxy_is_used_for_the_provider_and_not_for_the_pass_through(project, serve):
    server, proxy = serve(completion("direct")), serve(completion("by proxy"))

    (proxied,) = sent(project, sender(server, env={"HTTP_PROXY": proxy.url}), chat("a"))
    (direct,) = sent(
        project, sender(server, env={"HTTP_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}), chat("a")
    )
    agent = sender(server, env={"HTTP_PROXY": proxy.url, "NO_PROXY": "intranet"}) | {"command": PRINT_ENV}
    env = sent(project, agent)

    assert "by proxy" in proxied["body"] and "direct" in direct["body"]
    assert proxy.requests[0].path == f"{server.url}/v1/chat/completions"
    assert env["NO_PROXY"] == env["no_proxy"] == "intranet,127.0.0.1"


def test_only_paths_under_the_trials_own_base_url_are_served(project, serve):
    server = serve(completion("Hi"))
    climbing = [
        "/../admin",
        "/%2e%2e/admin",
        "/..%2Fadmin",
        "/%252e%252e/admin",
        "/..;/admin",
        "/..\\admin",
        "x/a",
    ]
    foreign = [
        "/v1/chat/completions",
        f"/{'0' * 32}/v1/chat/completions",
        f"{server.url}/v1/chat/completions",
        "/",
    ]
    requests = [chat("a") | {"path": path} for path in climbing]
    requests += [chat("a") | {"whole_path": path} for path in foreign]

    replies = sent(project, sender(server), *requests)

    assert [reply["status"] for reply in replies] == [404] * len(requests)
    assert server.requests == []


def test_each_trial_has_its_own_address_which_ends_with_it(project, serve):
    server = serve(completion("Hi"))
    project.write(
        "agent.py",
        f"""
        import os, pathlib, urllib.error, urllib.request

        kept = pathlib.Path({str(project.folder / "url")!r})
        if kept.exists():
            assert kept.read_text() != os.environ["OPENAI_BASE_URL"]
            try:
                urllib.request.urlopen(kept.read_text() + "/chat/completions", b"{{}}")
            except urllib.error.HTTPError as error:
                print(error.code)
        kept.write_text(os.environ["OPENAI_BASE_URL"])
        """,
    )
    agent = sender(server) | {"command": [sys.executable, "-S", "agent.py"], "format": "text"}

    run = project.run(Suite(agent=agent, trials=2, concurrency=1, cases=[Case(input="a", checks=[ANY])]))

    assert [row["output"] for row in run.rows] == ["", "404"]
    assert server.requests == []


def test_a_redirect_is_never_followed_and_one_that_leaves_makes_the_figures_unknown(project, serve):
    other = serve(completion("Hi"))
    leaving = Answer(307, headers={"location": f"{other.url}/v1/chat/completions"})
    server = serve(completion("Hi"), Answer(307, headers={"location": "/v1/eu/chat/completions"}), leaving)
    suite = Suite(agent=sender(server), trials=1, cases=[Case(input=[chat("a")] * 3, checks=[ANY])])

    run = project.run(suite)

    _, within, outside = (reply["headers"].get("location") for reply in run.rows[0]["output"])
    assert within.endswith("/v1/eu/chat/completions") and not within.startswith(server.url)
    assert (outside, other.requests) == (f"{other.url}/v1/chat/completions", [])
    assert (run.rows[0]["tool_calls"], run.rows[0]["cost"]) == (None, None)
    assert "redirected it" in str(run.to_dict()["warnings"])


def test_compressed_calls_are_read(project, serve):
    packed = gzip.compress(json.dumps(completion(None, ("lookup", {}))).encode())
    headers = {"content-encoding": "gzip", "content-type": "application/json"}
    server = serve(lambda _: Answer(200, iter([packed]), headers))
    result = {"role": "tool", "tool_call_id": "call_lookup_0", "content": "sent"}

    row = project.trial(sender(server), ANY, input=[chat("a"), chat("a", result) | {"gzip": True}])

    assert "lookup" in row["output"][0]["body"]
    assert server.requests[1].headers["content-encoding"] == "gzip"
    assert [call.get("result") for call in row["tool_calls"]] == ["sent", None]


def test_a_large_call_passes_and_one_over_the_limit_is_refused(project, serve, monkeypatch):
    server = serve(completion("x" * 1_500_000))
    project.write("big.json", json.dumps([chat("y" * 2_000_000)]))
    agent = sender(server, output_at="0.status")
    agent["command"] = ["sh", "-c", f'"$@" < {project.folder}/big.json', "sh", *agent["command"]]
    assert project.trial(agent, ANY)["tokens"] == 1100

    monkeypatch.setattr(limits, "CAPTURED_BYTES", 1000)
    row = project.trial(sender(server, output_at="$[*].status"), ANY, input=[chat("y" * 2000), chat("y")])

    assert (row["output"], len(server.requests), row["tokens"]) == ([413, 200], 2, None)


@pytest.mark.parametrize("path", ["/chat/completions", "/audio/speech"])
def test_a_stream_is_not_held_back(project, serve, path):
    got_first = project.folder / "got the first piece"

    def pieces(_):
        yield chunk({"content": "Hi"})
        wait_for(got_first.exists)
        yield chunk({}, "stop")

    request = chat("a", stream=True) | {"path": path, "touch": str(got_first)}
    (reply,) = sent(project, sender(serve(pieces)), request)

    assert reply["body"] == chunk({"content": "Hi"}) + chunk({}, "stop")


def test_a_chat_stream_is_asked_for_its_tokens_which_the_agent_then_does_not_see(project, serve):
    server = serve(provider)
    asking = chat("order A7", stream=True, stream_options={"include_usage": True})

    row = project.trial(sender(server), ANY, input=[chat("order A7", stream=True), asking])

    plain, counted = (reply["body"] for reply in row["output"])
    assert plain == "".join(
        one for one in counted.replace("\n\n", "\n\n\0").split("\0") if "usage" not in one
    )
    assert "usage" in counted and row["tokens"] == 2200


def test_a_server_that_refuses_to_count_a_stream_gets_the_agents_own_request(project, serve):
    def strict(asked):
        return failure(422) if "stream_options" in asked.body else chat_events(completion("Hi"), asked)

    server = serve(strict)
    row = project.trial(sender(server), ANY, input=[chat("a", stream=True), chat("b", stream=True)])

    assert [reply["status"] for reply in row["output"]] == [200, 200]
    assert (len(server.requests), row["trace"]["steps"], row["tokens"]) == (3, 2, None)


def test_a_stream_that_breaks_off_breaks_off_for_the_agent(project, serve):
    server = serve(lambda _: iter([chunk({"content": "Hi"}), DROP]), completion("Hi"))

    broken, _ = sent(project, sender(server), chat("a", stream=True), chat("a"))

    assert broken == {"broken": "IncompleteRead"}


@pytest.mark.slow
def test_an_agent_that_hangs_up_stops_the_providers_stream(project, serve):
    stopped = threading.Event()

    def endless(_):
        try:
            while not stopped.wait(0.02):
                yield chunk({"content": "and on"})
        finally:
            stopped.set()

    server = serve(endless, lambda _: completion(f"stopped: {stopped.wait(60)}"))
    row = project.trial(sender(server), ANY, input=[chat("a", stream=True) | {"until": "on"}, chat("b")])

    assert "stopped: True" in row["output"][1]["body"]
    assert (row["trace"]["steps"], row["cost"]) == (2, None)


@needs_program("curl")
def test_a_shell_script_with_curl_is_captured(project, serve):
    server = serve(completion("Hi"))
    curl = f"{shutil.which('curl')} -s -H 'Expect: 100-continue' --expect100-timeout 200 -d @-"
    agent = sender(server) | {"command": ["sh", "-c", f"{curl} $OPENAI_BASE_URL/chat/completions"]}

    assert project.trial(agent, ANY, input=chat("a")["body"])["tokens"] == 1100


@needs_program("openssl")
def test_a_providers_certificate_must_be_one_that_the_agent_trusts(project):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with Server([completion("Hi")]) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        trusting = sender(server, env={"NODE_EXTRA_CA_CERTS": str(project.folder / "cert.pem")})

        row = project.trial(trusting, ANY, input=[chat("a")])
        refusal = project.refusal(Suite(agent=sender(server), cases=[Case(input=[chat("a")], checks=[ANY])]))
        server.shutdown()

    assert row["tokens"] == 1100
    assert "no secure connection" in refusal and len(server.requests) == 1


@pytest.fixture
def websocket_url():
    """Serve a WebSocket that echoes, and one that redirects to it."""

    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(f"{request.headers['authorization']} {message.data}")
        return socket

    async def moved(_):
        raise web.HTTPTemporaryRedirect("/echo")

    app, loop = web.Application(), asyncio.new_event_loop()
    app.add_routes([web.get("/echo", echo), web.get("/moved", moved)])
    runner = web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(runner.cleanup())
    loop.close()


@pytest.mark.slow
def test_a_websocket_is_passed_on_but_not_its_redirect(project, websocket_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", websocket_url)
    project.write(
        "bot.py",
        """
        import os, aiohttp

        async def answer(path):
            async with aiohttp.ClientSession(headers={"Authorization": "me"}) as session:
                async with session.ws_connect(os.environ["OPENAI_BASE_URL"] + path) as socket:
                    await socket.send_str("hello")
                    return await socket.receive_str()
        """,
    )
    cases = [Case(input=path, checks=[{"equals": "me hello"}]) for path in ("/echo", "/moved")]

    run = project.run(
        Suite(agent={"python": "bot.py:answer", "capture": True}, trials=1, concurrency=1, cases=cases)
    )

    assert [row["status"] for row in run.rows] == ["passed", "error"]
    assert run.rows[0]["cost"] is None and "over a WebSocket" in str(run.to_dict()["warnings"])


def test_a_key_that_only_the_agent_knows_is_never_stored_or_shown(project, serve):
    key = "Zq81xWm4Tt0bLk29PvnR7yAc55"
    server = serve(failure(500, f"no capacity for {key}"))
    project.write("requests.json", json.dumps([chat("a") | {"headers": {"Authorization": f"Bearer {key}"}}]))
    agent = sender(server)
    agent["command"] = ["sh", "-c", f'"$@" < {project.folder}/requests.json', "sh", *agent["command"]]

    row = project.trial(agent, ANY)

    assert "no capacity for [secret]" in row["reason"]
    stored = [path.read_bytes() for path in (project.folder / ".nofluke").rglob("*") if path.is_file()]
    assert stored and not any(key.encode() in data for data in [*stored, json.dumps(row).encode()])
