"""`nofluke.regrade` and `nofluke.accept`."""

import asyncio
import re
from dataclasses import replace

import pytest

import nofluke
from nofluke import Case, NoflukeError, Suite, Trace

ASKED = []


@pytest.fixture
def asked():
    ASKED.clear()
    return ASKED


@pytest.fixture
def suite(project):
    cases = [Case(id=word, input=word, expected=word.upper()) for word in ("a", "b")]
    return Suite(agent=shout, trials=20, checks=[{"equals": "$expected"}], cases=cases)


def shout(text):
    ASKED.append(text)
    return Trace(output=text.upper(), cost=1.0)


def test_a_suite_object_is_regraded_in_its_runs_store_without_a_call(project, suite, asked):
    run = nofluke.run(suite, store="other.db")

    again = nofluke.regrade(run, replace(suite, checks=[{"equals": "A"}]), name="strict", out="again.csv")

    assert (again.pass_rate, again.to_dict()["regraded_from"], len(asked)) == (0.5, run.id, 40)
    assert nofluke.load("strict", store="other.db").id == again.id
    assert nofluke.load("again.csv").pass_rate == 0.5


def test_regrade_reads_the_runs_own_file_again(project):
    text = "agent: {python: 'builtins:str'}\ntrials: 2\ncases: [{input: a, checks: [{equals: %s}]}]\n"
    old = project.run(text % "a")
    project.write("suite.yaml", text % "b")

    assert (old.verdict, nofluke.regrade().verdict) == ("passed", "failed")


def test_regrade_says_what_it_cannot_take(suite):
    run = nofluke.run(suite, out="rows.csv")

    with pytest.raises(NoflukeError, match="`suite=` in Python"):
        nofluke.regrade(run)
    with pytest.raises(NoflukeError, match="regrade works on stored runs"):
        nofluke.regrade(nofluke.load("rows.csv"), suite)


def test_accept_measures_only_what_changed_and_the_gate_uses_it(project, suite, asked):
    suite = replace(suite, gate={"baseline": "base.json"})

    planned = nofluke.accept(suite, dry_run=True)
    assert (bool(planned), planned.calls, asked) == (False, 40, [])
    first = nofluke.accept(suite)
    assert first and first.saved and first.changes == {"a": "new", "b": "new"}
    assert nofluke.accept(suite).calls == 0
    assert nofluke.accept(replace(suite, checks=[{"contains": "$expected"}]), dry_run=True).calls == 0
    assert nofluke.accept(suite, case="a").changes == {"a": "remeasured"}
    assert nofluke.accept(suite, all=True, traces=True).calls == 40

    assert nofluke.run(suite)
    assert nofluke.run(replace(suite, agent=str.lower)).verdict == "failed"


def test_an_accept_that_max_cost_stopped_is_false_and_can_be_resumed(project, suite, asked):
    stopped = nofluke.accept(suite, baseline="base.json", max_cost=5, concurrency=1)
    assert not stopped and not (project.folder / "base.json").exists()

    (run_id,) = re.findall(r"resume='(\w+)'", stopped.reason)
    assert nofluke.accept(suite, baseline="base.json", resume=run_id)
    assert len(asked) == 40


def test_both_work_inside_a_running_event_loop(suite):
    async def cell():
        assert nofluke.accept(suite, baseline="base.json")
        return nofluke.regrade(await nofluke.arun(suite), suite, baseline="base.json")

    assert asyncio.run(cell()).to_dict()["comparison"]["verdict"] == "no_clear_difference"
