"""What a run keeps so that its report can lead to a cause, and what it must not keep or show."""

import pytest

import nofluke
from nofluke import Case, Suite, ToolCall, Trace, checks

KEY = "sk-live-0123456789abcdefghijklmn"


def only_trial(agent, case, **settings):
    return nofluke.run(Suite(agent=agent, trials=1, cases=[case], **settings)).trials[0]


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([], "pay was not called; no tool was"),
        ([ToolCall("find"), ToolCall("think")], "pay was not called; the calls were find, think"),
        ([ToolCall("mail")], "pay was not called; the calls were mail"),
        ([ToolCall("pay", {"n": 2}, error="declined")], "pay was called, but failed: declined"),
    ],
)
def test_the_reason_of_calls_tells_of_the_calls_that_do_not_count(project, calls, reason):
    check = checks.Calls(["pay"], only=["pay", "mail"], skip_errors=True)

    trial = only_trial(lambda _: Trace("done", calls), Case(input="a", checks=[check]))

    assert trial.checks[0].reason == reason


def test_a_call_that_was_expected_too_is_not_given_as_a_near_miss(project):
    check = checks.Calls([{"tool": "pay", "args": {"n": n}} for n in (1, 2)])

    trial = only_trial(lambda _: Trace("done", [ToolCall("pay", {"n": 1})]), Case(input="a", checks=[check]))

    assert trial.checks[0].reason.startswith('pay {"n": 2} was not called')


def test_a_diff_starts_from_what_the_fixture_left_and_holds_no_secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    project.write("conf.txt", "as copied\n")

    def fixture(_):
        (nofluke.current().folder / "conf.txt").write_text(f"use {KEY}\n")
        yield

    def agent(_):
        (nofluke.current().folder / "conf.txt").write_text("use nothing\n")

    case = Case(input="a", files=["conf.txt"], checks=[checks.FileExists("conf.txt")])
    diff = only_trial(agent, case, fixture=fixture).trace.files["conf.txt"]["diff"]

    assert [line[:5] for line in diff.splitlines()[1:]] == ["-use ", "+use "]
    assert KEY not in diff


def test_a_negated_command_keeps_both_ends_of_a_long_output_and_no_secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    check = checks.NotCommand(["sh", "-c", "echo start $SHOP_API_KEY; seq 50000"])

    printed = only_trial(str, Case(input="a", checks=[check])).checks[0].printed

    assert printed.splitlines()[1].startswith("start")
    assert printed.endswith("\n50000\n")
    assert "characters left out]" in printed
    assert KEY not in printed


@pytest.mark.slow
def test_a_command_that_is_stopped_keeps_what_it_had_printed(project):
    check = checks.Command(["sh", "-c", "echo $((40 + 2)); sleep 30"], timeout=1)

    assert only_trial(str, Case(input="a", checks=[check])).checks[0].printed.endswith("\n42\n")


@pytest.mark.slow
def test_the_earlier_trace_of_a_held_out_case_is_in_no_report(project):
    def suite(answer):
        cases = [Case(id="open", input="SHOWN"), Case(id="held", input="HIDDEN", holdout=True)]
        return Suite(
            agent=lambda text: f"{answer} {text}", trials=8, checks=[checks.Contains("yes")], cases=cases
        )

    nofluke.run(suite("yes"), name="main", holdout=True)
    project.cli("baseline", "main", "--out", "b.json")
    nofluke.run(suite("no"), baseline="b.json", holdout=True, out="run.html")
    project.cli("compare", "b.json", "latest", "--out", "change.html")

    for name in ("run.html", "change.html"):
        page = (project.folder / name).read_text()
        assert "yes SHOWN" in page
        assert "HIDDEN" not in page
