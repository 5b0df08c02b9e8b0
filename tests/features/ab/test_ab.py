import gzip
import json
import runpy

import numpy as np
import pytest
from scipy import stats
from support import ROOT

from nofluke import NoflukeError
from nofluke.features.ab.analysis import Design
from nofluke.features.ab.report import experiment_document
from nofluke.features.ab.workflow import analyse, metrics_of


def ab(path, metrics=("m",), lower=(), summed=(), **design):
    design = {"arm": "arm", "unit": "user", **design}
    return experiment_document(analyse(path, Design(metrics=metrics_of(metrics, lower, summed), **design)))


def refusal(path, **design):
    with pytest.raises(NoflukeError) as refused:
        ab(path, **design)
    return str(refused.value)


def events(project, **arms):
    """One user for each value."""
    rows = [
        f"{arm}-{user},{arm},{value}\n" for arm, values in arms.items() for user, value in enumerate(values)
    ]
    return project.write("events.csv", "user,arm,m\n" + "".join(rows))


def rate(yes, size):
    return [1] * yes + [0] * (size - yes)


@pytest.mark.slow
def test_final_is_welchs_test_on_each_users_mean(project):
    rng = np.random.default_rng(1)
    users = [rng.lognormal(0.1 * (user % 2), 1, rng.integers(1, 4)) for user in range(12_000)]
    rows = [
        {"user": user, "arm": ("control", "new")[user % 2], "m": value}
        for user, values in enumerate(users)
        for value in values
    ]
    rng.shuffle(rows)
    path = project.write_rows("events.jsonl", rows)

    for summed, fold in (([], np.mean), (["m"], np.sum)):
        found = ab(path, final=True, summed=summed)
        control, new = ([fold(values) for values in users[arm::2]] for arm in (0, 1))
        oracle = stats.ttest_ind(new, control, equal_var=False)
        assert found["p"] == pytest.approx(oracle.pvalue, rel=1e-8, abs=0)
        assert found["difference"]["interval"] == pytest.approx(list(oracle.confidence_interval()))
        assert found["arms"]["new"] == {"units": 6000, "mean": pytest.approx(np.mean(new))}
        assert found["verdict"] == "better"


def test_final_on_yes_and_no_is_the_chi_square_test_with_newcombes_interval(project):
    found = ab(events(project, control=rate(48, 80), new=rate(56, 70)), final=True)

    assert found["p"] == pytest.approx(stats.chi2_contingency([[48, 32], [56, 14]], correction=False).pvalue)
    control, new = (stats.binomtest(*arm).proportion_ci(method="wilson") for arm in ((48, 80), (56, 70)))
    low, high = np.hypot(0.8 - new.low, control.high - 0.6), np.hypot(new.high - 0.8, 0.6 - control.low)
    assert found["difference"] == {
        "value": pytest.approx(0.2),
        "interval": pytest.approx([0.2 - low, 0.2 + high]),
    }
    assert found["split"]["p"] == pytest.approx(stats.chisquare([80, 70]).pvalue)


def test_final_on_a_rare_event_is_fishers_test(project):
    found = ab(events(project, control=rate(18, 1800), new=rate(0, 200)), final=True, split="90/10")

    assert found["p"] == pytest.approx(stats.fisher_exact([[18, 1782], [0, 200]]).pvalue)
    assert found["verdict"] == "no_clear_difference"


def test_a_small_arm_that_has_not_met_a_large_cost_yet_does_not_win(project):
    path = events(project, control=[2.5] * 18 + [0] * 1782, new=[0] * 200)

    found = ab(path, final=True, split="90/10", lower=["m"])

    assert found["p"] < 0.001
    assert found["verdict"] == "no_clear_difference"
    assert "a second test disagrees" in found["warnings"][0]


def test_the_default_interval_ends_where_the_bayes_factor_is_twenty(project):
    rng = np.random.default_rng(2)
    control, new = rng.normal(size=(2, 200))
    low = ab(events(project, control=control, new=new))["difference"]["interval"][0]

    at_the_end = stats.ttest_ind(new - low, control, equal_var=False)
    scale = np.sqrt(1 + 100 * 0.2**2)
    factor = stats.t.pdf(at_the_end.statistic, at_the_end.df, scale=scale) / stats.t.pdf(
        at_the_end.statistic, at_the_end.df
    )
    assert factor == pytest.approx(20)


