import pytest

import nofluke
from nofluke import Case, Suite, checks

BOT = "from nofluke import Trace\ndef answer(text): return Trace(text, cost=0.1 * len(text))"
SUITE = 'agent: {python: "bot.py:answer"}\nchecks: [{min_length: 1}]\ncases: [{input: a}, {input: b}]\n'


@pytest.mark.slow
def test_max_cost_stops_cleanly_and_the_run_resumes(project):
    project.write("bot.py", BOT)
    project.write("s.yaml", SUITE)

    stopped = project.cli("run", "s.yaml", "--max-cost", "0.5", "--json")
    resumed = project.cli(*stopped.err.split("nofluke ")[1].split(), "--json")

    assert (stopped.code, stopped.json["trials"]["total"], stopped.json["cost"]) == (3, 5, 0.5)
    assert (resumed.code, resumed.json["trials"]["total"], resumed.json["cost"]) == (0, 20, 2)


def test_a_limit_on_an_unknown_cost_is_refused_after_one_call(project):
    calls = []

    said = project.refusal(
        Suite(agent=calls.append, cases=[Case(input="a", checks=[checks.Equals(None)])]), max_cost=1
    )

    assert "cost is unknown" in said
    assert calls == ["a"]


@pytest.mark.slow
def test_a_dry_run_prices_each_case_as_the_last_run_did(project):
    project.write("bot.py", BOT)
    suite = project.write("s.yaml", SUITE.replace("input: b", "input: bbb, id: long"))
    assert nofluke.run(suite, dry_run=True).to_dict()["estimated_cost"] is None
    project.run(suite, trials=1)

    assert nofluke.run(suite, dry_run=True, case="long").to_dict()["estimated_cost"] == 3
    assert "about $4.00" in project.cli("run", "s.yaml", "--dry-run").out


def test_a_free_first_trial_or_an_unpriced_later_one_does_not_lift_the_limit(project):
    for costs in ([0] + [1] * 99, [1] + [None] * 99):

        async def agent(_, costs=costs):
            return nofluke.Trace("ok", cost=costs[nofluke.current().index])

        suite = nofluke.Suite(agent=agent, trials=100, cases=[{"input": "a"}], checks=[{"equals": "ok"}])

        assert project.run(suite, max_cost=2, concurrency=50).to_dict()["trials"]["total"] <= 4
