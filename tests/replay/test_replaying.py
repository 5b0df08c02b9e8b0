"""`--replay RUN` with a `model` agent, against a simulated provider on loopback."""

import json
import sqlite3
import time
from itertools import count

import pytest
from servers import LOOKUP, claude, completion, failure, response
from support import needs_providers

import nofluke
from nofluke import Case, Suite

pytest_plugins = ["servers"]

PRICE = {"input": 1000, "output": 0}  # A call costs $1.


def shop(asked):
    """Look the order up, and then say what the tool returned."""
    last = asked.body["messages"][-1]
    if last["role"] == "tool":
        return completion(f"It is {last['content']}")
    return completion(None, ("lookup", {"id": "7"}))


def suite_for(server, lookup=lambda id: "sent", *, trials=3, agent=None, **keys):
    tool = {"name": "lookup", "description": "Find an order.", "parameters": LOOKUP["parameters"]}
    settings = server.agent(tools=[tool | {"python": lookup}], price=PRICE) | (agent or {})
    keys = {"cases": [Case(id="order", input="Where is 7?")], "checks": [{"contains": "sent"}]} | keys
    return Suite(agent=settings, trials=trials, **keys)


def calls(run):
    replay = run.to_dict()["replay"]
    return replay["replayed"], replay["live"]


def numbered(text="sent"):
    numbers = count()
    return lambda _: completion(f"{text} {next(numbers)}")


def outputs(run):
    return [row["output"] for row in run.rows]


def test_an_unchanged_agent_passes_with_no_live_call_and_its_tools_still_run(project, serve):
    server, looked_up = serve(shop), []
    suite = suite_for(server, lambda id: looked_up.append(id) or "sent")
    first = project.run(suite)

    again = project.run(suite, replay=first)

    assert (again.verdict, calls(again), len(server.requests)) == ("passed", (6, 0), 6)
    assert looked_up == ["7"] * 6
    assert "rests on replay (6 of 6 model calls)" in again.reason
    assert (first.to_dict()["replay"], "replay" in first.reason) == (None, False)


def test_a_refactored_tool_passes_with_no_live_call(project, serve):
    server = serve(shop)
    project.run(suite_for(server))

    again = project.run(suite_for(server, lambda id: "".join(["se", "nt"])), replay="latest")

    assert (again.verdict, calls(again), len(server.requests)) == ("passed", (6, 0), 6)


def test_a_trial_is_live_from_the_first_request_that_differs(project, serve):
    server = serve(shop)
    project.run(suite_for(server))

    again = project.run(suite_for(server, lambda id: "lost"), replay="latest")

    assert (again.verdict, calls(again), outputs(again)) == ("failed", (3, 3), ["It is lost"] * 3)
    replay = again.to_dict()["replay"]
    assert (again.to_dict()["cost"], replay["saved_cost"], replay["spent"]) == (6, 3, 3)
    assert replay["first_difference"] == {
        "case": "order",
        "call": 2,
        "place": "messages[2].content",
        "recorded": "sent",
        "new": "lost",
    }


def test_each_trial_follows_its_own_original_and_further_ones_are_live(project, serve):
    server, seeds = serve(numbered()), []

    def note_seed(output):
        seeds.append(nofluke.current().seed)
        return True

    suite = suite_for(server, checks=[{"python": note_seed}], concurrency=1)
    first = project.run(suite)

    again = project.run(suite, replay="latest", trials=5)

    assert (outputs(again)[:3], len(set(outputs(again))), calls(again)) == (outputs(first), 5, (3, 2))
    assert (seeds[3:6], len(set(seeds))) == (seeds[:3], 5)


def test_random_variations_follow_their_originals(project, serve):
    case = Case(id="a", input="Hi", variations=[f"Hi {number}" for number in range(9)], vary="random")
    suite = suite_for(serve(numbered()), cases=[case], trials=8)
    project.run(suite)

    assert calls(project.run(suite, replay="latest")) == (8, 0)