@pytest.mark.slow
@pytest.mark.parametrize("row", [0, 4, 6, 8])
def test_thirty_looks_at_no_effect_rarely_find_one(row):
    simulation = runpy.run_path(str(ROOT / "benchmarks" / "ab_looks.py"))

    measured = simulation["measure"](simulation["NO_EFFECT"][row], 100, peeking=row == 0)

    assert measured["any look"] <= 0.05
    assert measured["invalid"] <= 0.02
    assert row or measured["final at any look"] > 0.15  # So the simulation can tell a test that fails.


def test_thirty_looks_find_a_real_effect():
    simulation = runpy.run_path(str(ROOT / "benchmarks" / "ab_looks.py"))

    assert simulation["measure"](simulation["EFFECT"][-1], 50)["any look"] > 0.7


def test_one_busy_user_is_one_unit(project):
    path = events(project, control=rate(30, 60), new=rate(30, 60))
    path.write_text(path.read_text() + "new-0,new,1\n" * 2000)

    by_user, by_row = ab(path), ab(path, unit=None, split="60/2060")

    assert (by_user["verdict"], by_user["events"]) == ("no_clear_difference", 2120)
    assert by_user["arms"]["new"] == {"units": 60, "mean": 0.5}
    assert "pass --unit" in by_row["warnings"][0]


@pytest.mark.parametrize("final", [False, True])
def test_values_that_never_vary_prove_only_what_their_number_allows(project, final):
    def verdict(**arms):
        return ab(events(project, **arms), final=final)["verdict"]

    assert verdict(control=[0.1] * 3, new=[0.2] * 3) == "no_clear_difference"
    assert verdict(control=[1] * 50, new=[0] * 50) == "worse"
    assert verdict(control=[0] * 50, new=[0] * 50) == "no_clear_difference"
    assert verdict(control=[1.5], new=[7]) == "no_clear_difference"
    assert verdict(control=[0.1] * 500, new=[0.10000000000000002] * 500) == "no_clear_difference"


@pytest.mark.parametrize("final", [False, True])
def test_the_units_asked_for_show_the_effect_four_times_in_five(project, final):
    found = ab(events(project, control=rate(120, 200), new=rate(124, 200)), final=final, detect=0.1)
    each = (400 + found["more_units"]) // 2

    # A true gain of 6 points is seen as 6 - 0.84 standard errors or more, 4 times in 5.
    def verdict(errors):
        gain = 0.06 - errors * np.sqrt(2 * 0.63 * 0.37 / each)
        path = events(
            project, control=rate(round(0.6 * each), each), new=rate(round((0.6 + gain) * each), each)
        )
        return ab(path, final=final)["verdict"]

    assert (verdict(0.8), verdict(1.15)) == ("better", "no_clear_difference")


@pytest.mark.slow
def test_a_loss_on_any_metric_exits_with_1(project):
    rows = [
        {"user": f"{arm}{n}", "arm": arm, "ok": n % 10 < ok, "usage": {"cost": cost + n % 7 / 100}}
        for arm, ok, cost in (("slim", 5, 0.1), ("control", 5, 0.1), ("big", 8, 0.2))
        for n in range(300)
    ]
    project.write_rows("e.jsonl", rows)
    command = ["ab", "e.jsonl", "--unit", "user", "--metric", "ok", "--lower-is-better", "usage.cost"]

    printed, document = project.cli(*command), project.cli(*command, "--json")

    assert (printed.code, document.code) == (1, 1)
    assert "WORSE  Against control, big is better on ok; big is worse on usage.cost." in printed.out
    assert "+30 points" in printed.out
    assert document.json["verdict"] == "better"
    assert document.json["confidence"] == 1 - 0.05 / 4
    assert [(one["metric"], one["arm"], one["verdict"]) for one in document.json["results"]] == [
        ("ok", "big", "better"),
        ("ok", "slim", "no_clear_difference"),
        ("usage.cost", "big", "worse"),
        ("usage.cost", "slim", "no_clear_difference"),
    ]


