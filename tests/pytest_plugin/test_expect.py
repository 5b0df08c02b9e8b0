"""Checks and judges, called from a test."""

import asyncio
import json

import pytest
from servers import completion, failure

import nofluke
from nofluke import Trace, checks

pytest_plugins = ["servers"]


def test_it_raises_the_reason_of_every_check_that_failed():
    output = {"decision": "deny", "note": "sorry"}

    nofluke.expect(
        output,
        checks.Equals("$expected", at="decision"),
        {"contains": "$input"},
        input="sorry",
        expected="deny",
    )
    with pytest.raises(AssertionError) as raised:
        nofluke.expect(
            output, checks.Contains("refund"), checks.IsJson(), lambda seen: False, checks.MaxCost(1)
        )

    assert [line.partition(":")[0] for line in str(raised.value).splitlines()] == ["contains", "python"]


@pytest.mark.parametrize(
    "check", [checks.NotCalled("refund"), checks.MaxCost(1), checks.MaxSeconds(9), lambda _: None]
)
def test_what_is_unknown_is_ungraded(check):
    with pytest.raises(nofluke.Ungraded):
        nofluke.expect("hello", checks.Contains("hello"), check)


def test_a_trace_brings_its_calls_figures_and_error():
    trace = Trace("done", tool_calls=[nofluke.ToolCall("search")], cost=0.5)

    nofluke.expect(trace, checks.Called("search"), checks.NotCalled("refund"), checks.MaxCost(1))
    with pytest.raises(AssertionError, match="the agent reported an error: timed out"):
        nofluke.expect(Trace("", error="timed out"), checks.NotContains("rude"))


@pytest.mark.parametrize(
    ("output", "given", "said"),
    [
        ("hi", [], "no check"),
        ("hi", [checks.Contains], "write Contains"),
        ("hi", [checks.Equals("$expected")], "pass expected= to expect"),
        ("hi", [checks.Equals("$input")], "pass input= to expect"),
        ("hi", [checks.Equals("$baseline")], "put it in a suite file"),
        ("hi", [checks.Human("Is it kind?")], "put it in a suite file"),
        ("hi", [checks.Judge(checklist=["It greets."])], "pass judge="),
        ("hi", [checks.NotFileExists("x")], "tmp_path"),
        (object(), [checks.NotContains("rude")], "not JSON data"),
        (iter(["rude"]), [checks.NotContains("rude")], "stream"),
    ],
)
def test_a_mistake_is_neither_a_pass_nor_the_agents_failure(output, given, said):
    with pytest.raises(nofluke.NoflukeError, match=said):
        nofluke.expect(output, *given)


def test_it_works_inside_a_running_loop_and_notices_a_missing_await():
    async def agent():
        return "hello"

    async def polite(seen):
        return seen.output == "hello"

    async def test():
        nofluke.expect(await agent(), polite)
        with pytest.raises(nofluke.NoflukeError, match="put `await` before it"):
            nofluke.expect(pending := agent(), checks.NotContains("rude"))
        await pending

    asyncio.run(test())


@pytest.mark.slow
def test_tool_checks_see_the_calls_of_this_trials_body_alone(session):
    done = session("""
        from concurrent.futures import ThreadPoolExecutor

        @nofluke.tool
        def search(query): return "found"

        @nofluke.tool
        def refund(): ...

        @pytest.fixture
        def db():
            refund(); yield; refund()

        @pytest.mark.nofluke(trials=3)
        def test_a(db):
            nofluke.expect("", checks.NotCalled("search"), lambda _: refund() is None)
            if nofluke.current().index:
                with ThreadPoolExecutor() as pool:
                    pool.submit(search, "cats").result()
            nofluke.expect("ok", checks.Called("search", times=1), checks.NotCalled("refund"))
            nofluke.expect("ok", checks.MaxSeconds(999))
    """)

    rows = done.stored()["rows"]
    assert [row["status"] for row in rows] == ["failed", "passed", "passed"]
    assert (rows[1]["output"], [call["name"] for call in rows[1]["trace"]["tool_calls"]]) == (
        "ok",
        ["search"],
    )
    assert "E       AssertionError: called: " in done.out
    assert "expect.py" not in done.out


