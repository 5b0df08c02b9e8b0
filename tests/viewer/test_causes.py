"""A report leads from its verdict to the cause, in a browser."""

import re
import shutil
import subprocess

import pytest
from browsers import expect
from scripted import calling, scripted
from support import DATA, needs_data, needs_program

import nofluke
from nofluke import Case, Suite, Trace, checks

pytestmark = pytest.mark.slow

FOUND = calling("ok", ("find", {"q": "mug"}, "order 7"), ("track", {"order": 7}, "in Oslo"))
LOST = calling("lost", ("find", {"q": "mug"}, "order 7"), ("track", {"order": 9}, "nothing"))
BASELINE = "gate: {baseline: b.json}"
WRITES = ["book_reservation", "cancel_reservation", "send_certificate"]
WRITES += [f"update_reservation_{part}" for part in ("baggages", "flights", "passengers")]


@pytest.fixture
def show(project, page):
    def show(name="o.html"):
        page.goto((project.folder / name).as_uri())
        return page.locator(".page:visible")

    return show


def way_in(shown):
    shown.get_by_text("See what went wrong").click()
    return shown.locator(".contrast")


def run_again(project, scripts, **keywords):
    """Run the scripted suite against its baseline."""
    return scripted(project, scripts, BASELINE, **keywords)


def test_a_regression_shows_the_earlier_trace_or_else_the_saved_output(project, show):
    run_again(project, {"a": [FOUND] * 12})
    assert project.cli("accept", "s.yaml", "--traces").code == 0
    shutil.rmtree(project.folder / ".nofluke")

    run_again(project, {"a": [LOST] * 11 + ["ok"]}, out="o.html")
    shown = show()
    contrast = way_in(shown)
    expect(contrast).to_contain_text(re.compile("trial 0 of the baseline.*nothing.*in Oslo", re.DOTALL))
    expect(contrast.locator(".divergence mark")).to_have_text(["9", "7"])

    shutil.rmtree(project.folder / "b.traces")
    assert project.cli("show", "latest", "--out", "saved.html").code in (0, 1)
    contrast = way_in(show("saved.html")).first
    expect(contrast).to_contain_text("saved in the baseline")
    expect(contrast.locator(".output pre")).to_have_text(["lost", "ok"])


def test_the_earlier_trace_stays_the_one_that_the_run_was_compared_with(project, page, viewer):
    run_again(project, {"a": [FOUND] * 12})
    project.cli("accept", "s.yaml")
    regressed = run_again(project, {"a": [LOST] * 12})
    run_again(project, {"a": [calling("ok", ("track", {}, "in Lima"))] * 12})
    project.cli("accept", "s.yaml", "--all")

    page.goto(viewer(regressed.id))

    expect(way_in(page.locator(".page"))).to_contain_text("in Oslo")


def test_a_baseline_file_in_a_comparison_gives_its_traces_too(project, show):
    run_again(project, {"a": [FOUND] * 12})
    project.cli("accept", "s.yaml")
    scripted(project, {"a": [LOST] * 12})
    assert project.cli("compare", "b.json", "latest", "--out", "o.html").code == 1

    expect(way_in(show())).to_contain_text(re.compile("trial 0 of b.json.*in Oslo", re.DOTALL))


def test_the_way_in_is_a_failure_of_the_check_whose_gate_was_missed(project, show):
    def agent(question):
        if question == "rambles":
            return "no " * 20
        return "a secret" if nofluke.current().index == 3 else "no " * 20

    both = [checks.MaxLength(20, name="short"), checks.NotContains("secret", name="safe")]
    cases = [Case(id=name, input=name) for name in ("rambles", "wobbles")]
    gate = {"pass_rate": 0, "checks": {"safe": {"pass_rate": 1}}}
    nofluke.run(Suite(agent=agent, trials=5, checks=both, cases=cases, gate=gate), out="o.html")
    shown = show()

    contrast = way_in(shown)

    expect(shown.locator("h1")).to_have_text("Case wobbles")
    expect(shown.locator(".trial[open] > summary")).to_contain_text("trial 3")
    expect(contrast.locator(".grades").first).to_contain_text("safe")


