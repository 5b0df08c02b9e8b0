"""Labelling in a browser: what is shown, and that no label is lost."""

import json
import re
from urllib.parse import urlsplit

import pytest
from browsers import expect

import nofluke
from nofluke import Case, Suite, checks
from nofluke.store.store import store_path
from nofluke.viewer.server import serving

pytestmark = pytest.mark.slow

TALK = [
    {"role": "system", "content": "Never refund."},
    {"role": "user", "content": "It broke."},
    {"role": "assistant", "content": "Sorry to hear it."},
    {"role": "user", "content": "Well?"},
]
SUITE = """
agent: {python: 'bot.py:answer'}
trials: 1
checks: [{human: Is it kind?}]
"""


def waiting(project, cases="[{id: a, input: one}, {id: b, input: two}]", **keywords):
    project.write("bot.py", "def answer(asked): return 'A reply.'")
    return nofluke.run(project.write("s.yaml", f"{SUITE}cases: {cases}"), **keywords)


def press(page, key, then):
    page.wait_for_load_state()
    page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text(then)


def verdict_of(run_id):
    return nofluke.load(run_id).verdict


def test_the_whole_conversation_is_shown_and_any_label_can_be_changed_after_its_round(project, page, viewer):
    cases = [{"id": "a", "messages": TALK}, {"id": "hidden-name", "input": "x", "holdout": True}]
    run = waiting(project, json.dumps(cases), holdout=True)
    page.goto(viewer("latest"))

    press(page, "l", "Question 1")
    expect(page.locator(".conversation pre")).to_have_text([message["content"] for message in TALK])
    press(page, "n", "Question 2")
    press(page, "n", "2 labels")
    assert "hidden-name" not in page.content()

    page.get_by_role("link", name="a held-out case").click()
    expect(page.get_by_text("You said no.")).to_be_visible()
    press(page, "y", "2 labels")
    assert verdict_of(run.id) == "failed"

    page.get_by_role("link", name="See the run").click()
    page.locator(".cases a").click()
    expect(page.locator(".trial").get_by_text("Sorry to hear it.").first).to_be_visible()
    label = page.get_by_role("form", name="Label for human")
    expect(label).to_contain_text("You said no.")
    label.get_by_role("button", name="Yes").click()
    expect(label).to_contain_text("You said yes.")
    expect(page.locator(".trial[open] > summary .badge")).to_have_text("passed")
    assert verdict_of(run.id) == "passed"


def test_a_correction_is_saved_from_a_second_tab_and_across_a_restart(project, browser):
    run = waiting(project)
    with browser.new_context() as window:
        first, second = window.new_page(), window.new_page()
        with serving(store_path(None), 0, "latest") as address:
            first.goto(address)
            press(first, "l", "Question 1")
            question = first.url
            press(first, "n", "Question 2")
            press(first, "b", "Question 1")
            second.goto(address)
            press(second, "l", "Question 1 of 1")
            press(second, "y", "2 labels")
            press(first, "y", "Question 1 of 1")
            assert verdict_of(run.id) == "passed"
            first.goto(question)

        first.keyboard.press("n")
        port = urlsplit(address).port
        expect(first.get_by_role("alert")).to_contain_text(re.compile(f"not saved yet.*--port {port}"))
        with serving(store_path(None), port, None) as address:
            expect(first.get_by_role("alert")).to_contain_text("Open the address that it printed")
            second.goto(address)
            expect(first.locator("h1")).to_contain_text("2 labels")

    assert verdict_of(run.id) == "failed"


def test_a_label_on_a_regrade_decides_the_run_that_it_came_from(project, page, viewer):
    run = waiting(project, "[{id: a, input: one}]")
    project.write("s.yaml", SUITE + "cases: [{id: renamed, input: one}]")
    page.goto(viewer(nofluke.regrade(run.id).id))

    press(page, "l", "Question 1")
    press(page, "y", "1 label")
    page.get_by_role("link", name="Runs", exact=True).click()

    expect(page.locator(".run > .badge")).to_have_text(["passed", "passed"])


def test_variants_are_labelled_in_one_round_that_does_not_name_them(project, page, viewer):
    variants = {"first-way": {"params": {"tone": "kind"}}, "other-way": {"params": {"tone": "rude"}}}
    suite = Suite(
        agent=lambda _, tone: tone,
        trials=2,
        checks=[checks.Human("Is it kind?")],
        cases=[Case(input="a")],
        variants=variants,
    )
    nofluke.run(suite, variant=list(variants))
    page.goto(viewer("latest"))

    page.get_by_text("Answer 4 questions").click()
    expect(page.locator("h1")).to_contain_text("Question 1 of 4")
    for then in ("Question 2", "Question 3", "Question 4", "4 labels"):
        assert "-way" not in page.locator("main").inner_html()
        press(page, "y" if page.locator(".judged").inner_text() == "kind" else "n", then)
    page.get_by_role("link", name="See the run").click()

    expect(page.locator(".run > .badge")).to_have_text(["passed", "failed"])


def test_the_token_goes_to_no_other_port_and_a_typed_address_still_opens(project, browser, viewer):
    run = waiting(project, """[{id: a, input: 'see <a href="/runs">'}]""")
    address = viewer()
    with browser.new_context() as window:
        tab = window.new_page()
        tab.goto(address)
        assert len(window.cookies()) == 1
        assert window.cookies(["http://127.0.0.1:8000/", f"http://127.0.0.1:8000/runs/{run.id}"]) == []
        tab.goto(f"{address.partition('?')[0]}runs/{run.id}/cases/0")
        expect(tab.get_by_text('see <a href="/runs">').first).to_be_visible()
        tab.reload()
        expect(tab.locator("h1")).to_have_text("Case a")
