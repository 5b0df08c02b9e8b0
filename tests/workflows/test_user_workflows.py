"""A simulated user in baselines, regrades, variants, budgets and reports."""

import json

import pytest
from servers import completion

import nofluke
from nofluke import Case, Suite, Trace, checks

pytest_plugins = ["servers"]

SUITE = """
agent: "bot.py:bot"
user: {agent: "bot.py:user", max_turns: 3}
trials: 4
checks: [{contains: ok}]
cases: [{id: brief, input: hello}, {id: endless, input: "on and on"}]
gate: {baseline: base.json}
"""
BOT = """
def bot(messages):
    return "ok"

def user(messages):
    return "more" if "on" in messages[0]["content"] else None

def silent(messages):
    return None
"""


@pytest.fixture
def chat(project):
    project.write("bot.py", BOT)
    project.write("suite.yaml", SUITE)
    return project


def edit(project, name, old, new):
    text = (project.folder / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def states(document):
    return {case["id"]: (case["passed"], case["failed"], case["ungraded"]) for case in document["cases"]}


@pytest.mark.slow
def test_max_turns_still_fails_after_a_regrade_but_another_user_has_no_conversations(chat):
    run = chat.run("suite.yaml").to_dict()
    edit(chat, "suite.yaml", "contains: ok", "equals: ok")

    regraded = chat.cli("regrade", run["run"], "--json").json

    assert states(regraded) == states(run) == {"brief": (4, 0, 0), "endless": (0, 4, 0)}
    assert regraded["user"] == run["user"]
    edit(chat, "suite.yaml", "max_turns: 3", "max_turns: 4")
    assert "answered none of this suite's cases" in chat.cli("regrade", run["run"]).err


@pytest.mark.slow
def test_accept_counts_the_turns_that_took_place(chat):
    assert chat.cli("accept", "suite.yaml", "--json").json["calls"] == 4 * 1 + 4 * 3


@pytest.mark.slow
def test_max_turns_still_fails_when_saved_traces_are_graded_by_a_new_check(chat):
    chat.cli("accept", "suite.yaml", "--traces")
    edit(chat, "suite.yaml", "contains: ok", "equals: ok")
    edit(chat, "bot.py", 'return "ok"', "raise SystemExit")

    accepted = chat.cli("accept", "suite.yaml", "--store", "other.db")

    edit(chat, "bot.py", "raise SystemExit", 'return "ok"')
    compared = chat.run("suite.yaml").to_dict()["baseline_comparison"]
    assert accepted.code == 0, accepted.err
    assert (compared["before"]["pass_rate"], compared["not_compared"]) == (0.5, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, old, new, why",
    [
        ("bot.py", 'return "ok"', 'return "ok!"', None),
        ("bot.py", '"more"', '"much more"', "simulated user edited"),
        ("suite.yaml", "max_turns: 3", "max_turns: 4", "simulated user edited"),
        ("suite.yaml", "max_turns: 3", "max_turns: 3, goal: leave", "simulated user edited"),
        ("suite.yaml", "user: {", "# {", "simulated user edited"),
    ],
)
def test_changing_the_user_changes_the_case_and_changing_the_agent_beside_it_does_not(
    chat, name, old, new, why
):
    chat.cli("accept", "suite.yaml")
    edit(chat, name, old, new)

    done = chat.cli("run", "suite.yaml", "--out", "run.json")

    compared = json.loads((chat.folder / "run.json").read_text())["baseline_comparison"]
    assert compared["not_compared"] == (["brief", "endless"] if why else [])
    assert why is None or why in done.out


def test_the_check_for_max_turns_does_not_pass_a_case_whose_own_checks_were_all_skipped(chat):
    edit(chat, "suite.yaml", "gate: {baseline: base.json}", "")
    edit(chat, "suite.yaml", "contains: ok", "equals: $baseline")

    run = chat.run("suite.yaml", case="brief")

    assert run.verdict == "undecided" and "Every check of 1 case was skipped" in run.reason


@pytest.mark.slow
def test_a_variant_changes_or_removes_the_user_and_is_compared_with_the_first(chat):
    variants = """
      same: null
      silent: {user: {agent: "bot.py:silent"}}
      short: {user: {max_turns: 1}}
      none: {user: null}"""
    edit(chat, "suite.yaml", "gate: {baseline: base.json}", f"variants: {variants}")

    flags = [word for name in ("same", "silent", "short", "none") for word in ("--variant", name)]
    runs = chat.cli("run", "suite.yaml", "--json", *flags).json["runs"]

    assert [run["user"] and run["user"]["mean_turns"] for run in runs] == [2, 1, 1, None]
    assert [run["pass_rate"]["value"] for run in runs] == [0.5, 1, 0.5, 1]
    assert all(run["comparison"]["not_compared"] == [] for run in runs[1:])


@pytest.mark.slow
def test_a_kept_failure_takes_its_user_along(chat):
    run = chat.run("suite.yaml").to_dict()["run"]
    (chat.folder / "kept").mkdir()

    kept = chat.cli("keep", run, "endless", "--to", "kept/suite.yaml")

    assert kept.code == 0, kept.err
    assert {row["reason"].partition(":")[0] for row in chat.run("kept/suite.yaml").rows} == {"max_turns"}


def priced(serve, trials=2):
    """Return a suite whose agent costs $0.001 a trial, and whose user costs $0.002."""
    user = serve(completion("###STOP###")).agent(goal="leave", max_turns=3, price={"input": 1, "output": 10})
    agent, case = lambda _: Trace("ok", cost=0.001), Case(input="hi", checks=[checks.MaxCost(0.001)])
    return Suite(agent=agent, user=user, trials=trials, concurrency=1, cases=[case])


def test_the_users_cost_stands_apart_from_the_agents(project, serve):
    run = project.run(priced(serve)).to_dict()

    assert (run["verdict"], run["cost"], run["tokens"]) == ("passed", 0.002, None)
    assert (run["user"]["cost"], run["user"]["tokens"], run["user"]["calls"]) == (0.004, 2200, 2)


def test_max_cost_counts_the_user_also_after_a_resume(project, serve):
    suite = priced(serve, trials=10)

    first = project.run(suite, max_cost=0.006).to_dict()
    resumed = project.run(suite, max_cost=0.012, resume=first["run"]).to_dict()

    assert (first["trials"]["total"], resumed["trials"]["total"]) == (2, 4)


def test_max_cost_is_refused_if_the_users_cost_is_unknown(project, serve):
    suite = priced(serve)
    suite.user = {"agent": lambda _: None}

    assert "the simulated user's cost is unknown" in project.refusal(suite, max_cost=1)


def test_a_dry_run_counts_the_users_calls_and_prices_them_by_the_last_run(project, serve):
    suite = priced(serve)
    project.run(suite)

    estimate = nofluke.run(suite, dry_run=True, trials=5).to_dict()

    assert (estimate["calls"], estimate["user_calls"]) == (15, 15)
    assert estimate["estimated_user_cost"] == pytest.approx(0.01)
    assert "up to 15 simulated user calls" in estimate["reason"]


@pytest.mark.slow
def test_each_report_shows_the_user_and_the_page_shows_each_turn(chat):
    done = chat.cli("run", "suite.yaml", "--out", "r.md", "--out", "r.html")

    markdown, page = ((chat.folder / name).read_text() for name in ("r.md", "r.html"))
    assert all("2.0 turns" in text for text in (done.out, markdown, page))
    assert "turn 3" in page and "was stopped by max_turns" in page


@pytest.mark.slow
def test_a_conversation_is_titled_by_its_first_message(project):
    project.write("bot.py", BOT)
    project.write(
        "suite.yaml",
        '{agent: "bot.py:bot", cases: [{id: c, turns: [Cancel it, "Yes"], checks: [{equals: x}]}]}',
    )

    done = project.cli("run", "suite.yaml", "--out", "r.html")

    assert "input    Cancel it" in done.out
    assert "input     Cancel it" in project.cli("show", "latest", "--case", "c").out
    assert "First message" in (project.folder / "r.html").read_text()
