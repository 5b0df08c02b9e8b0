"""Secrets reach nothing that nofluke writes, and ordinary text is left alone.

Each secret here holds "hush", or is checked for by itself. A process remembers its secrets, so no two tests
share one.
"""

import html
import json
import subprocess
import sys
from base64 import b64encode
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from pydantic import SecretStr
from support import wait_for

from nofluke import ToolCall, Trace, checks
from nofluke.core.secrets import learn_secrets

EXPORTS = [
    word for kind in ("json", "jsonl", "csv", "xml", "md", "html") for word in ("--out", f"out/r.{kind}")
]
ONE_CASE = {"trials": 1, "cases": [{"id": "a", "input": "hi", "checks": [{"equals": "ok"}]}]}


def everything_written(project, suite, *flags):
    """Run a suite with the command, save it as a baseline, and return all that was printed and written.

    With variants, the last is saved.
    """
    project.write("suite.yaml", json.dumps(ONE_CASE | suite))
    ran = project.cli("run", "suite.yaml", "-v", *EXPORTS, *flags)
    saved = project.cli("baseline", *flags[-1:], "--out", "out/baseline.json")
    assert ran.code == 1, ran.err
    assert saved.code == 0 or "the agent only crashed" in saved.err  # That refusal quotes the error.
    files = [*project.folder.glob("out/*"), *project.folder.glob(".nofluke/*")]
    return "\n".join([ran.out, ran.err, saved.out, saved.err, *(f.read_text("latin-1") for f in files)])


def stored(project, said, **agent):
    """Return the stored output of an agent that says this."""
    return project.trial({"python": lambda _, **params: said, **agent}, checks.NotContains("?!"))["output"]


@pytest.mark.slow
def test_keys_under_params_are_blanked_at_any_depth_and_in_each_variant(project):
    project.write(
        "bot.py",
        """
        def answer(text, apiKey, db, region):
            raise ValueError(f"{region} refused {apiKey} and {db['logins'][0]['password']}")
        """,
    )
    params = {"apiKey": "hush-plain-1", "db": {"logins": [{"password": "hushnested"}]}, "region": "eu-west-1"}
    variants = {"a": {"params": params}, "b": {"params": params | {"apiKey": "hush-variant-2"}}}
    suite = {"agent": {"python": "bot.py:answer", "params": params}, "variants": variants}

    written = everything_written(project, suite, "--variant", "a", "--variant", "b")

    assert "eu-west-1 refused [secret] and [secret]" in written
    assert "hush" not in written


def test_keys_inside_python_objects_are_blanked(project):
    from openai import OpenAI

    @dataclass(slots=True)
    class Settings:
        api_key: str
        other: SecretStr
        region: str

    said = "hush-object-1 hush-object-2 hush-object-3 hush-object-4 hush-object-5 eu-central"
    params = {
        "settings": Settings("hush-object-1", SecretStr("hush-object-2"), "eu-central"),
        "client": OpenAI(api_key="hush-object-3", base_url="http://127.0.0.1:1"),
        "auth": ("ada", "hush-object-4"),
    }
    agent = partial(lambda _, **params: said, token="hush-object-5")

    assert stored(project, said, python=agent, params=params) == "[secret] " * 5 + "eu-central"


@pytest.mark.slow
def test_keys_in_the_arguments_of_a_command_and_of_a_command_check_are_blanked(project):
    def arguments(tag):
        return [
            *("--api-key", f"hush-{tag}-1", f"--token=hush-{tag}-2", "--model", "small-model-7b"),
            *("-H", f"Authorization: Bearer hush-{tag}-3", "-H", f"X-Api-Key: hush-{tag}-4"),
            *("-u", f"ada:hush-{tag}-5", f"curl --password hush-{tag}-6 -v"),
        ]

    # It prints each value by itself, so that nothing but the arguments gives it away.
    script = 'echo "$*" | grep -o -e "hus.-[a-z]*-[0-9]" -e "small[^ ]*" | xargs; exit "$0"'
    check = {"command": ["sh", "-c", script, "1", *arguments("check")]}
    suite = {"agent": {"command": ["sh", "-c", script, "0", *arguments("agent")]}, "checks": [check]}

    written = everything_written(project, suite)

    assert "[secret] [secret] small-model-7b [secret] [secret] [secret] [secret]" in written
    assert "hush" not in written


