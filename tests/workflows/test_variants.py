import json

import pytest
from simulated import simulated

import nofluke
from nofluke import Trace

BOT = """
    import nofluke

    def answer(text, every, tone):
        with open("calls", "a") as calls:
            calls.write(f"{every}{tone} ")
        return nofluke.Trace("no" if nofluke.current().index % every == 1 else "yes", cost=0.01)
"""
SUITE = """
    agent: {python: "bot.py:answer", params: {every: 20, tone: x}}
    variants:
      now: {}
      twin: {params: {tone: y}}
      cheap: {params: {every: 2}}
    trials: 20
    concurrency: 1
    checks: [{equals: yes}]
    cases: [{id: a, input: a}, {id: b, input: b}]
    gate: {pass_rate: 0.4}
"""
ALL = ("--variant", "now", "--variant", "twin", "--variant", "cheap")


@pytest.mark.slow
def test_variants_are_interleaved_and_each_is_compared_with_the_first(project):
    project.write("bot.py", BOT)
    project.write("s.yaml", SUITE)

    finished = project.cli("run", "s.yaml", *ALL)

    runs = project.cli("show", "--json").json["runs"]
    rows = [line.split() for line in finished.out.splitlines() if "$0.40" in line]
    assert (project.folder / "calls").read_text().split()[:6] == ["20x", "20y", "2x"] * 2
    assert [
        (run["variant"], run["verdict"], run["comparison"] and run["comparison"]["verdict"]) for run in runs
    ] == [
        ("now", "passed", None),
        ("twin", "passed", "no_clear_difference"),
        ("cheap", "failed", "worse"),
    ]
    assert (finished.code, [row[:2] for row in rows]) == (
        1,
        [["now", "95%"], ["twin", "95%"], ["cheap", "50%"]],
    )
    assert "name one of them" in project.cli("baseline", "--out", "b.json").err
    assert project.cli("baseline", "twin", "--out", "b.json").code == 0


def test_each_variant_is_held_to_the_gate(project):
    project.write("bot.py", BOT)

    run = project.run(SUITE.replace("0.4", "0.9"), variant=["cheap", "now"])

    assert (run.verdict, [one.verdict for one in run.runs]) == ("failed", ["failed", "passed"])
    assert "did you mean cheap?" in project.refusal(SUITE, variant="chaep")


def test_the_bar_rises_with_the_number_of_variants(project):
    def agent(_, failures=0):
        return "wrong" if nofluke.current().index < failures else "right"

    variants = {"first": {}, "worse": {"params": {"failures": 5}}, **{f"v{n}": {} for n in range(3)}}
    suite = simulated([1], agent=agent, variants=variants, gate={"pass_rate": 0})

    verdicts = [project.run(suite, variant=list(variants)[:count]).runs[1].verdict for count in (2, 5)]

    assert verdicts == ["failed", "passed"]


def test_resuming_one_variant_resumes_them_all(project):
    suite = simulated([1], agent=lambda _: Trace("right", cost=1), variants={"a": {}, "b": {}})
    project.run(suite, variant=["a", "b"], max_cost=10)

    run = project.run(suite, resume="latest")

    assert [one.to_dict()["trials"]["total"] for one in run.runs] == [20, 20]


@pytest.mark.slow
def test_held_out_cases_show_only_as_totals_with_the_gap_and_the_looks(project):
    project.write("bot.py", "def answer(text): return 'no' if 'secret' in text else 'yes'")
    suite = """
        agent: {python: "bot.py:answer"}
        checks: [{equals: yes}]
        cases: [{id: open, input: a}, {id: secret-id, input: secret-input, tags: [secret-tag], holdout: true}]
    """
    project.run(suite)
    project.run(suite, holdout=True, name="first")

    ran = project.cli("run", "suite.yaml", "--holdout", "-v", "--out", "o.csv", "--out", "o.json")
    compared = project.cli("compare", "first", "latest", "-v", "--json")

    exported = (project.folder / "o.json").read_text()
    assert ran.code == 1
    assert "0% on 1 case, -100 points from the tuning cases" in ran.out
    assert "looked at 2 times" in ran.out
    assert json.loads(exported)["holdout"]["gap"]["value"] == -1
    assert (
        "secret" not in ran.out + ran.err + compared.out + exported + (project.folder / "o.csv").read_text()
    )
    assert "held out" in project.cli("show", "--case", "secret-id").err


@pytest.mark.slow
def test_a_regraded_variant_is_compared_with_the_first_as_before(project):
    project.write("bot.py", BOT)
    before = project.run(SUITE, variant=["now", "twin", "cheap"]).runs[2]
    calls = (project.folder / "calls").read_text()

    again = [project.cli("regrade", wanted, "--json") for wanted in ("cheap", "latest")]

    assert {(done.code, done.json["reason"]) for done in again} == {(1, before.reason)}
    assert project.cli("show", "--json", "--out", "report.html").json["reason"] == before.reason
    assert [project.cli("regrade", name).code for name in ("now", "twin")] == [0, 0]
    assert (project.folder / "calls").read_text() == calls


@pytest.mark.slow
def test_both_sides_of_a_regraded_comparison_meet_the_edited_checks(project):
    project.write("bot.py", BOT)
    lax = SUITE.replace("{equals: yes}", "{min_length: 1}")
    assert project.run(lax, variant=["now", "cheap"]).verdict == "passed"
    project.write("suite.yaml", SUITE)

    done = project.cli("regrade", "cheap")

    assert done.code == 1
    assert "Worse than now: the pass rate fell from 95% to 50%" in done.out


@pytest.mark.slow
def test_a_regrade_is_refused_if_the_first_variant_is_gone(project):
    project.write("bot.py", BOT)
    project.run(SUITE, variant=["now", "cheap"])
    project.write("suite.yaml", SUITE.replace("now: {}", "later: {}"))

    done = project.cli("regrade", "cheap")

    assert done.code == 2
    assert "cheap is compared with now, so keep that variant" in done.err