def test_a_replayed_run_can_itself_be_replayed(project, serve):
    server = serve(shop)
    project.run(suite_for(server))
    changed = suite_for(server, lambda id: "sent today")
    project.run(changed, replay="latest")

    assert calls(project.run(changed, replay="latest")) == (6, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"model": "openai:gpt-4o-mini"},
        {"settings": {"temperature": 1}},
        {"settings": {"extra_headers": {"X-Route": "beta"}}},
        {"system": "Be brief."},
        {"tools": [LOOKUP | {"description": "Find it."}]},
        {"output_schema": {"type": "object"}},
    ],
)
def test_whatever_can_change_the_reply_makes_the_call_live(project, serve, change):
    server = serve(numbered())
    project.run(suite_for(server, trials=1))

    assert calls(project.run(suite_for(server, trials=1, agent=change), replay="latest")) == (0, 1)


def test_another_address_is_live_but_another_key_is_not(project, serve):
    server = serve(numbered())
    first = project.run(suite_for(server, agent={"api_key": "first-simulated-key"}))

    rotated = project.run(suite_for(server, agent={"api_key": "second-simulated-key"}), replay=first)
    moved = project.run(suite_for(serve(numbered())), replay=first)

    assert (calls(rotated), calls(moved)) == ((3, 0), (0, 3))
    assert moved.to_dict()["replay"]["first_difference"]["place"] == "address"


@pytest.mark.parametrize("refusal", [failure(400, "too long"), completion("", finish="content_filter")])
def test_a_refusal_is_replayed_so_that_a_failed_trial_gets_no_second_chance(project, serve, refusal):
    suite = suite_for(serve(refusal, completion("sent")), trials=1)
    first = project.run(suite)

    again = project.run(suite, replay=project.run(suite, replay=first))

    assert (again.verdict, calls(again), again.rows[0]["reason"]) == (
        "failed",
        (1, 0),
        first.rows[0]["reason"],
    )


def test_what_was_really_spent_is_known_though_a_trial_was_refused(project, serve):
    suite = suite_for(serve(failure(400), completion("sent")), trials=1)

    again = project.run(suite, replay=project.run(suite), trials=3)

    assert (calls(again), again.to_dict()["replay"]["spent"]) == ((1, 2), 2)


def test_a_call_that_met_an_outage_is_asked_again(project, serve):
    suite = suite_for(serve(failure(503), completion("sent")), trials=1, agent={"retries": 0})
    assert project.run(suite).verdict == "undecided"

    again = project.run(suite, replay="latest")

    assert (again.verdict, calls(again), again.to_dict()["replay"]["diverged_trials"]) == (
        "passed",
        (0, 1),
        0,
    )


def test_a_request_with_a_secret_is_replayed_only_with_the_key_that_recorded_it(project, serve, monkeypatch):
    suite = suite_for(serve(shop), trials=1, agent={"system": "Log in with password=tulip77."})
    monkeypatch.setenv("NOFLUKE_REPLAY_KEY", "5c1f" * 8)
    first = project.run(suite)
    assert calls(project.run(suite, replay=first)) == (2, 0)

    monkeypatch.delenv("NOFLUKE_REPLAY_KEY")
    elsewhere = project.run(suite, replay=first)
    assert calls(elsewhere) == (0, 2)
    assert "NOFLUKE_REPLAY_KEY" in elsewhere.to_dict()["replay"]["first_difference"]["place"]
    monkeypatch.setenv("NOFLUKE_REPLAY_KEY", "short")
    assert "could be guessed" in project.refusal(suite, replay=first)


def test_a_failure_is_replayed_too_so_the_suites_own_gate_still_fails(project, serve):
    suite = suite_for(serve(completion("lost"), completion("sent")), trials=5, concurrency=1)
    project.run(suite)

    again = project.run(suite, replay="latest")

    assert (again.verdict, calls(again)) == ("failed", (5, 0))


