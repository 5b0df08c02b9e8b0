"""The one-file report, in a browser."""

import re

import pytest
from browsers import expect
from scripted import HOSTILE, calling, scripted
from simulated import simulated
from support import DATA, needs_data

import nofluke
from nofluke import Case, Suite, Trace, checks
from nofluke.reports.pages import report

pytestmark = pytest.mark.slow

FOUND = calling("ok", ("find", {"q": "mug"}, "order 7"), ("track", {"order": 7}, "in Oslo"))
LOST = calling("lost", ("find", {"q": "mug"}, "order 7"), ("track", {"order": 9}, "nothing"))
SCRIPTS = {"sound": ["ok"] * 3, "wobbly": [FOUND, FOUND, LOST], "dead": ["no"] * 3}


@pytest.fixture
def show(project, page):
    def show():
        page.goto((project.folder / "o.html").as_uri())
        return page.locator(".page:visible")

    return show


def listed(shown):
    return shown.locator(".cases > li:visible a")


def test_one_click_leads_from_the_verdict_to_a_failing_trace(project, show):
    scripted(project, {"sound": ["ok"] * 3, "wobbly": [FOUND, FOUND, LOST]}, out="o.html")
    shown = show()

    expect(shown.get_by_label("Verdict")).to_contain_text(re.compile(r"Failed\s+Case wobbly must pass"))
    shown.get_by_text("See what went wrong").click()

    trial = shown.locator(".trial[open]")
    expect(trial.locator(".step")).to_contain_text(["where is it?", "order 7", '{"order": 9}', "lost"])
    expect(trial.locator(".grades").first).to_contain_text("output is 'lost', expected 'ok'")


def test_a_failure_stands_beside_a_pass_with_the_step_at_which_they_part(project, show):
    scripted(project, SCRIPTS, out="o.html")
    shown = show()

    shown.get_by_role("link", name="wobbly", exact=True).click()

    expect(shown).to_contain_text(
        "they diverge at tool call 2: they called one tool with different arguments"
    )
    expect(shown.locator(".divergence mark")).to_have_text(["9", "7"])


@pytest.mark.parametrize(
    ("failing", "said"),
    [
        (calling("no", ("find", {"q": "mug"}, "order 7")), "tool call 2, which only the passing trial made"),
        (calling("no", ("guess", {}, "?")), "tool call 1: they called different tools"),
        (calling("no", ("find", {"q": "mug"}, "none")), "tool call 1: one tool gave different results"),
        ({"messages": [*FOUND["messages"][:-1], LOST["messages"][-1]]}, "the output; their tool calls are"),
    ],
)
def test_it_says_how_two_trials_part(project, failing, said):
    scripted(project, {"a": [FOUND, failing]}, out="o.html")

    assert f"they diverge at {said}" in (project.folder / "o.html").read_text()


def test_cases_come_worst_first_and_can_be_searched_and_filtered(project, show):
    scripted(project, SCRIPTS, fields={"sound": {"tags": ["unit"]}}, out="o.html")
    shown = show()

    expect(listed(shown)).to_have_text(["dead", "wobbly", "sound"])
    shown.get_by_label("Search cases").fill("LOST")
    expect(listed(shown)).to_have_text(["wobbly"])
    shown.get_by_label("Tag").select_option(label="unit")
    expect(shown.get_by_text("Nothing matches.")).to_be_visible()
    shown.get_by_label("Search cases").fill("")
    expect(listed(shown)).to_have_text(["sound"])
    shown.get_by_label("Tag").select_option(label="Any tag")
    shown.get_by_label("Failure").select_option(label="failed: equals")
    expect(listed(shown)).to_have_text(["dead", "wobbly"])
    shown.get_by_label("State").select_option("broken")
    expect(listed(shown)).to_have_text(["dead"])


def test_a_cell_of_a_strip_opens_its_trial_and_back_returns(project, page, show):
    scripted(project, SCRIPTS, out="o.html")
    shown = show()

    shown.get_by_role("img", name="2 passed, 1 failed").locator("i").nth(1).click()

    expect(page.locator(".trial[open] > summary:focus")).to_contain_text("trial 1")
    page.go_back()
    expect(shown.get_by_label("Verdict")).to_be_visible()