def graded(quality, costs, **settings):
    def agent(question):
        return Trace(
            output=quality[question] + nofluke.current().index / 1000, cost=costs.get(question, 0.01)
        )

    check = checks.Python(lambda context: nofluke.Score(passed=True, value=context.output), name="quality")
    cases = [Case(id=name, input=name) for name in quality]
    return Suite(agent=agent, trials=10, checks=[check], cases=cases, **settings)


def test_a_fall_in_scores_and_a_rise_in_cost_each_have_a_way_in(project, show):
    before = {"a": 0.9, "b": 0.9, "c": 0.9}
    nofluke.run(graded(before, {}), name="main")

    nofluke.run(graded({"a": 0.8, "b": 0.5, "c": 0.9}, {}), baseline="main", out="o.html")
    shown = show()
    expect(shown).to_contain_text("2 of 3 moved")
    expect(shown.locator("li.change").first).to_contain_text(re.compile("b.*0.90 → 0.50", re.DOTALL))
    expect(way_in(shown).locator(".output pre")).to_have_text(["0.5", "0.909"])
    expect(shown.locator("h1")).to_have_text("Case b")

    nofluke.run(graded(before, {"c": 0.5}, gate={"drift": {"cost": 0.1}}), baseline="main", out="cost.html")
    shown = show("cost.html")
    expect(way_in(shown).locator("h3")).to_contain_text(["$0.5000", "$0.0100"])
    expect(shown.locator("h1")).to_have_text("Case c")


def test_two_traces_are_aligned_on_the_call_that_the_reason_names(project, show):
    looks = [("look", {"page": page}, f"page {page}") for page in range(4)]
    good = calling("done", ("think", {"thought": "Let me see."}, ""), *looks, ("refund", {"sum": 5}, "sent"))
    bad = calling("done", ("think", {"thought": "Let me look."}, ""), ("help", {}, "?"), *looks)
    bad["messages"][-1:] = calling("done", ("refund", {"sum": 50}, "sent"))["messages"][1:]
    pondering = calling(
        "done", ("think", {"thought": "Let me look."}, ""), *looks, ("refund", {"sum": 5}, "no")
    )
    rows = [("named", good), ("named", bad), ("unnamed", good), ("unnamed", pondering)]
    project.write_rows("r.jsonl", [{"case": case, "input": case, **row} for case, row in rows])
    project.write("c.py", "def sent(context):\n    return context.trace.tool_calls[-1].result == 'sent'\n")
    wanted = "[{called: {tool: refund, args: {sum: 5}}}, {python: 'c.py:sent'}]"
    nofluke.run(project.write("s.yaml", f"agent: {{recorded: r.jsonl}}\nchecks: {wanted}"), out="o.html")
    shown = show()

    contrast = way_in(shown)
    expect(contrast.locator(".flag")).to_have_text("The reason names this call")
    expect(contrast.locator("mark:visible")).to_have_text(["50", "5"])
    expect(contrast.get_by_text("page 1")).to_be_hidden()
    contrast.get_by_text("6 steps, with differences in help").click()
    expect(contrast.get_by_text("page 1")).to_be_visible()  # Once, although it was another call in each.
    expect(contrast.locator(".fold mark")).to_have_count(0)

    shown.locator(".back a").click()
    shown.get_by_role("link", name="unnamed", exact=True).click()
    expect(shown).to_contain_text("they diverge at tool call 6: one tool gave different results")


@needs_data
def test_every_pair_of_tau_bench_shows_the_call_that_its_reason_names(project, page, show):
    check = f"calls: {{expected: $meta.expected_calls, match: unordered, only: [{', '.join(WRITES)}]}}"
    suite = f"agent: {{recorded: {DATA}/tau-bench/airline-gpt-4o.jsonl.gz}}\nchecks: [{{{check}}}]"
    nofluke.run(project.write("s.yaml", suite), out="o.html")
    shown = show()
    links = shown.locator(".cases > li[data-facets~=flaky] .what a")
    shown.get_by_label("State").select_option("flaky")
    shown.get_by_role("button", name="Show more").first.click()

    named = []
    for address in links.evaluate_all("links => links.map(link => link.href)"):
        page.goto(address)
        contrast = page.locator(f"#{address.partition('#')[2]} .contrast")
        reason = contrast.locator(".grades div > span").first.inner_text()
        flagged = contrast.locator(".pair:has(> .flag:text('this call')) .tool:visible").all_inner_texts()
        named.append(reason.split()[0] in flagged)
        assert (
            "no tool was" not in reason
            or not contrast.locator(".both .call, .pair > ol:first-of-type .call").count()
        )
    assert named == [True] * 21