def test_the_replayed_run_is_a_baseline_that_can_fail_a_loose_gate(project, serve):
    server, gate = serve(shop), {"pass_rate": 0}
    project.run(suite_for(server, trials=10, gate=gate))

    again = project.run(suite_for(server, lambda id: "lost", trials=10, gate=gate), replay="latest")

    assert again.verdict == "failed"


def test_the_replayed_run_supplies_nothing_that_a_live_run_would_lack(project, serve):
    server = serve(completion("sent"))
    suite = suite_for(server, checks=[{"equals": "$baseline"}])
    live = project.run(suite)

    assert project.run(suite, replay=live).verdict == live.verdict == "undecided"
    assert "`drift` needs a baseline" in project.refusal(
        suite_for(server, gate={"drift": {"cost": 0.1}}), replay=live
    )


def test_budgets_count_the_recorded_cost_and_time_but_max_cost_does_not(project, serve):
    server = serve(lambda _: time.sleep(0.15) or completion("sent"))
    project.run(suite_for(server))
    budgets = [{"max_cost": 0.5}, {"max_seconds": 0.1}]

    again = project.run(suite_for(server, checks=budgets), replay="latest", max_cost=0.01)

    assert (again.to_dict()["finished"], calls(again)) == (True, (3, 0))
    assert [score["passed"] for row in again.rows for score in row["scores"]] == [False] * 6


def test_max_cost_stops_the_live_calls_that_follow_free_trials(project, serve):
    suite = suite_for(serve(numbered()), trials=10, concurrency=8)
    project.run(suite)

    again = project.run(suite, replay="latest", trials=30, max_cost=2)

    assert (again.to_dict()["finished"], calls(again)) == (False, (10, 2))


def test_a_lower_timeout_cuts_off_a_replayed_call(project, serve):
    server = serve(lambda _: time.sleep(0.3) or completion("sent"))
    project.run(suite_for(server, trials=1))

    again = project.run(suite_for(server, trials=1, timeout=0.2), replay="latest")

    assert again.rows[0]["reason"] == "timed out after 0.2 s"


def test_a_simulated_user_is_replayed_with_the_agent(project, serve):
    user = serve(lambda asked: completion("###STOP###" if len(asked.body["messages"]) > 4 else "Where is 7?"))
    server = serve(shop)
    suite = suite_for(
        server, user=user.agent(price=PRICE) | {"goal": "Ask twice."}, cases=[Case(id="a", input="Hi")]
    )
    first = project.run(suite)
    made = len(server.requests) + len(user.requests)

    again = project.run(suite, replay="latest")

    assert (calls(again), again.to_dict()["replay"]["spent"]) == ((made, 0), 0)
    assert again.rows[0]["trace"]["messages"] == first.rows[0]["trace"]["messages"]


def test_beside_an_agent_that_is_not_recorded_only_the_user_is_replayed(project, serve):
    user = serve(lambda asked: completion("###STOP###" if len(asked.body["messages"]) > 2 else "Hi"))
    user = user.agent() | {"goal": "Greet."}
    suite = Suite(
        agent=lambda messages: "sent",
        user=user,
        trials=2,
        cases=[Case(id="a", input="Hi")],
        checks=[{"contains": "s"}],
    )
    project.run(suite)

    again = project.run(suite, replay="latest")

    assert calls(again) == (2, 0)
    assert any("only the simulated user" in warning for warning in again.to_dict()["warnings"])


def test_a_judge_is_asked_only_about_a_changed_answer(project, serve):
    server, judge = serve(shop), serve(completion('{"items": [{"reason": "It says so.", "passed": true}]}'))
    keys = {"judge": judge.agent(), "checks": [{"judge": "Says where the order is."}]}
    first = project.run(suite_for(server, **keys))

    again = project.run(suite_for(server, **keys), replay=first)
    assert (first.verdict, again.verdict, len(judge.requests)) == ("passed", "passed", 3)
    project.run(suite_for(server, lambda id: "lost", **keys), replay=first)
    assert len(judge.requests) == 6


