from xml.etree import ElementTree

import pytest
from scripted import HOSTILE, scripted
from simulated import simulated

import nofluke
from nofluke import Case, Suite, checks


def read(path="o.xml"):
    """Each test's name, and the element that says how it went."""
    root = ElementTree.parse(path).getroot()
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(root.get(total)) == len(root.findall(f".//{tag}"))
    assert int(root.get("tests")) == len(root.findall(".//testcase"))
    return {case.get("name"): case[0] for case in root.iter("testcase")}


def kinds(path="o.xml"):
    return {name: element.tag.replace("system-out", "pass") for name, element in read(path).items()}


def agent(text):
    if text == "crash":
        raise ValueError("boom")
    if text == "outage":
        raise nofluke.Ungraded("the provider is down")
    return text


def suite(*texts, **keys):
    cases = [text if isinstance(text, Case) else Case(id=text, input=text) for text in texts]
    return Suite(agent=agent, trials=2, checks=[checks.Equals("ok")], cases=cases, **keys)


def test_a_failure_an_error_and_a_skip_are_told_apart(project):
    later = Case(id="later", input="ok", when="cases.wrong.score > 0.5")

    nofluke.run(suite("ok", "wrong", "crash", later), out="o.xml")

    assert kinds() == {"ok": "pass", "wrong": "failure", "crash": "error", "later": "skipped"}
    assert read()["wrong"].get("message") == "0 of 2 trials passed: equals: output is 'wrong', expected 'ok'"
    assert "ValueError: boom" in read()["crash"].text


def test_a_slip_that_the_gate_allows_fails_no_test(project):
    run = scripted(project, {"a": ["ok"] * 9 + ["no"]}, "gate: {pass_rate: 0.8}", out="o.xml")

    assert (run.verdict, kinds()) == ("passed", {"a": "pass"})
    assert "9 of 10 trials passed" in read()["a"].text


def test_only_the_cases_of_a_missed_gate_fail(project):
    gate = "gate: {pass_rate: 0.4, tags: {safety: {pass_rate: 1}}}"
    scripts = {"leak": ["ok", "no"], "style": ["ok", "no"]}

    scripted(project, scripts, gate, {"leak": {"tags": ["safety"]}}, out="o.xml")

    assert kinds() == {"leak": "failure", "style": "pass"}


def test_an_undecided_run_has_an_error_and_no_failure(project):
    run = nofluke.run(suite("ok", "wrong", "outage", gate={"pass_rate": 0.5}), out="o.xml")

    assert (run.verdict, kinds()) == ("undecided", {"ok": "pass", "wrong": "pass", "outage": "error"})


def test_a_verdict_that_no_case_explains_is_a_test_of_its_own(project):
    scripted(project, {"a": ["ok"] * 10}, "gate: {baseline: none.json}", out="missing.xml")
    scripted(project, {"a": [{"output": "ok", "cost": 0.1}] * 10}, name="cheap")
    dear = {"a": [{"output": "ok", "cost": 0.9}] * 10}
    scripted(project, dear, "gate: {drift: {cost: 0.2}}", baseline="cheap", out="drift.xml")

    assert kinds("missing.xml") == {"a": "pass", "(verdict)": "error"}
    assert kinds("drift.xml") == {"a": "pass", "(verdict)": "failure"}


@pytest.mark.slow
def test_against_a_baseline_only_what_regressed_fails(project):
    steady = {f"flaky-{n}": ["ok"] * 10 + ["no"] * 10 for n in range(2)}
    scripted(project, {"a": ["ok"] * 20, **steady}, name="before")
    scripted(project, {"a": ["no"] * 20, **steady}, baseline="before", out="run.xml")

    assert project.cli("compare", "before", "--out", "compared.xml").code == 1
    assert kinds("run.xml") == kinds("compared.xml") == {"a": "failure", "flaky-0": "pass", "flaky-1": "pass"}


@pytest.mark.parametrize("seed", range(8))
def test_the_file_is_red_exactly_when_the_run_is(project, seed):
    gate = {"pass_rate": 0.7, "confidence": 0.9} if seed % 2 else {"pass_rate": 0.75}

    run = nofluke.run(simulated([1, 0.9, seed / 7], trials=10, gate=gate), seed=seed, out="o.xml")

    red = {"passed": set(), "failed": {"failure"}, "undecided": {"error"}}[run.verdict]
    assert set(kinds().values()) - {"pass"} == red


def test_held_out_cases_are_one_test_with_no_names(project):
    hidden = [Case(id=f"hidden-{n}", input="secret", holdout=True) for n in range(2)]

    nofluke.run(suite("ok", *hidden), holdout=True, out=["o.xml", "o.md", "o.html"])

    assert kinds() == {"ok": "pass", "(held-out cases)": "failure"}
    for name in ("o.xml", "o.md", "o.html"):
        text = (project.folder / name).read_text()
        assert "hidden-" not in text
        assert "secret" not in text


def test_hostile_text_stays_text(project):
    scripted(project, {HOSTILE: [HOSTILE]}, out="o.xml")

    (name,) = read()
    assert name.startswith("=cmd() </script><img src=x")
    assert name.endswith(r"]]> {{ 7*7 }} \x1b[2J \x00 \ud800 \uffff\n# heading")