def test_the_grid_has_a_column_for_each_variant_even_if_all_pass(project, page, show):
    def agent(question, tone):
        return f"{tone}, {question}"

    variants = {
        f"a-very-long-name-that-differs-last-{tone}": {"params": {"tone": tone}} for tone in ("hi", "yo")
    }
    cases = [Case(id=f"c{n}", input=f"guest {n}") for n in range(29, -1, -1)]
    cases.append(Case(id="held", input="HIDDEN", holdout=True))
    suite = Suite(agent=agent, trials=1, checks=[checks.MinLength(1)], cases=cases, variants=variants)
    nofluke.run(suite, variant=list(variants), out="o.html")
    shown = show()

    expect(shown.locator(".plot .label")).to_have_text(["1", "2"])
    expect(shown.locator(".legend li")).to_have_text([f"{n}. {name}" for n, name in enumerate(variants, 1)])
    shown.get_by_role("link", name="Outputs").click()
    expect(shown.locator("thead th")).to_contain_text(["Case", *variants])
    expect(shown.locator("tbody tr:visible")).to_have_count(20)
    shown.get_by_label("Search outputs").fill("c2")
    expect(shown.locator("tbody tr:visible").first.locator("td pre")).to_have_text(
        ["hi, guest 2", "yo, guest 2"]
    )
    shown.get_by_role("link", name="c2", exact=True).click()
    expect(shown.locator("h1")).to_have_text("Case c2")
    page.keyboard.press("Escape")
    expect(shown.get_by_role("link", name="c2", exact=True)).to_be_focused()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert "HIDDEN" not in (project.folder / "o.html").read_text()


def test_a_coding_agents_trial_has_its_diffs_and_all_that_its_command_printed(project, show):
    project.write("repo/sum.py", "def total(a, b):\n    return a - b\n")

    def agent(_):
        folder = nofluke.current().folder
        (folder / "sum.py").write_text("def total(a, b):\n    return a * b\n")
        (folder / "NOTES").write_text("<b>tried</b>\n")

    script = "echo the first line; seq 3000; echo on stderr >&2; exit 1"
    case = Case(input="fix it", files=["repo/."], checks=[checks.Command(["sh", "-c", script])])
    nofluke.run(Suite(agent=agent, trials=1, cases=[case]), out="o.html")
    shown = show()

    way_in(shown)

    expect(shown.locator(".diff .removed")).to_have_text(["-    return a - b"])
    expect(shown.locator(".diff .added")).to_have_text(["+<b>tried</b>", "+    return a * b"])
    lines = shown.locator(".printed pre").inner_text().splitlines()
    assert lines[1:] == ["the first line", *map(str, range(1, 3001)), "on stderr"]


def test_each_kind_of_text_is_set_in_its_own_way(project, page, show):
    def essay(word):
        return " ".join(f"Point {n} is about {word if n == 2000 else 'refunds'}." for n in range(3000))

    goodbye = {"messages": [*LOST["messages"], {"role": "user", "content": "Bye."}]}
    texts = {"hebrew": "שלום, ההזמנה 7 בדרך!", "json": '{"a": 1}', "code": "def f():\n    return 1"}
    texts |= {"fenced": "Try this:\n```sh\nls -l\n```", "prose": "Import duty is due.\nPay it soon."}
    scripts = {name: [text] for name, text in texts.items()} | {"goodbye": [goodbye]}
    project.write_rows(
        "r.jsonl",
        [{"case": "long", "input": "long", "output": essay(word)} for word in ("lunch", "refunds")]
        + [
            {"case": name, "input": name, **(row if name == "goodbye" else {"output": row})}
            for name, (row,) in scripts.items()
        ],
    )
    nofluke.run(
        project.write("s.yaml", "agent: {recorded: r.jsonl}\nchecks: [{not_contains: lunch}]"), out="o.html"
    )
    shown = show()

    contrast = way_in(shown)
    expect(contrast.locator("mark")).to_have_text(["lunch", "refunds"])
    expect(contrast.locator("mark").first).to_be_in_viewport()

    def opened(name):
        shown.locator(".back a").click()
        shown.get_by_role("link", name=name, exact=True).click()
        return shown.locator(".trial .output pre")

    monospace = re.compile("monospace")
    expect(opened("hebrew")).to_have_css("direction", "rtl")
    expect(opened("json")).to_have_css("font-family", monospace)
    expect(opened("code")).to_have_css("font-family", monospace)
    expect(opened("prose")).not_to_have_css("font-family", monospace)
    expect(opened("fenced").locator("code")).to_have_text("```sh\nls -l\n```")
    expect(opened("goodbye")).to_have_text("lost")
    expect(shown.locator(".trial .steps").get_by_text("lost")).to_have_count(1)