@needs_providers
@pytest.mark.slow
def test_another_providers_signed_reasoning_is_sent_back_after_a_replayed_call(project, serve):
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": "EqQBCkYIBxgCKkB9x3Lw7Zp2Vt8Rq0Yn"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"id": "7"}}
    server = serve(claude(thought, use, stop="tool_use"), claude("sent"))
    agent = server.agent("anthropic:claude-sonnet-5-5")
    first = project.run(suite_for(server, trials=1, agent=agent))

    same = project.run(suite_for(server, trials=1, agent=agent), replay=first)
    changed = project.run(suite_for(server, lambda id: "lost", trials=1, agent=agent), replay=first)

    assert (calls(same), calls(changed)) == ((2, 0), (1, 1))
    assert server.requests[2].body["messages"][1] == server.requests[1].body["messages"][1]


def test_a_trial_that_needed_the_responses_api_goes_on_there(project, serve):
    def answer(asked):
        if not asked.path.endswith("/responses"):
            return failure(400, "This model is only supported in v1/responses")
        return response("sent") if len(asked.body["input"]) > 1 else response(("lookup", {"id": "7"}))

    server = serve(answer)
    project.run(suite_for(server, trials=1))

    again = project.run(suite_for(server, lambda id: "lost", trials=1), replay="latest")

    assert (again.verdict, calls(again)) == ("passed", (1, 1))


def test_the_report_shows_why_no_request_matches(project, serve):
    server = serve(numbered())
    project.run(suite_for(server, agent={"system": "It is 09:14:02. Be brief."}))

    project.run(suite_for(server, agent={"system": "It is 09:15:40. Be brief."}), replay="latest")
    nofluke.run(suite_for(server, agent={"system": "It is 09:16:00."}), replay="latest", out="report.md")

    report = (project.folder / "report.md").read_text()
    for text in ("0 of 3 model calls", "40. Be brief", "messages", "No request matched"):
        assert text in report


def test_a_held_out_cases_requests_are_never_shown(project, serve):
    server, cases = serve(shop), [Case(id="hidden", input="Where is 7?", holdout=True)]
    project.run(suite_for(server, cases=cases), holdout=True)

    again = project.run(suite_for(server, lambda id: "lost", cases=cases), holdout=True, replay="latest")

    assert (calls(again), again.to_dict()["replay"]["first_difference"]) == ((3, 3), None)


def test_a_store_from_before_recordings_replays_nothing(project, serve):
    suite = suite_for(serve(shop))
    project.run(suite)
    db = sqlite3.connect(project.folder / ".nofluke/runs.db")
    db.executescript("DROP TABLE call_log; PRAGMA user_version = 9")
    db.close()

    again = project.run(suite, replay="latest")

    assert (again.verdict, calls(again)) == ("passed", (0, 6))
    assert "has no recordings of 1 case" in json.dumps(again.to_dict()["warnings"])


def test_a_dry_run_says_how_many_trials_may_be_replayed(project, serve):
    suite = suite_for(serve(shop))
    project.run(suite)

    assert nofluke.run(suite, replay="latest", trials=5, dry_run=True).to_dict()["replayable_trials"] == 3


def test_what_cannot_be_replayed_is_refused_with_the_fix(project, serve):
    server = serve(shop)
    project.run(suite_for(server))
    plain = Suite(agent=lambda text: "sent", cases=[Case(id="order", input="Hi")], checks=[{"contains": "s"}])
    variants = suite_for(server, variants={"a": {"system": "A"}, "b": {"system": "B"}})

    assert "add `capture: true`" in project.refusal(plain, replay="latest")
    assert "run one at a time" in project.refusal(variants, replay="latest", variant=["a", "b"])
    assert "run one at a time" in project.refusal(variants, replay="latest", race=True)
    assert "contradict" in project.refusal(suite_for(server), replay="latest", no_replay=True)
    assert "`replay: true`" in project.refusal(suite_for(server), replay="baseline.json")
    assert "`replay` needs a baseline" in project.refusal(suite_for(server, gate={"replay": True}))