def test_failures_are_grouped_by_check_and_then_by_reason(project, show):
    def agent(number):
        return str(nofluke.current().index) if number else 1 / number

    cases = [Case(id="counts", input=1), Case(id="divides", input=0)]
    both = [checks.Equals("ok"), checks.MinLength(2)]
    nofluke.run(Suite(agent=agent, trials=12, checks=both, cases=cases), out="o.html")
    shown = show()

    groups = shown.locator(".failure")
    expect(groups.filter(has_text="ZeroDivisionError")).to_contain_text("12 trials of 1 case")
    expect(groups.filter(has_text="min_length")).to_contain_text("10 trials")
    expect(groups.filter(has_text="equals").locator("li")).to_have_text(
        [re.compile("12×such as output is '0'")]
    )
    groups.get_by_text("case divides, trial 0").click()
    expect(shown.locator(".trial[open]")).to_contain_text("division by zero")


def test_it_works_by_keyboard_alone(project, page, show):
    scripted(project, SCRIPTS, out="o.html")
    shown = show()

    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(shown.locator("h1")).to_have_text("Case wobbly")
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(shown.locator(".trial[open]")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(shown.locator("h1")).to_have_text("shop")
    page.keyboard.type("/sou")
    expect(listed(shown)).to_have_text(["sound"])


def test_hostile_text_stays_text_and_fits_a_narrow_screen(project, page, show):
    traces = [
        calling(output, (HOSTILE, {HOSTILE: output}, HOSTILE + "x" * 400)) for output in (HOSTILE, "ok")
    ]
    scripted(project, {HOSTILE: traces}, fields={HOSTILE: {"tags": [HOSTILE]}}, name=HOSTILE, out="o.html")
    page.set_viewport_size({"width": 360, "height": 700})
    shown = show()

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    shown.get_by_text("See what went wrong").click()

    spelt = HOSTILE.replace("\x1b", r"\x1b").replace("\x00", r"\x00").replace("\ud800", r"\ud800")
    assert shown.locator(".trial[open] .output pre").text_content() == spelt
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_comparison_shows_the_change_by_case_and_a_pass_from_before(project, show):
    scripted(project, {"a": [FOUND] * 12, "b": ["ok"] * 12, "gone": ["ok"]}, name="main")
    scripted(project, {"a": [LOST] * 12, "b": ["ok"] * 12}, name="mine")
    assert project.cli("compare", "main", "mine", "--out", "o.html").code == 1
    shown = show()

    expect(shown.get_by_label("Verdict")).to_contain_text("Worse than main")
    expect(shown.locator("li.change")).to_contain_text([re.compile(r"regressed.*12/12 → 0/12", re.DOTALL)])
    expect(shown).to_contain_text("Not compared (not in this run): gone")
    shown.get_by_text("See what went wrong").click()
    shown.get_by_role("link", name="trial 0 of main").click()
    expect(shown.locator(".trial[open]")).to_contain_text("in Oslo")


def test_a_baseline_can_be_compared_with_a_file_of_outcomes(project, show):
    scripted(project, {"a": ["ok"] * 12})
    project.cli("baseline", "--out", "b.json")
    project.write("now.csv", "case,passed\n" + "a,false\n" * 12)
    assert project.cli("compare", "b.json", "now.csv", "--out", "o.html").code == 1
    shown = show()

    shown.get_by_role("link", name="b.json").click()

    expect(shown.get_by_role("img", name="12 passed")).to_be_visible()


def test_variants_are_plotted_by_cost_and_pass_rate(project, show):
    def agent(_, cost):
        return Trace(output="right" if cost > 0.1 else "wrong", cost=cost)

    variants = {"large": {"params": {"cost": 0.5}}, "small": {"params": {"cost": 0.01}}}
    nofluke.run(simulated([1, 1], agent=agent, variants=variants), variant=list(variants), out="o.html")
    shown = show()

    points = shown.get_by_label("Pass rate against cost a trial").locator("circle")
    large, small = (point.bounding_box() for point in points.all())
    assert large["x"] > small["x"]
    assert large["y"] < small["y"]
    points.last.click()
    expect(shown.locator("h1")).to_have_text("sim small")
    expect(shown.locator("li.change")).to_have_count(2)


def test_several_suites_share_one_report_and_one_verdict(project, show):
    scripted(project, {"a": ["no"]})
    project.write("lenient.yaml", "agent: {recorded: r.jsonl}\nchecks: [{min_length: 1}]")
    assert project.cli("run", "lenient.yaml", "s.yaml", "--out", "o.html").code == 1
    shown = show()

    expect(shown.get_by_label("Verdict")).to_contain_text("1 of 2 suites failed. shop: Case a must pass")
    shown.get_by_role("link", name="lenient").click()
    expect(shown.locator(".verdict h2")).to_have_text("Passed")


def test_a_judges_reasons_and_reply_are_shown(project, show):
    reply = '{"items": [{"item": 1, "reason": "It never says sorry.", "pass": false}]}'
    project.write("judge.py", f"def judge(prompt):\n    return {reply!r}\n")
    project.write_rows("r.jsonl", [{"case": "a", "input": "It broke.", "output": "No."}])
    suite = "agent: {recorded: r.jsonl}\njudge: {agent: {python: 'judge.py:judge'}}\n"
    nofluke.run(project.write("s.yaml", suite + "checks: [{judge: {checklist: [apologises]}}]"), out="o.html")
    shown = show()

    expect(shown.locator(".judge")).to_contain_text(re.compile("1 call.*not calibrated", re.DOTALL))
    shown.get_by_text("See what went wrong").click()
    expect(shown.locator(".judgement li")).to_have_text("failedapologises It never says sorry.")
    shown.get_by_text("The judge's reply").click()
    expect(shown.get_by_text(reply)).to_be_visible()


def test_a_report_that_is_full_keeps_failures_first_and_says_what_it_leaves_out(project, show, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", 200_000)
    scripts = {f"sound-{n}": ["ok"] * 2 for n in range(100)} | {"rare": ["ok"] * 98 + ["no"] * 2}
    scripted(project, scripts, out="o.html")
    shown = show()

    assert (project.folder / "o.html").stat().st_size <= 200_000
    expect(shown).to_contain_text(re.compile(r"of the 300 traces.* trials that passed and 0 that did not"))
    expect(shown.get_by_text("20 of 101")).to_be_visible()
    shown.get_by_role("button", name="Show more").click()
    listed(shown).last.click()
    expect(shown.locator("h1")).to_have_text("This case's traces are left out")
    shown.locator(".back a").click()
    listed(shown).first.click()
    expect(shown).to_contain_text("Left out of this file: the traces of trials 1 to 97.")
    expect(shown.locator(".trial > summary > b")).to_have_text(["trial 98", "trial 99", "trial 0"])


def test_with_scripts_off_every_page_is_there_to_read(project, browser):
    scripted(project, {f"sound-{n}": ["ok"] for n in range(25)} | SCRIPTS, out="o.html")
    page = browser.new_page(java_script_enabled=False)
    page.goto((project.folder / "o.html").as_uri())

    expect(page.locator(".cases > li:visible")).to_have_count(28)
    expect(page.locator(".divergence:visible")).to_have_count(2)


@needs_data
def test_every_trace_of_tau_bench_fits_and_its_published_figure_is_plotted(project, show):
    suite = f"agent: {{recorded: {DATA}/tau-bench/airline-gpt-4o.jsonl.gz}}\nchecks: [{{python: 'c.py:won'}}]"
    project.write("c.py", "def won(context):\n    return context.case.meta['passed']\n")
    nofluke.run(project.write("s.yaml", suite), out="o.html")

    expect(show().locator(".legend")).to_contain_text("pass^k, all of k trials (20% at 4)")
    text = (project.folder / "o.html").read_text()
    assert text.count('class="card trial"') == 200
    assert "Left out" not in text