def test_no_call_is_known_to_be_none_only_if_the_test_can_reach_a_tool(session, project):
    project.write("bot.py", "import nofluke\nclass Bot:\n    @nofluke.tool\n    def refund(self): ...")
    project.write("conftest.py", "import bot, pytest\n@pytest.fixture\ndef local(): return bot.Bot()")

    done = session("""
        pytestmark = pytest.mark.nofluke(trials=1)
        def test_local(local): nofluke.expect("", checks.NotCalled("refund"))
        def test_remote(): nofluke.expect("", checks.NotCalled("refund"))
    """)

    assert done.statuses == ["passed", "ungraded"]


def test_folder_checks_look_in_tmp_path(session):
    done = session("""
        @pytest.mark.nofluke(trials=2)
        def test_a(tmp_path):
            if not nofluke.current().index:
                (tmp_path / "notes.txt").write_text("hello")
            nofluke.expect("", checks.Contains("hello", in_file="notes.txt"))
    """)

    assert done.statuses == ["passed", "failed"]


def test_a_trials_cost_counts_each_answer_once(session):
    done = session("""
        @pytest.mark.nofluke(trials=2)
        def test_a():
            first, second = nofluke.Trace("one", cost=0.25), nofluke.Trace("two", cost=0.5)
            for trace in (first, first, second):
                nofluke.expect(trace, checks.MaxCost(0.5))
    """)

    assert done.stored()["cost"] == 1.5


def verdict(passed, reason="it is cold"):
    return json.dumps({"items": [{"item": 1, "reason": reason, "pass": passed}]})


def test_a_judge_sees_the_input_and_is_not_asked_after_a_cheap_check_failed():
    prompts = []

    def judge(prompt):
        prompts.append(prompt)
        return verdict("Welcome" in prompt)

    greets = checks.Judge(checklist=["It greets the reader."])

    nofluke.expect("Welcome!", greets, input="knock knock", judge=judge)
    with pytest.raises(AssertionError, match=r"not met: It greets the reader. \(it is cold\)"):
        nofluke.expect("What?", greets, judge=judge)
    with pytest.raises(AssertionError) as raised:
        nofluke.expect("What?", greets, checks.Contains("!"), judge=judge)

    assert len(prompts) == 2 and "knock knock" in prompts[0]
    assert "judge" not in str(raised.value)


def test_a_model_judges_an_async_test_and_its_replies_are_kept(session, serve):
    server = serve(*map(completion, [verdict(True), verdict(False), "Hmm."]))

    done = session(f"""
        @pytest.mark.nofluke(trials=3, pass_rate=0.6)
        async def test_a():
            trace = nofluke.Trace("hello", model="gpt-4o", cost=0.5)
            nofluke.expect(trace, checks.Judge(checklist=["It greets."]), judge={server.agent()})
    """)

    assert done.statuses == ["passed", "failed", "ungraded"]
    assert (done.code, done.stored()["verdict"], done.stored()["cost"]) == (1, "undecided", 1.5)
    assert json.dumps(verdict(False)) in json.dumps(done.stored()["rows"][1])
    assert "warning: gpt-4o judged its own answers" in done.out


def test_a_judges_bad_key_stops_the_test_at_once(session, serve):
    server = serve(failure(401))

    done = session(f"""
        @pytest.mark.nofluke(pass_rate=0)
        def test_a():
            nofluke.expect("hello", checks.Judge(checklist=["It greets."]), judge={server.agent()})
    """)

    assert (done.code, done.statuses) == (1, [])
    assert len(server.requests) <= 2  # With a schema for the reply, and without.
    assert "401" in done.out