def test_a_wrong_split_exits_with_3_and_shows_no_figures(project):
    path = events(project, control=rate(500, 1000), **{"[red]\x1b": rate(700, 800)})

    printed = project.cli("ab", path, "--arm", "arm", "--unit", "user", "--metric", "m")

    assert printed.code == 3
    assert r"split control 55.6%, [red]\x1b 44.4%, where 50% / 50% was expected" in printed.out
    assert "points" not in printed.out


@pytest.mark.parametrize("split", ["control=90,new=10", "NEW=1, control=9", "90/10", "0.9,0.1", "90%:10%"])
def test_an_uneven_split_can_be_expected(project, split):
    assert ab(events(project, new=rate(90, 100), control=rate(450, 900)), split=split)["verdict"] == "better"


def test_a_unit_in_two_arms_is_invalid(project):
    path = events(project, control=rate(10, 100), new=rate(90, 100))
    path.write_text(path.read_text() + "new-7,control,1\n")

    found = ab(path)

    assert found["verdict"] == "invalid"
    assert "1 unit, such as 'new-7', had events in more than one arm" in found["problems"][0]


def test_an_arm_that_logs_nothing_is_invalid(project):
    assert ab(events(project, control=rate(10, 100)), split="control=1,new=1")["verdict"] == "invalid"
    silent = ab(events(project, control=rate(10, 100), new=[""] * 100))
    assert silent["verdict"] == "invalid"
    assert silent["arms"]["new"] == {"units": 0, "mean": None}


def test_missing_values_are_left_out_and_counted(project):
    found = ab(events(project, control=["", "NA", "null", 1, 0], new=[1, 1, 1, 0, "NaN"]))

    assert found["arms"] == {"control": {"units": 2, "mean": 0.5}, "new": {"units": 4, "mean": 0.75}}
    assert "3 of 5 in control, 1 of 5 in new" in found["warnings"][0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "e.csv",
            "\ufeffExport\r\n User ;ARM;M\r\n1;control;0,5\r\n\r\n1;Control ;1,500\r\n2;new;YES\r\n;;3\r\n",
        ),
        (
            "e.tsv.gz",
            gzip.compress(b"user\tarm\tm\n1\tcontrol\t0.5\n1\tcontrol\t1.500\n2\tnew\ttrue\n", mtime=0),
        ),
        (
            "e.jsonl",
            '{"user": 1, "arm": "control", "m": "0.5"}\n{"user": "1", "arm": "control", "m": 1.5}\n'
            '{"user": 1.0, "arm": "control", "m": NaN}\n{"user": "\\ud800", "arm": "new", "m": true}\n',
        ),
    ],
)
def test_files_as_people_save_them(project, name, content):
    found = ab(project.write(name, content))

    assert found["arms"] == {"control": {"units": 1, "mean": 1}, "new": {"units": 1, "mean": 1}}
    json.dumps(found, allow_nan=False)


