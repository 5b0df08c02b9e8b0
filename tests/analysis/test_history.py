"""What a suite's history takes as evidence that its pass rate moved."""

import random

import pytest
from scripted import scripted

import nofluke
from nofluke import Case, Suite
from nofluke.analysis.changepoints import changepoints
from nofluke.analysis.series import Series
from nofluke.core.results import CaseRecord, StatusCounts, Tally
from nofluke.store.store import store_path
from nofluke.viewer.trends import trend_plots
from nofluke.workflows.history import history

# A letter for each trial of each case: passed, failed or ungraded.
GOOD, BAD, OUTAGE = ["p" * 19 + "f"] * 3, ["pf" * 10] * 3, ["u" * 20] * 3
MOSTLY_OUT = ["u" * 16 + "p" * 4] * 3
JUDGE_DOWN = ["u" * 18 + "ff"] * 3  # Only the trials that fail another check get a grade.
ONE_OUT, ONE_DEAD = ["u" * 20, *GOOD[1:]], ["f" * 20, *GOOD[1:]]


def record(runs):
    for letters in runs:

        def agent(number, letters=letters):
            if (letter := letters[number][nofluke.current().index]) == "u":
                raise nofluke.Ungraded("the provider is away")
            return letter

        cases = [Case(id=f"c{number}", input=number) for number in range(3)]
        nofluke.run(Suite(agent=agent, trials=20, checks=[{"equals": "p"}], cases=cases))
    return history(store_path(None), None, 20)


@pytest.mark.parametrize(
    ("runs", "moves"),
    [
        *(
            ([GOOD, GOOD, out, GOOD, GOOD, BAD, BAD], {5: "worse"})
            for out in (OUTAGE, MOSTLY_OUT, JUDGE_DOWN)
        ),
        *(([GOOD, GOOD, out, BAD, BAD], {3: "worse"}) for out in (OUTAGE, MOSTLY_OUT, JUDGE_DOWN)),
        *(([out, GOOD, GOOD, out, GOOD, out], {}) for out in (OUTAGE, MOSTLY_OUT, JUDGE_DOWN)),
        ([GOOD, GOOD, BAD, OUTAGE, OUTAGE, BAD, GOOD, GOOD], {2: "worse", 6: "better"}),
        ([GOOD, GOOD, BAD, ["u" * 16 + "pf" * 2] * 3, BAD, BAD], {2: "worse"}),
        ([BAD, BAD, OUTAGE, GOOD, GOOD], {3: "better"}),
        ([GOOD, GOOD, ONE_OUT, ONE_DEAD, ONE_DEAD], {3: "worse"}),
        ([GOOD, GOOD, ["ufff" * 5] * 3], {2: "worse"}),
    ],
)
def test_a_move_is_marked_where_graded_trials_show_it(project, runs, moves):
    assert {at: entry.move.verdict for at, entry in enumerate(record(runs)) if entry.move} == moves


@pytest.mark.slow
def test_the_command_and_the_plot_agree_and_give_the_rates_of_graded_trials(project):
    rates, *_ = trend_plots(record([GOOD, GOOD, OUTAGE, GOOD, BAD, BAD]))

    assert rates.events == [(2.5, "worse")]
    assert [point.y for line in rates.series.values() for point in line] == [0.95] * 3 + [0.5] * 2
    assert "the pass rate fell from 95% to 50%" in " ".join(project.cli("history").out.split())


@pytest.mark.slow
def test_the_command_gives_no_rate_for_a_run_that_was_hardly_graded(project):
    record([OUTAGE, JUDGE_DOWN, ["p" * 15 + "u" * 5] * 3])

    _, outage, judge_down, mostly_graded = project.cli("history").out.splitlines()
    rates = [run["graded_pass_rate"] for run in project.cli("history", "--json").json["runs"]]

    assert "%" not in outage + judge_down
    assert "60 ungraded" in outage
    assert "100% (" in mostly_graded
    assert rates[:2] == [None, None]
    assert rates[2]["interval"][0] < 0.75  # The ungraded trials may all have failed.


@pytest.mark.slow
def test_two_suite_files_with_one_name_are_told_apart(project):
    scripted(project, {"a": ["ok"] * 30})
    project.write_rows("bad.jsonl", [{"case": "a", "input": "ask a", "output": "no"}] * 30)
    nofluke.run(project.write("t.yaml", "name: shop\nagent: {recorded: bad.jsonl}\nchecks: [{equals: ok}]"))

    _, first, second = project.cli("history", "shop").out.splitlines()

    assert "shop (s.yaml)" in first
    assert "shop (t.yaml)" in second


def series_of(runs):
    """Each run maps a case's id to its passes in 20 trials."""
    series = Series()
    for run in runs:
        cases = run.items()
        series.add([Tally(CaseRecord(id=key, trials=20), StatusCounts(n, 20 - n)) for key, n in cases])
    return series


@pytest.mark.slow
def test_each_change_of_a_long_history_is_found_where_it_happened():
    dice, rates = random.Random(1), [0.9] * 300 + [0.6] * 200 + [0.9] * 99 + [0.5] + [0.9] * 100
    runs = [{f"c{n}": sum(dice.random() < rate for _ in range(20)) for n in range(5)} for rate in rates]

    found = {at: move.verdict for at, move in changepoints(series_of(runs)).items()}

    assert found == {300: "worse", 500: "better", 599: "worse", 600: "better"}


def test_one_broken_case_shows_among_many_and_among_cases_that_never_recur():
    runs = [
        {f"c{n}": 20 for n in range(30)} | {f"new-{at}": 10, "broken": 20 if at < 6 else 0} for at in range(9)
    ]

    ((at, move),) = changepoints(series_of(runs)).items()

    assert at == 6
    assert "1 case regressed (broken)" in move.reason
