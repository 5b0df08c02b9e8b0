import asyncio
import sys

import numpy as np
import pytest

from nofluke import Case, Score, Suite, Ungraded, checks


@pytest.mark.parametrize(
    ("returned", "status", "score"),
    [
        (True, "passed", 1),
        (False, "failed", 0),
        (np.float64(2) > 1, "passed", 1),
        (0.5, "passed", 0.5),
        (0.49, "failed", 0.49),
        (Score(passed=False, value=0.9, reason="close"), "failed", 0.9),
        (Score(passed=True), "passed", 1),
        *[
            (odd, "ungraded", None)
            for odd in (None, float("nan"), "false", 7, -1, [], Score(), Score(passed="no"))
        ],
    ],
)
def test_what_a_check_returns_decides_the_trial(project, returned, status, score):
    row = project.trial(str, lambda context: returned)

    assert (row["status"], row["score"]) == (status, score)


def test_an_assertion_fails_the_trial_under_the_functions_name(project):
    def is_polite(context):
        raise AssertionError("no thanks given")

    assert project.trial(str, is_polite)["reason"] == "is_polite: no thanks given"


def gives_up(context):
    raise Ungraded("the oracle is down")


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        (lambda context: {}["x"], "KeyError: 'x'"),
        (lambda context: sys.exit(), "SystemExit"),
        (gives_up, "oracle"),
    ],
)
def test_a_check_that_raises_leaves_the_trial_ungraded_with_the_cause(project, check, cause):
    row = project.trial(str, check)

    assert row["status"] == "ungraded"
    assert cause in row["reason"]


def test_a_failed_check_outranks_an_ungraded_one(project):
    assert project.trial(str, gives_up, checks.Equals("other"))["status"] == "failed"


def test_an_async_check_sees_the_output_trace_case_and_trial(project):
    async def check(context):
        seen = context.output, context.trace.output, context.case.expected, context.trial.index
        return seen == ("hello", "hello", 5, 0)

    assert project.trial(str, check, expected=5)["status"] == "passed"


def test_a_check_cannot_change_what_the_next_one_sees(project):
    def vandal(context):
        context.output.clear()
        context.trace.output.clear()
        return True

    assert project.trial(lambda _: {"a": 1}, vandal, checks.Equals({"a": 1}))["status"] == "passed"


@pytest.mark.slow
def test_a_check_that_never_answers_is_stopped(project):
    async def stuck(context):
        await asyncio.Event().wait()

    async def agent(text):
        return text

    run = project.run(Suite(agent=agent, trials=1, timeout=1, cases=[Case(input="a", checks=[stuck])]))

    assert run.rows[0]["reason"] == "stuck: the check gave no answer in 1 s"


def test_a_check_in_a_file_takes_at_min_and_not(project):
    project.write("mine.py", "def share(context): return context.output / 10\ndef agent(_): return {'n': 7}")

    run = project.run("""
        agent: {python: "mine.py:agent"}
        trials: 1
        cases: [{input: a}]
        checks:
          - {python: "mine.py:share", at: n}
          - {python: "mine.py:share", at: n, min: 0.8}
          - {not_python: "mine.py:share", at: n}
    """)

    assert [score["passed"] for score in run.rows[0]["scores"]] == [True, False, False]
