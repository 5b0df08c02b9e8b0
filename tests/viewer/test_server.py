"""Who the viewer answers, and with what."""

import re
import signal
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from scripted import scripted
from simulated import simulated
from support import wait_for

import nofluke
from nofluke import Case, Suite, checks


def ask(address, path=None, body=None, **headers):
    url = urlsplit(address)
    connection = HTTPConnection(url.hostname, url.port)
    headers |= {"Content-Type": "application/x-www-form-urlencoded"} if body else {}
    target = path or url.path
    connection.request("POST" if body else "GET", f"{target}{'?&'['?' in target]}{url.query}", body, headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


@pytest.mark.slow
def test_the_command_serves_on_loopback_until_it_is_interrupted(project):
    run = scripted(project, {"a": ["ok"]}, name="mine")
    process = project.start("view", "mine")
    try:
        address = process.stdout.readline().split()[1]
        assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/runs/{run.id}\?token=[0-9a-f]{{32}}", address)
        assert ask(address).status == 200
        assert "already in use" in project.cli("view", "--port", urlsplit(address).port).err
    finally:
        process.send_signal(signal.SIGINT)
        finished = project.finish(process)

    assert (finished.code, finished.err) == (130, "")


def test_no_page_or_form_answers_without_the_token(project, viewer):
    suite = Suite(
        agent=lambda _: "private", trials=1, checks=[checks.Human("Good?")], cases=[Case(input="a")]
    )
    run = nofluke.run(suite)
    address, other = viewer(), viewer()
    bare, _, token = address.partition("?token=")
    question = ask(address, f"/runs/{run.id}/label").headers["Location"]
    name = ask(address).headers["Set-Cookie"].partition("=")[0]

    for wrong in ("", "?token=", f"?token={token[:-1]}", "?token=%C3%A9%FF", f"?{urlsplit(other).query}"):
        for path in ("/", f"/runs/{run.id}", f"/runs/{run.id}/cases/0", question, "/nowhere"):
            refused = ask(bare + wrong, path, Cookie=f"{name}=wrong")
            assert (refused.status, refused.headers["Set-Cookie"]) == (403, None)
            assert "the whole address" in refused.text
            assert not any(word in refused.text for word in ("private", run.id, token))
    assert ask(bare, question, "answer=yes").status == 403
    assert "Undecided" in ask(address, f"/runs/{run.id}").text
    assert "private" in ask(address, f"/runs/{run.id}/cases/0").text
    assert ask(bare, question, "answer=yes", Cookie=f"{name}={token}").status == 303


def test_the_token_is_in_no_page_and_no_referrer_for_another_site(project, viewer):
    run = scripted(project, {"a": ["ok"] * 60})
    address = viewer()

    page = ask(address, f"/runs/{run.id}/cases/0")

    assert 'rel="next"' in page.text
    assert address.partition("=")[2] not in page.text
    assert page.headers["Referrer-Policy"] == "same-origin"
    assert "HttpOnly" in page.headers["Set-Cookie"]


@pytest.mark.slow
def test_the_address_on_a_browsers_command_line_works_only_once(project, monkeypatch):
    scripted(project, {"a": ["ok"]})
    project.write("browser.py", "import os, sys\nopen('a', 'w').write(sys.argv[1])\nos.rename('a', 'opened')")
    monkeypatch.setenv("BROWSER", f"{sys.executable} browser.py %s")
    process = project.start("view", "--open")
    try:
        wait_for((project.folder / "opened").exists)
        opened = (project.folder / "opened").read_text()
        first, second = ask(opened), ask(opened)

        assert (first.status, second.status) == (200, 403)
        assert ask(opened, Cookie=first.headers["Set-Cookie"].partition(";")[0]).status == 200
    finally:
        process.send_signal(signal.SIGINT)
        project.finish(process)


def test_a_missing_run_is_refused_at_the_start_but_a_missing_store_is_not(project, viewer):
    assert "There are no runs yet" in ask(viewer()).text
    with pytest.raises(nofluke.NoflukeError, match="there is no run 'mine'"):
        viewer("mine")
    scripted(project, {"a": ["ok"]}, name="mine")
    with pytest.raises(nofluke.NoflukeError, match="did you mean mine"):
        viewer("mien")


def test_a_foreign_host_or_origin_is_refused(project, viewer):
    scripted(project, {"a": ["ok"]})
    address = viewer()

    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
        assert ask(address, Host=host).status == 403
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert ask(address, Origin=origin).status == 403
    assert ask(address, Host="localhost:9000", Origin="http://localhost:9000").status == 200


def test_a_label_from_another_site_or_with_no_answer_is_not_saved(project, viewer):
    case = Case(id="hidden-name", input="hi", holdout=True)
    suite = Suite(agent=lambda text: text, trials=1, checks=[checks.Human("Good?")], cases=[case])
    run = nofluke.run(suite, holdout=True)
    address = viewer("latest")
    question = ask(address, f"/runs/{run.id}/label").headers["Location"]

    assert ask(address, question, "answer=yes", Origin="https://example.com").status == 403
    assert ask(address, question, "answer=maybe").status == 400
    assert "Undecided" in ask(address).text
    assert "hidden-name" not in question + ask(address, question).text + ask(address).text
    assert ask(address, f"/runs/{run.id}/cases/0").status == 404


def test_no_address_reaches_a_file(project, viewer):
    run = scripted(project, {"a": ["ok"]})
    project.write("private.csv", "case,passed\na,true\n")
    address = viewer()

    for path in (
        "/private.csv",
        "/.nofluke/runs.db",
        "/runs/private.csv",
        "/runs/..%2Fprivate.csv",
        f"/compare?before=private.csv&after={run.id}",
        f"/runs/{run.id}/cases/0?against=private.csv",
    ):
        assert ask(address, path).status == 404


def test_a_page_or_trial_that_is_not_there_falls_back_on_one_that_is(project, viewer):
    run = scripted(project, {"a": ["ok"]})
    address = viewer()

    for query in ("page=0", "page=-1", "page=99", "page=x", "trial=7", "trial=" + "9" * 5000):
        assert "trial 0" in ask(address, f"/runs/{run.id}/cases/0?{query}").text
    assert "has nothing to label" in ask(address, f"/runs/{run.id}/label").text


def test_variants_that_ran_together_are_shown_together(project, viewer):
    variants = {"old": {"params": {"drop": 0}}, "new": {"params": {"drop": 1}}}
    nofluke.run(simulated([1, 1], variants=variants), variant=list(variants))

    assert "1 of 2 variants failed. new: Worse than old" in ask(viewer("latest")).text


def test_the_grid_has_both_runs_of_a_comparison_and_a_search_puts_an_exact_id_first(project, viewer):
    old = scripted(project, {"c1": ["ok"], "c10": ["earlier words"]})
    new = scripted(project, {"c1": ["ok"], "c10": ["later words"]})
    address = viewer()

    compared = ask(address, f"/compare?before={old.id}&after={new.id}").text
    grid = ask(address, re.search('href="([^"]+)">Outputs', compared)[1]).text
    found = ask(address, f"/runs/{new.id}?q=c1").text

    assert grid.index("earlier words") < grid.index("later words")
    assert re.findall(r'"what"><a href="[^"]+">(\w+)', found) == ["c1", "c10"]