SECRET_VARIABLES = {
    "OPENAI_API_KEY_2": "hush-second-key",
    "STRIPE_KEY_PROD": "hush4eC39HqLyjWD",
    "SHOP_KEY": "hushlettersandnomore",
    "GITHUB_PAT": "hush9Kq2Lm7Xw4Zr",
    "DB_PASS": "hush42",
    "PGPASSWORD": "hushpassword",
    "MYSQL_PWD": "hush mysql phrase",
    "apiKey": "hush-camel-1",
    "SECRET_KEY_BASE": "hush-rails-base",
    "API_KEYS": "hush-first-1,hush-second-2",
    "DATABASE_URL": "postgres://app:hush%40url-1@db.internal/shop",
    "REDIS_URL": "redis://:hush-redis@cache:6379/0",
    "BROKER": "amqp://app:hush/slash-1@queue/",
    "MYSQL_DSN": "app:hush-dsn-1@tcp(db:3306)/shop",
    "SQL_CONNECTION": "Server=db;User Id=app;Password=hushodbc;Encrypt=true",
    "JDBC_URL": "jdbc:postgresql://db/shop?user=app&password=hushjdbc",
    "STORAGE": "AccountName=shop;AccountKey=hush+Azure/key0==;EndpointSuffix=core",
    "OTEL_EXPORTER_OTLP_HEADERS": "api-key=hush-otel-1,team=shop",
    "SLACK_WEBHOOK_URL": "https://hooks.example/services/T01/hushX8k2LmQ9zR4t",
}
ORDINARY_VARIABLES = {
    "PARTITION_KEY": "customer_account_id",
    "SORT_KEY": "created_at_timestamp",
    "LOOKUP_KEY": "order_line_number",
    "ROUTING_KEY": "orders.created.v2",
    "MAX_TOKENS": "128000000000",
    "TOKENIZER": "cl100k_base_v2x9",
    "STOP_TOKEN": "END_OF_ANSWER_9",
    "SSH_AUTH_SOCK": "/tmp/ssh-Xk29fLq0/agent.4242",
    "KEY_FILE": "/etc/shop/signing",
    "GOOGLE_APPLICATION_CREDENTIALS": "/home/ada/shop-4f2a9c.json",
    "TOKEN_URL": "https://login.example/oauth2/token",
    "API_KEY_HEADER": "X-Shop-Access-9",
    "OLLAMA_API_KEY": "ollama",
    "POSTGRES_PASSWORD": "postgres",
    "TEST_DATABASE_URL": "postgres://postgres:postgres@localhost/shop",
}


@pytest.mark.slow
def test_secret_variables_are_blanked_and_ordinary_ones_are_not(project, monkeypatch):
    for name, value in (SECRET_VARIABLES | ORDINARY_VARIABLES).items():
        monkeypatch.setenv(name, value)
    parts = "hush@url-1 hush-redis hush/slash-1 hush-dsn-1 hushodbc hushjdbc hush+Azure/key0== hush-otel-1"
    said = [*SECRET_VARIABLES.values(), parts, "hush-second-2", *ORDINARY_VARIABLES.values()]
    project.write("bot.py", f"import os\ndef answer(_): return {said!r} + [os.getcwd()]")
    monkeypatch.setenv("PWD", str(project.folder))

    written = everything_written(project, {"agent": {"python": "bot.py:answer"}})

    output = json.loads((project.folder / "out/r.jsonl").read_text())["output"]
    assert "hush" not in written
    assert "postgres://app:[secret]@db.internal/shop" in output
    assert output[len(SECRET_VARIABLES) + 2 :] == [*ORDINARY_VARIABLES.values(), str(project.folder)]


@pytest.mark.slow
def test_a_key_that_is_set_while_the_agent_runs_is_blanked_even_if_it_is_removed_again(project):
    project.write(
        "bot.py",
        """
        import os
        from unittest.mock import patch

        os.environ["IMPORT_API_KEY"] = "hush-at-import"
        at_import = os.environ.pop("IMPORT_API_KEY")

        def fixture(case):
            with patch.dict(os.environ, FIXTURE_TOKEN="hush-by-fixture"):
                yield

        def answer(text):
            with patch.dict(os.environ, DB_PASS="hush-in-trial"):
                raise OSError(f"tried {at_import} {os.environ['FIXTURE_TOKEN']} {os.environ['DB_PASS']}")
        """,
    )

    written = everything_written(project, {"agent": {"python": "bot.py:answer"}, "fixture": "bot.py:fixture"})

    assert "tried [secret] [secret] [secret]" in written
    assert "hush" not in written


