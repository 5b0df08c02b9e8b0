"""Ungraded trials are no evidence that a suite's pass rate moved."""

import pytest

import nofluke
from nofluke import Case, Suite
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
    assert {at: move.verdict for at, (_, move) in enumerate(record(runs)) if move} == moves


@pytest.mark.slow
def test_the_command_and_the_plot_agree_and_give_the_rates_of_graded_trials(project):
    rates, *_ = trend_plots(record([GOOD, GOOD, OUTAGE, GOOD, BAD, BAD]))

    assert rates.events == [(2.5, "worse")]
    assert [point.y for line in rates.series.values() for point in line] == [0.95] * 3 + [0.5] * 2
    assert "the pass rate fell from 95% to 50%" in " ".join(project.cli("history").out.split())