@pytest.mark.parametrize(
    ("rows", "design", "message"),
    [
        ("1,control,1\n2,new,maybe", {}, "e.csv:3: m is 'maybe'"),
        ("1,control,1\n2,new,inf", {}, "e.csv:3: m is 'inf'"),
        ('1,control,12\n2,new,"1,250"', {}, "e.csv:3: m is '1,250', which could be 1250 or about 1"),
        ('1,control,"0,5"\n2,new,1.250', {}, "could be 1250"),
        ("1,control,1\n,new,1", {}, "e.csv:3: this event has no 'user'"),
        ("1,control,1\n2,new,1", {"unit": "usr"}, "did you mean user?"),
        ("1,control,1\n2,new,1", {"metrics": ["mm"]}, "did you mean m?"),
        ("1,control,1\n2,new,1", {"metrics": []}, "--metric COL"),
        ("1,control,1\n2,new,1", {"metrics": ["user"]}, "a column is used twice"),
        ("1,control,\n2,new,", {}, "no event has a value for 'm'"),
        ("", {}, "holds no events"),
        ("1,control,1", {}, "every event is in the arm 'control'"),
        ("1,old,1\n2,new,1", {}, "--control ARM"),
        ("1,old,1\n2,new,1", {"control": "olde"}, "did you mean old?"),
        ("1,control,1\n2,new,1", {"split": "control=1,nwe=1"}, "--split lacks the arm 'new'"),
        ("1,control,1\n2,new,1", {"split": "1/1/1"}, "3 weights, but the arms are control, new"),
        ("1,control,1\n2,new,1", {"split": "control=1,new=0"}, "a weight above 0"),
        ("1,control,1\n2,new,1", {"detect": 5}, "a share between 0 and 1"),
        ("\n".join(f"{n},{n},1" for n in range(200)), {}, "e.csv:102: 'arm' holds over 100 arms"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_cause(project, rows, design, message):
    assert message in refusal(project.write("e.csv", f"user,arm,m\n{rows}\n"), **design)


def test_an_arms_accents_may_be_stored_either_way(project):
    path = project.write("e.csv", "user,arm,m\n1,control,1\n2,caf\u00e9,1\n3,cafe\u0301,0\n")

    assert ab(path)["split"]["units"] == {"control": 1, "caf\u00e9": 2}


def test_a_cost_that_was_not_marked_lower_is_better_gets_a_warning(project):
    path = project.write("e.csv", "user,arm,cost\n1,control,1\n2,new,2\n")

    assert "add --lower-is-better cost" in ab(path, ["cost"])["warnings"][0]


def with_gaps(yes, no, missing):
    return [1] * yes + [0] * no + [""] * missing


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize(
    ("control", "new", "verdict"),
    [
        ((600, 400, 0), (400, 150, 450), "invalid"),  # Looks better.
        ((600, 400, 0), (420, 280, 300), "invalid"),  # Looks level.
        ((400, 150, 450), (600, 400, 0), "invalid"),  # Looks worse.
        ((1000, 0, 0), (500, 0, 500), "invalid"),  # Only successes are logged.
        ((300, 300, 400), (420, 170, 410), "better"),  # Evenly missing.
        ((400, 600, 0), (800, 150, 50), "better"),  # Even if all that is missing failed.
        ((800, 200, 0), (400, 550, 50), "worse"),
    ],
)
def test_missing_values_void_a_verdict_only_if_uneven_and_decisive(project, control, new, verdict, final):
    path = events(project, control=with_gaps(*control), new=with_gaps(*new))

    assert ab(path, final=final)["verdict"] == verdict


def test_unevenly_missing_costs_exit_with_3_and_name_the_fix(project):
    costs = [1 + user % 10 for user in range(1000)]
    path = events(project, control=costs, new=[cost if cost < 8 else "" for cost in costs])

    done = project.cli("ab", path, "--unit", "user", "--lower-is-better", "m")

    assert done.code == 3
    assert "m is missing for 30% of the units in new and 0% in control" in done.out
    assert "Log it for all units" in " ".join(done.out.split())


def sessions(project, **arms):
    """Each arm has 500 users, whose events a function gives."""
    rows = [f"{arm}{n},{arm},{value}\n" for arm, of in arms.items() for n in range(500) for value in of(n)]
    return project.write("events.csv", "user,arm,m\n" + "".join(rows))


@pytest.mark.parametrize("summed", [[], ["m"]])
def test_events_that_one_arm_fails_to_log_count_although_every_unit_has_a_value(project, summed):
    path = sessions(project, control=lambda n: [1, 1, 1, n % 2, 0], new=lambda n: [1, n % 2, "", "", ""])

    assert "missing for 60% of the events in new" in ab(path, summed=summed)["problems"][0]


def test_a_metric_of_the_last_event_alone_is_not_missing_from_longer_sessions(project):
    path = sessions(project, control=lambda n: ["", "", "", n % 2], new=lambda n: ["", min(n % 5, 1)])

    assert ab(path)["verdict"] == "better"