@pytest.mark.slow
def test_a_token_from_a_tool_call_is_blanked_in_the_output_too_even_where_a_reason_cuts_it(project):
    project.write(
        "bot.py",
        """
        import nofluke

        @nofluke.tool
        def fetch(headers, login):
            return {"access_token": "hush7result7token", "body": '{"client_secret": "hush-inner-1"}'}

        def answer(text):
            fetch({"Authorization": "Bearer hush0123456789abcdefghij"}, {"password": "hushlogin"})
            return "x" * 100 + " hush0123456789abcdefghij hushlogin hush7result7token hush-inner-1"
        """,
    )

    written = everything_written(project, {"agent": {"python": "bot.py:answer"}})

    assert "x [secret]..." in written
    assert "x [secret] [secret] [secret] [secret]" in written
    assert "hush" not in written


@pytest.mark.parametrize(
    ("text", "blanked"),
    [
        ("sent Bearer hush1a2b3c4d.", "sent Bearer [secret]."),
        ("Authorization: Token hush-text-token-2\nHost: a", "Authorization: Token [secret]\nHost: a"),
        ("{'x-api-key': 'hush-text-3', 'a': 1}", "{'x-api-key': '[secret]', 'a': 1}"),
        (r'"{\"password\": \"hush\\\"4\"}"', r'"{\"password\": \"[secret]\"}"'),
        ("GET /a?api_key=hush5text&page=2", "GET /a?api_key=[secret]&page=2"),
        ("İİ DB_PASSWORD=hushsix\nDB_USER=ada", "İİ DB_PASSWORD=[secret]\nDB_USER=ada"),
        ("ran `tool --token hush7text7`", "ran `tool --token [secret]`"),
        ("at mongodb+srv://ada:hush@8@db/a?b=c@d", "at mongodb+srv://ada:[secret]@db/a?b=c@d"),
        ("Cookie: lang=en; sid=hush9text9", "Cookie: lang=en; sid=[secret]"),
        (f"Basic {b64encode(b'ada:hush-text-10').decode()} is hush-text-10", "Basic [secret] is [secret]"),
        ("bad key sk-" + "hush11Text" * 3 + "!", "bad key [secret]!"),
        ("a eyJhbGciOiJ.eyJodXNoIjox.hush12text b", "a [secret] b"),
        (
            "-----BEGIN PRIVATE KEY-----\n" + "hush13" * 10 + "\nab==-----END PRIVATE KEY-----",
            "-----BEGIN PRIVATE KEY-----\n[secret]-----END PRIVATE KEY-----",
        ),
        ("curl -u ada:hush-text-14 -v", "curl -u ada:[secret] -v"),
        (
            [["x-api-key", "hush15text"], ["Password", "Name"]],
            [["x-api-key", "[secret]"], ["Password", "Name"]],
        ),
        (
            {"name": "Authorization", "value": "Token hush-ab"},
            {"name": "Authorization", "value": "Token [secret]"},
        ),
    ],
    ids=range(16),
)
def test_a_secret_that_the_text_gives_away_is_blanked(project, text, blanked):
    assert stored(project, text) == blanked
    assert stored(project, blanked) == blanked


@pytest.mark.parametrize(
    "ordinary",
    [
        "He was the bearer of bad news, and the standard-bearer throughout. Basic arithmetic helps.",
        "Send `Authorization: Bearer <token>`, Bearer YOUR_API_KEY or Bearer ${TOKEN}.",
        "Reset your password: instructions follow. The key: patience. A secret: nobody knows.",
        'client = Client(api_key=os.environ["KEY2"], token=get_token(), password=settings.password)',
        'name = input("Password: ") + "!"',
        "task-0123456789abcdef0123456789 is at https://shop.example:8443/a@b, from ada@shop.example",
        "ssh://git@host/repo and postgres://postgres:postgres@localhost/shop",
        {"key": "color", "sort_key": "a8f3k2m9x7q1w5e4r6", "token": "Bitcoin", "max_tokens": 100000},
        {"next_page_token": "Cg0Ij9x8K2mQ7fLw3zR1", "idempotency_key": "a8f3k2m9x7q1w5e4r6t7"},
        {"key": "123e4567-e89b-12d3-a456-426614174000", "boarding_pass": "AB12CD34", "pass": True},
        {"key": "reports/2024/summary.pdf", "author": "Ada99Lovelace1815x", "signature": "f(a1b2c3d4e5f6g7)"},
        {"password": {"type": "string", "description": "What the user typed"}, "cookie": "chocolate chip"},
    ],
    ids=range(12),
)
def test_ordinary_text_and_fields_are_left_alone(project, ordinary):
    trace = Trace(output=ordinary, tool_calls=[ToolCall("look_up", ordinary, ordinary)])

    row = project.trial(lambda _: trace, checks.NotContains("?!"))

    assert row["output"] == ordinary
    assert "[secret]" not in json.dumps(row)