def test_an_exact_id_comes_first_and_the_keyboard_keeps_its_place(project, page, show):
    scripted(project, {f"case-1{n}": ["no"] for n in range(25)} | {"case-1": ["ok"]}, out="o.html")
    shown = show()
    listed = shown.locator(".cases > li:visible .what a")

    page.keyboard.type("/case-1")
    expect(listed.first).to_have_text("case-1")
    shown.get_by_label("Search cases").fill("")
    expect(listed.first).to_have_text("case-10")

    listed.nth(2).focus()
    for go_back in (lambda: page.keyboard.press("Escape"), page.go_back):
        page.keyboard.press("Enter")
        expect(shown.locator("h1")).to_have_text("Case case-12")
        go_back()
        expect(listed.nth(2)).to_be_focused()


def test_the_keyboard_keeps_its_place_and_its_search_in_the_viewer(project, page, viewer):
    run = scripted(project, {"a1": ["no"], "b1": ["no"], "b2": ["no"]})
    page.goto(viewer(run.id))
    page.get_by_label("Search cases").fill("b")
    page.keyboard.press("Enter")
    listed = page.locator(".cases .what a")
    expect(listed).to_have_text(["b1", "b2"])

    listed.last.focus()
    page.keyboard.press("Enter")
    page.wait_for_url("**/cases/*")
    page.keyboard.press("Escape")

    expect(listed).to_have_text(["b1", "b2"])
    expect(listed.last).to_be_focused()


def test_cases_that_rose_are_listed_however_many_fell_and_noise_is_not(project, show):
    def outcomes(name, fell, rose, steady):
        rows = [f"fell-{n},{fell},2" for n in range(250)] + [f"rose,{rose},2", f"steady,{steady}"]
        project.write(name, "\n".join(["case,passed,trials", *rows]))

    outcomes("old.csv", 2, 0, "19,20")
    outcomes("new.csv", 1, 2, "2,2")
    finished = project.cli("compare", "old.csv", "new.csv", "--verbose", "--out", "o.html")
    shown = show()

    expect(shown).to_contain_text("251 of 252 moved")
    shown.get_by_label("Change", exact=True).select_option("rose")
    expect(shown.locator("li.change:visible .what")).to_have_text(["rose"])
    assert "rose" in finished.out
    assert "steady" not in finished.out


def test_the_viewers_grid_has_the_baseline_beside_the_run(project, page, viewer):
    run_again(project, {"a": ["ok"] * 3})
    project.cli("accept", "s.yaml")
    page.goto(viewer(run_again(project, {"a": ["no"] * 3}).id))

    page.get_by_role("link", name="Outputs").first.click()

    expect(page.locator("tbody td pre")).to_have_text(["ok", "no"])


@needs_program("git")
def test_a_run_against_a_commit_shows_the_trace_at_that_commit(project, show):
    project.write("bot.py", "def answer(_):\n    return 'ok then'\n")
    suite = "agent: {python: 'bot.py:answer'}\ntrials: 10\ncases: [{input: hi, checks: [{contains: ok}]}]"
    project.write("s.yaml", suite)
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "First"]):
        subprocess.run(["git", *command], cwd=project.folder, check=True)
    project.write("bot.py", "def answer(_):\n    return 'not now'\n")
    assert project.cli("run", "s.yaml", "--against", "HEAD", "--out", "o.html").code == 1

    contrast = way_in(show())

    expect(contrast).to_contain_text("trial 0 of HEAD")
    expect(contrast.locator(".output pre")).to_have_text(["not now", "ok then"])
