"""The store holds each file once, and its readers get what they would have got without that."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from media import PNG, asking_about, base64, data_url, png
from servers import completion
from support import ROOT

from nofluke import Case, Suite, ToolCall, Trace
from nofluke.features.monitor.prune import prune
from nofluke.store.migrations import MIGRATIONS
from nofluke.store.store import store_path

pytest_plugins = ["servers"]

OK = {"contains": "ok"}
LARGE = png(200)


def rows(sql):
    with closing(sqlite3.connect(store_path(None))) as db:
        return db.execute(sql).fetchall()


def screenshots(result):
    return lambda _: Trace(output="ok", tool_calls=[ToolCall("screenshot", {}, result)])


@pytest.mark.slow
def test_an_image_is_stored_once_for_all_trials_cases_and_runs(project, serve):
    project.write("a.png", LARGE)
    with_file = Suite(
        agent=serve(completion("ok")).agent(), checks=[OK], cases=[Case(input="x", files="a.png")]
    )
    embedded = Suite(
        agent=screenshots(data_url(LARGE)), checks=[OK], cases=[Case(messages=asking_about(LARGE))]
    )

    for suite in (with_file, embedded, embedded):
        project.run(suite, trials=10)

    assert rows("SELECT content FROM file") == [(LARGE,)]
    assert store_path(None).stat().st_size < 2 * len(LARGE)


@pytest.mark.parametrize(
    "result",
    [
        f"See {data_url(PNG)} and {data_url(LARGE)}.",
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": base64(PNG)}},
        data_url(PNG).rstrip("=")[:-1],
        "data:image/png;base64," + "A" * 401 + "B==",
        "\N{SECTION SIGN}" + "0" * 64 + data_url(PNG),
    ],
    ids=["in text", "as a block", "cut off", "not canonical", "beside the store's own mark"],
)
def test_base64_comes_back_exactly_as_it_was(project, result):
    case = Case(messages=asking_about(PNG))

    (row,) = project.run(Suite(agent=screenshots(result), trials=1, checks=[OK], cases=[case])).rows

    assert row["tool_calls"][0]["result"] == result
    assert row["input"] == case.messages[0]["content"]


@pytest.mark.slow
def test_a_regrade_gives_a_python_check_the_stored_image(project):
    project.write("bot.py", f"def draw(_):\n    return {data_url(PNG)!r}\n")
    project.write("same.py", f"def same(context):\n    return context.output == {data_url(PNG)!r}\n")
    suite = "agent: bot.py:draw\ntrials: 2\ncases: [{input: x}]\nchecks: [%s]\n"
    project.run(suite % "{contains: nothing}")
    project.write("suite.yaml", suite % "{python: 'same.py:same'}")

    assert project.cli("regrade", "--json").json["verdict"] == "passed"


def test_prune_drops_only_the_files_that_no_run_uses(project):
    for own in (png(seed=1), png(seed=2)):
        case = Case(messages=asking_about(PNG))
        project.run(Suite(agent=screenshots(data_url(own)), trials=1, checks=[OK], cases=[case]))

    prune(store_path(None), 1, None, dry_run=False)

    assert set(rows("SELECT content FROM file")) == {(PNG,), (png(seed=2),)}


def test_a_text_file_is_sent_whole_and_stored_without_its_secrets(project, serve):
    server, key = serve(completion("ok")), "sk-proj-Zq81mXw4Lr7Tn2Vb9Ke5Yc3Hd6Fs0Ja"
    project.write("app.log", f"started with {key}\n")

    project.trial(server.agent(), OK, files=["app.log"])

    assert key in server.requests[0].text
    assert rows("SELECT content FROM file") == [(b"started with [secret]\n",)]


def test_the_store_keeps_only_the_images_among_a_python_agents_files(project):
    project.write("repo/logo.png", png(seed=1))
    project.write("main.py", "print()")
    project.write("a.png", PNG)

    project.trial(lambda _: "ok", OK, files=["repo", "main.py", "a.png"])

    assert rows("SELECT content FROM file") == [(PNG,)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0o600, 0o400])
def test_a_store_from_before_files_is_read_unchanged_and_upgraded_by_a_run(project, mode):
    released, path = ROOT / "tests/promises/format_1/runs.db", store_path(None)
    path.parent.mkdir(exist_ok=True)
    shutil.copy(released, path).chmod(mode)

    before = project.cli("show", "--json", "--out", "report.html").json

    assert path.read_bytes() == released.read_bytes()
    path.chmod(0o600)
    project.trial(screenshots(data_url(PNG)), OK)
    assert rows("PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert project.cli("show", before["run"], "--json").json == before


def test_an_image_is_not_taken_for_a_secret_but_a_known_one_is_still_blanked(project):
    known = "Zq81mXw4Lr7Tn2Vb9Ke5"
    image = f"data:image/png;base64,{base64(LARGE)[:2000]}/AKIAQ7RT2XW4LM9ZP3KD/{'A' * 402}"
    result = {"shot": image, "leak": data_url(LARGE + known.encode()), "password": "Vb9-Ke5-Yc3-Hd6"}
    agent = {"python": lambda _, api_key: screenshots(result)(_), "params": {"api_key": known}}

    stored = project.trial(agent, OK)["tool_calls"][0]["result"]

    assert (stored["shot"], stored["password"]) == (image, "[secret]")
    assert "[secret]" in stored["leak"][-40:]