def test_a_secret_is_blanked_however_it_was_escaped_again(project, monkeypatch):
    secret = "hush\"a'b\\c/d é&<f>+\U0001f511tail"
    monkeypatch.setenv("SHOP_PASSWORD", secret)
    escapes = [json.dumps, repr, ascii, quote, quote_plus, html.escape, lambda text: repr(text.encode())]
    once = [escape(secret) for escape in escapes]
    twice = [
        outer(inner(secret)) for outer in (json.dumps, repr, quote) for inner in (json.dumps, repr, quote)
    ]
    others = [html.escape(once[0]), html.escape(once[5]), once[0].replace("/", "\\/"), json.dumps(twice[0])]

    for text in stored(project, [*once, *twice, *others]):
        assert text.count("[secret]") == 1
        assert "hush" not in text and "tail" not in text


def test_a_secret_is_blanked_inside_base64(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "hush-in-base-64")
    logins = [b64encode(f"{user}:hush-in-base-64".encode()).decode() for user in ("a", "ab", "abc")]

    # What is left is the user's name, and the few bits that share a character with it or the padding.
    assert stored(project, logins) == ["YTp[secret]Q=", "YWI6[secret]", "YWJjOm[secret]A=="]


@pytest.mark.slow
def test_a_slow_trial_keeps_its_secret_while_thousands_of_others_come_and_go(project):
    project.write(
        "bot.py",
        """
        import asyncio, os, nofluke
        from nofluke.core.secrets import new_secrets

        finished = []

        async def answer(text):
            index = nofluke.current().index
            os.environ["SESSION_TOKEN"] = token = f"hush-{index * 7919:012x}"
            del os.environ["SESSION_TOKEN"]
            while index == 1 and len(finished) < 2999:
                await asyncio.sleep(0.05)
            finished.append(index)
            return f"{token} {len(new_secrets())}" if index == 1 else token
        """,
    )

    written = everything_written(project, {"agent": {"python": "bot.py:answer"}, "trials": 3000})

    slow = json.loads((project.folder / "out/r.jsonl").read_text().splitlines()[1])
    assert "hush" not in written
    assert 1000 < int(slow["output"].split()[1]) < 2500  # It remembers no more than that.


def test_an_answer_that_is_still_being_graded_is_blanked_in_the_log(project):
    def reads_the_store(_):
        def log():
            return (project.folder / ".nofluke/runs.db-wal").read_bytes()

        wait_for(lambda: b"unfinished answer" in log())
        return b"hush" not in log()

    trace = Trace(output="unfinished answer hush1wal2", tool_calls=[ToolCall("a", {"api_key": "hush1wal2"})])

    assert project.trial(lambda _: trace, checks.Python(reads_the_store))["status"] == "passed"


@pytest.mark.slow
def test_an_alert_and_a_kept_case_hold_no_secret(project):
    project.write("bot.py", "def answer(text, api_key): raise OSError(f'{api_key} may not read {text}')")
    project.write(
        "suite.yaml",
        """
        agent: {python: "bot.py:answer", params: {api_key: hush-alert-1}}
        alerts: [{command: [tee, alert.json]}]
        cases:
          - {id: a, input: "redis://:hush-alert-2@cache", checks: [{equals: ok}]}
        """,
    )
    project.write("kept.yaml", "agent: {command: [cat]}\ncases:\n  - {input: b, checks: [{equals: b}]}")

    watched = project.cli("monitor", "suite.yaml", "--once")
    kept = project.cli("keep", "latest", "a", "--to", "kept.yaml")

    for name in ("alert.json", "kept.yaml"):
        text = " ".join((project.folder / name).read_text().split())
        assert "[secret] may not read redis://:[secret]@cache" in text
        assert "hush" not in text
    assert "hush" not in watched.out + watched.err + kept.out + kept.err


def test_a_child_process_hands_its_secrets_to_its_parent(project):
    child = """
        import json, os
        from nofluke.core.secrets import hide_environment, new_secrets
        hide_environment()
        os.environ["CHILD_API_KEY"] = "hush-of-the-child"
        print(json.dumps([new_secrets(), new_secrets()]))
    """
    printed = subprocess.check_output([sys.executable, project.write("child.py", child)])
    first, second = json.loads(printed)

    learn_secrets(first)

    assert second == []
    assert stored(project, "it said hush-of-the-child") == "it said [secret]"


def test_the_env_of_a_command_loses_its_secrets_and_keeps_the_rest(project):
    env = {"PARTITION_KEY": "customer_region_id", "DB_PASS": "hush-env-1"}
    agent = {"command": ["sh", "-c", "echo $PARTITION_KEY $DB_PASS"], "env": env}

    assert project.trial(agent, {"contains": "hush"})["output"] == "customer_region_id [secret]"
