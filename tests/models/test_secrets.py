"""Keys reach the server, and nothing else."""

import json
from base64 import b64encode

import pytest
from servers import completion, failure

from nofluke import Case, Suite
from nofluke.core.secrets import hide_in_command

pytest_plugins = ["servers"]


def echo(status):
    """A careless server, which quotes the whole request in its error, and the bare token too."""

    def reply(asked):
        names = [name for name in ("authorization", "x-api-key", "cookie") if name in asked.headers]
        values = [asked.headers[name] for name in names]
        return failure(status, " ".join(["echo", asked.path, *values, *(v.split()[-1] for v in values)]))

    return reply


def write_suite(project, name, agent):
    suite = {"agent": agent, "trials": 2, "cases": [{"id": "a", "input": "x", "checks": [{"equals": "hi"}]}]}
    return project.write(f"{name}.yaml", json.dumps(suite))


def everything_kept(project, *finished):
    files = [*(project.folder / ".nofluke").iterdir(), *project.folder.glob("out.*")]
    return "".join([*(f.read_text(errors="replace") for f in files), *(f.out + f.err for f in finished)])


@pytest.mark.slow
def test_keys_in_headers_urls_and_errors_are_absent_from_store_reports_and_logs(project, serve, monkeypatch):
    monkeypatch.setenv("TENANT", "hush-variable")
    server = serve(echo(400))
    headers = {
        "Authorization": "Bearer hush-bearer",
        "X-Api-Key": "hush-header",
        "Cookie": "a=1; id=hush-cookie",
    }
    agents = {
        "header": {"http": server.url + "/${TENANT}?api_key=hush%2Bquery", "headers": headers},
        "login": {"http": server.url.replace("//", "//ada:hush-password@")},
        "model": server.agent(api_key="hush-model", settings={"extra_headers": {"X-Api-Key": "hush-extra"}}),
        "hosted": {"agentbase": {}, "base_url": server.url, "api_key": "hush-agentbase"},
    }
    suites = [write_suite(project, name, agent) for name, agent in agents.items()]

    ran = project.cli(
        "run", *suites, "--verbose", "--out", "out.jsonl", "--out", "out.csv", "--out", "out.json"
    )

    login = b64encode(b"ada:hush-password").decode()
    kept = everything_kept(project, ran)
    assert ran.code == 1
    assert {request.headers["authorization"].split()[1] for request in server.requests} == {
        *("hush-bearer", login, "hush-model", "hush-agentbase")
    }
    assert "answered 400: echo" in kept
    assert "hush" not in kept
    assert login not in kept


@pytest.mark.slow
def test_a_rejected_key_is_exit_2_with_one_message_that_does_not_quote_it(project, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-short")

    ran = project.cli("run", write_suite(project, "suite", serve(echo(401)).agent()))

    assert ran.code == 2
    assert ran.err.count("the API key was rejected") == 1
    assert "Traceback" not in ran.err
    assert "hush" not in everything_kept(project, ran)


@pytest.mark.parametrize(
    "keys",
    [
        {"headers": "Authorization: Bearer hush-typo"},
        {"headers": {"Authorization: Bearer hush-typo": None}},
        {"headers": {"Authorization": "Bearer hush-typo\nmore"}},
        {"http": "ada:hush-typo@127.0.0.1/ask?key=hush-typo"},
        {"http": "http://ada:hush-typo@[127.0.0.1"},
    ],
)
def test_a_mistyped_setting_is_refused_without_being_quoted(project, closed_url, keys):
    suite = Suite(agent={"http": closed_url, **keys}, checks=[{"equals": "hi"}], cases=[Case(input="x")])

    assert "hush" not in project.refusal(suite)


@pytest.mark.slow
def test_a_run_resumes_in_another_process_with_new_keys_but_not_with_new_settings(project, serve):
    server = serve(completion("hi"), failure(401), completion("hi"))

    def run(key, temperature, *flags):
        settings = {"temperature": temperature, "extra_headers": {"X-Request": key}}
        agent = server.agent(api_key=key, settings=settings, base_url=f"{server.url}/v1?token={key}")
        return project.cli("run", write_suite(project, "suite", agent), "--concurrency", 1, "--json", *flags)

    stopped = run("expired-key", 0)
    changed = run("renewed-key", 1, "--resume", "latest")
    resumed = run("renewed-key", 0, "--resume", "latest")

    assert (stopped.code, changed.code, resumed.code) == (2, 2, 0)
    assert (resumed.json["trials"]["passed"], len(server.requests)) == (2, 3)


def test_a_command_keeps_what_identifies_it_and_loses_its_secrets():
    argv = [
        "serve",
        "--token",
        "argv-one",
        "--api-key=argv-two",
        "--port",
        "8000",
        "pg://ada:argv-three@db/shop",
    ]

    public = hide_in_command(argv, {"REGION": "eu", "SHOP_SECRET": "argv-four"})

    assert public == [
        *("serve", "--token", "[secret]", "--api-key=[secret]", "--port", "8000", "pg://db/shop"),
        *("REGION=eu", "SHOP_SECRET=[secret]"),
    ]
