"""The viewer's history and live pages, in a browser."""

import shlex
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import urljoin

import pytest
from browsers import expect
from scripted import scripted
from servers import completion
from support import needs_program

import nofluke
from nofluke import Case, Suite
from nofluke.reports import overview

pytest_plugins = ["servers"]
pytestmark = pytest.mark.slow

BOT = """
import nofluke
def answer(text):
    if open("mood").read() == "away":
        raise nofluke.Ungraded("the provider is away")
    return nofluke.Trace(output=text, cost=1)
"""
SUITE = """
name: shop
agent: {python: 'bot.py:answer'}
trials: 4
concurrency: 1
checks: [{equals: ok}]
cases: [{id: easy, input: ok}, {id: hard, input: 'no', tags: [hard]}]
"""


def shop(project, file="s.yaml", mood="here", **keywords):
    project.write("bot.py", BOT)
    project.write("mood", mood)
    return nofluke.run(project.write(file, SUITE), **keywords)


def test_a_line_joins_only_fresh_graded_runs_of_one_file_and_one_selection(project, page, viewer):
    shop(project, "other.yaml", name="elsewhere")
    for _ in range(2):
        shop(project)
        shop(project, tag=["hard"])
    nofluke.regrade("latest")
    shop(project, mood="away", name="outage")
    page.goto(viewer())

    rates = page.locator(".plot").first
    expect(rates.locator(".legend li")).to_have_text(["shop", "shop, tag hard"])
    expect(rates.locator("g.s0 a")).to_contain_text(["50%", "50%"])
    expect(rates.locator("g a")).to_have_count(4)
    outage = page.locator("li.run", has_text="outage")
    expect(outage).to_contain_text("8 ungraded")
    expect(outage).not_to_contain_text("%")
    page.get_by_role("link", name="shop (other.yaml)").click()
    expect(page.locator("li.run .what a")).to_have_text(["elsewhere"])


def test_replayed_and_dropped_runs_are_marked_and_are_no_evidence(project, page, viewer, serve):
    replies = ["ok"]
    server = serve(lambda _: completion(replies[0]))
    cases = [Case(id="a", input="a")]
    suite = Suite(name="shop", agent=server.agent(), trials=20, checks=[{"equals": "ok"}], cases=cases)
    good = nofluke.run(suite)
    replies[0] = "no"
    nofluke.run(suite)
    nofluke.run(suite, replay=good)  # It passes, as the first run did.
    nofluke.run(suite)
    page.goto(viewer())

    expect(page.locator("li.run .what small")).to_have_text(["replayed"])
    expect(page.locator("li.run .why .badge")).to_have_text(["worse"])
    expect(page.locator(".plot").first.locator("g a")).to_have_count(3)

    variants = {"bad": {"params": {"reply": "no"}}, "good": {"params": {"reply": "ok"}}}
    raced = replace(suite, name="raced", agent=lambda _, reply: reply, variants=variants)
    nofluke.run(raced, race=True)

    expect(page.locator("li.run > .badge")).to_have_text(["passed", "dropped"])
    expect(page.locator("li.run").last).to_contain_text("dropped from a race")
    expect(page.locator(".command")).to_have_count(0)


@needs_program("git")
def test_both_sides_of_against_are_labelled_together_and_the_old_one_is_marked(project, page, viewer):
    suite = "agent: {python: 'bot.py:answer'}\ntrials: 1\ncases: [{input: a, checks: [{human: 'Good?'}]}]"
    project.write("s.yaml", suite)
    project.write("bot.py", "def answer(text): return 'before'")
    author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "--all"], ["commit", "--message", "Begin"]):
        subprocess.run(["git", *author, *command], check=True, capture_output=True)
    project.write("bot.py", "def answer(text): return 'after'")
    project.cli("run", "s.yaml", "--against", "HEAD")
    page.goto(viewer("latest"))

    for key, then in (("l", "Question 1 of 2"), ("y", "Question 2 of 2"), ("y", "2 labels")):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text(then)
    page.get_by_role("link", name="Runs", exact=True).click()

    expect(page.locator("li.run").last).to_contain_text("earlier commit")
    expect(page.locator(".plot")).to_have_count(0)
    assert [run["tested"] for run in project.cli("history", "--json").json["runs"]] == [False, True]


def test_a_stopped_run_gives_its_command_and_its_page_outlasts_failed_requests(project, browser, viewer):
    project.write("bot.py", BOT)
    project.write("mood", "here")
    project.cli("run", project.write("s.yaml", SUITE), "--max-cost", 3)
    with browser.new_context() as window:
        page = window.new_page()
        page.goto(viewer())
        command = page.locator(".command").inner_text()
        assert command in project.cli("history").out
        page.locator(".run a").click()
        expect(page.locator(".verdict .command")).to_have_text(command)

        for trouble, fail in (
            ("not answering", lambda route: route.abort()),
            ("status 500", lambda route: route.fulfill(status=500, body="oops")),
        ):
            page.route("**/runs/*", fail)
            expect(page.get_by_role("alert")).to_contain_text(trouble)
        page.unroute("**/runs/*")
        project.cli(*shlex.split(command)[1:])

        expect(page.locator(".verdict h2")).to_have_text("Failed")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_it_starts_before_the_first_run_and_follows_a_store_that_is_deleted(project, page, viewer):
    page.goto(viewer("latest"))
    expect(page.locator("h1")).to_have_text("There are no runs yet")
    assert not (project.folder / ".nofluke").exists()

    scripted(project, {"a": ["ok"]}, name="first")
    expect(page.locator("li.run .what a")).to_have_text(["first"])
    shutil.rmtree(project.folder / ".nofluke")
    expect(page.locator("h1")).to_have_text("There are no runs yet")
    scripted(project, {"a": ["ok"]}, name="second")
    expect(page.locator("li.run .what a")).to_have_text(["second"])


def test_a_large_run_shows_its_verdict_at_once_and_then_the_whole_page(project, page, viewer, monkeypatch):
    monkeypatch.setattr(overview, "LARGE_RUN", 3)
    for output in ("ok", "no"):
        scripted(project, {"a": ["ok"] * 20, "b": [output] * 20, "c": ["ok"] * 20})
    held = []
    page.route("**/*page=1", lambda route: held.append(route), times=1)
    page.goto(viewer("latest"))

    expect(page.get_by_role("status")).to_contain_text("Reading 3 cases")
    parts = page.locator(".verdict > p, .metrics .big, .cases .what, .cases .why")
    at_first = parts.all_inner_texts()
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.get_by_label("Search cases")).to_be_visible()
    assert parts.all_inner_texts() == at_first

    page.get_by_role("link", name="History").click()
    expect(page.locator(".plot").first).to_contain_text("worse")


def test_a_client_with_no_script_can_follow_an_overviews_next_link(project, browser, viewer, monkeypatch):
    monkeypatch.setattr(overview, "LARGE_RUN", 3)
    scripted(project, {f"case-{n}": ["ok"] for n in range(60)})
    with browser.new_context(java_script_enabled=False) as window:
        tab = window.new_page()
        tab.goto(viewer("latest"))
        tab.goto(urljoin(tab.url, tab.locator("[rel=next]").get_attribute("href")))

        expect(tab.locator(".cases > li")).to_have_count(10)
