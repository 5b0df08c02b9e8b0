"""`nofluke view`, in a browser."""

import re

import pytest
from browsers import expect
from scripted import HOSTILE, scripted

pytestmark = pytest.mark.slow

HUMAN = """
agent: {recorded: r.jsonl}
checks: [{human: "Is it polite?"}]
"""


def test_history_plots_rate_cost_and_time_and_any_two_runs_can_be_compared(project, page, viewer):
    monday, *_ = [
        scripted(project, {"a": [{"output": output, "cost": 0.1, "seconds": 2}] * 20}, name=name)
        for name, output in (("monday", "ok"), ("tuesday", "ok"), ("wednesday", "no"))
    ]
    page.goto(viewer())

    expect(page.locator(".plot h3")).to_have_text([re.compile("Pass rate"), "Cost a trial", "Median time"])
    expect(page.locator(".plot").first).to_contain_text("worse")
    page.get_by_label("Before").select_option(monday.id)
    page.get_by_role("button", name="Compare").click()

    expect(page.get_by_label("Verdict")).to_contain_text("Worse than monday")
    page.get_by_text("See what went wrong").click()
    expect(page.locator(".trial[open]")).to_contain_text("output is 'no', expected 'ok'")
    expect(page.get_by_role("link", name="trial 0 of monday")).to_be_visible()


def test_two_viewers_stay_open_in_one_browser_with_no_token_in_the_address_bar(project, browser, viewer):
    scripted(project, {"a": ["ok"]}, name="mine")
    with browser.new_context() as window:
        tabs = [window.new_page(), window.new_page()]
        for tab in tabs:
            tab.goto(viewer("latest"))

        for tab in tabs:
            assert "token" not in tab.url
            assert tab.reload().status == 200
            tab.get_by_role("link", name="Runs", exact=True).click()
            expect(tab.get_by_role("link", name="mine").first).to_be_visible()


def test_it_pages_through_cases_and_trials_and_filters_them(project, page, viewer):
    scripted(project, {f"case-{n}": ["ok"] for n in range(60)} | {"long": ["no"] + ["ok"] * 58 + [HOSTILE]})
    page.goto(viewer("latest"))
    cases = page.locator(".cases > li a")

    expect(cases).to_have_count(50)
    page.keyboard.press("]")
    expect(page.get_by_text("51 to 61 of 61 cases")).to_be_visible()
    page.get_by_label("Search cases").fill("CASE-59")
    page.keyboard.press("Enter")
    expect(cases).to_have_text(["case-59"])
    page.wait_for_load_state()
    page.get_by_label("Search cases").fill("")
    page.get_by_label("Search cases").click()
    page.get_by_label("State").select_option("flaky")
    expect(cases).to_have_text(["long"])
    page.wait_for_load_state()
    page.locator(".cases .strip i").nth(58).click()
    expect(page.locator(".trial[open] > summary > b")).to_have_text(["trial 58"])
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".trial").nth(1)).to_contain_text(r"\x1b[2J \x00 \ud800")
    expect(page.locator("img")).to_have_count(0)


def test_a_running_run_shows_its_progress_and_then_its_verdict(project, page, viewer):
    project.write(
        "bot.py",
        """
        import os, time, nofluke
        def answer(text):
            while nofluke.current().index and not os.path.exists("go"):
                time.sleep(0.05)
            return text
        """,
    )
    scripted(project, {"earlier": ["ok"]})
    suite = "agent: {python: 'bot.py:answer'}\ntrials: 3\ncases: [{input: a, checks: [{equals: a}]}]"
    page.goto(viewer())
    running = project.start("run", project.write("live.yaml", suite))
    try:
        expect(page.get_by_text("1 of 3 trials")).to_be_visible()
        expect(page.locator(".run .badge")).to_have_text("running")
        page.locator(".run a").click()
        expect(page.get_by_label("Trials done")).to_have_attribute("value", "1")
    finally:
        project.write("go", "")
        project.finish(running)

    expect(page.locator(".verdict h2")).to_have_text("Passed")


def press(page, key, then):
    page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text(then)
    page.wait_for_load_state()


def test_labels_given_by_keyboard_decide_a_run(project, page, viewer):
    project.write_rows(
        "r.jsonl", [{"case": "a", "input": "hi", "output": text} for text in ("Hello", HOSTILE)]
    )
    assert project.run(HUMAN).verdict == "undecided"
    page.goto(viewer("latest"))

    page.get_by_text("Answer 2 questions").click()
    expect(page.locator(".answer h2")).to_have_text("Is it polite?")
    page.wait_for_load_state()
    press(page, "n", "Question 2")
    expect(page.locator(".judged")).to_contain_text("</script><img")
    press(page, "b", "Question 1")
    expect(page.get_by_text("You said no.")).to_be_visible()
    press(page, "y", "Question 2")
    press(page, "y", "2 labels")

    expect(page.locator(".verdict h2")).to_have_text("Passed")
    assert project.cli("show").code == 0


def test_a_judges_verdict_is_hidden_from_the_person_whose_labels_calibrate_it(project, page, viewer):
    project.write(
        "judge.py",
        """
        def judge(prompt):
            return {"items": [{"item": 1, "reason": "its own words", "pass": "Go away" not in prompt}]}
        """,
    )
    project.write_rows(
        "r.jsonl", [{"case": "a", "input": "hi", "output": text} for text in ("Hello", "Go away")]
    )
    judged = HUMAN.replace('{human: "Is it polite?"}', "{judge: {checklist: [is polite]}}")
    project.run(judged + "judge: {agent: {python: 'judge.py:judge'}}")
    page.goto(viewer("latest"))

    press(page, "l", "Question 1")
    for then in ("Question 2", "2 labels"):
        assert not re.search("own words|passed|failed", page.locator("main").inner_html())
        press(page, "y" if page.locator(".judged").inner_text() == "Hello" else "n", then)

    calibrated = project.cli("calibrate", "--json").json
    assert (calibrated["labels"], calibrated["agreement"]["value"]) == (2, 1)
