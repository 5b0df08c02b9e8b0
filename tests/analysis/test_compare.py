import subprocess

import pytest
from simulated import REFERENCE, simulated
from support import DATA, needs_data, needs_program

import nofluke
from nofluke import Trace


def outcomes(project, name, **cases):
    """Each case is a string: p passes, f fails and u is ungraded."""
    status = {"p": "passed", "f": "failed", "u": "ungraded"}
    rows = [
        {"case": case, "passed": mark == "p", "status": status[mark]}
        for case, marks in cases.items()
        for mark in marks
    ]
    return project.write_rows(f"{name}.jsonl", rows)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({"a": "p" * 10}, {"a": "p" * 9 + "f"}, "no_clear_difference"),
        ({"a": "p" * 10}, {"a": "f" * 10}, "worse"),
        ({"a": "f" * 10}, {"a": "p" * 10}, "better"),
        ({"a": "p" * 10}, {"b": "p" * 10}, "undecided"),
        ({"a": "pp"}, {"a": "pp"}, "undecided"),
        ({"a": "f" * 10}, {"a": "f" * 10}, "undecided"),
        ({"a": "p" * 10}, {"a": "u" * 10}, "undecided"),
        ({"a": "u" * 10}, {"a": "f" * 10}, "undecided"),
        ({"a": "p" * 10}, {"a": "p" * 9 + "u"}, "no_clear_difference"),
        ({"a": "p" * 10}, {"a": "f" * 9 + "u"}, "worse"),
    ],
)
def test_two_runs_give_the_verdict(project, before, after, verdict):
    compared = nofluke.compare(outcomes(project, "a", **before), outcomes(project, "b", **after))

    assert compared.verdict == verdict, compared.reason


def test_one_regressed_case_is_worse_whatever_the_overall_gain(project):
    old, new = project.run(simulated([1] + [0.2] * 9)), project.run(simulated([0] + [1] * 9))

    compared = nofluke.compare(old, new)

    assert (compared.verdict, compared.regressed, len(compared.improved)) == ("worse", ["c0"], 9)
    assert compared.to_dict()["difference"]["value"] > 0.5


@pytest.mark.slow
def test_97_falling_to_89_fails_the_build_and_names_cases(project):
    project.run(simulated(REFERENCE), seed=1, name="old")
    project.run(simulated([rate - 0.08 for rate in REFERENCE]), seed=2, name="new")

    finished = project.cli("compare", "old", "new")

    assert finished.code == 1
    assert finished.out.splitlines()[-1].startswith("WORSE than old: the pass rate fell from 9")
    assert finished.out.count("equals: output is 'wrong', expected 'right'") >= 5
    assert len(finished.out.splitlines()) <= 24


@pytest.mark.slow
def test_no_clear_difference_says_what_could_have_been_missed(project):
    for seed in (1, 2):
        project.run(simulated(REFERENCE), seed=seed, name=f"r{seed}")

    finished = project.cli("compare", "r1", "r2")

    assert finished.code == 0
    assert "could go unseen" in finished.out.splitlines()[-1]
    assert "same" not in finished.out


def test_only_equal_cases_are_compared_and_the_rest_are_listed(project):
    old = project.run(simulated([1] * 6))
    suite = simulated([1, 1, 1, 1, 1, 1, 0])
    suite.cases[0].input = 6
    suite.cases[1].expected = "other"
    suite.cases[2].checks = [{"contains": "zzz"}]
    suite.checks = [{"equals": "right", "name": "renamed"}]
    del suite.cases[3]

    compared = nofluke.compare(old, project.run(suite)).to_dict()

    assert (compared["verdict"], compared["cases_compared"]) == ("no_clear_difference", 3)
    assert compared["new_checks"] == {"contains": ["c2"]}
    assert compared["not_compared_because"] == {
        "c0": "input edited",
        "c1": "expected value edited",
        "c6": "new",
        "c3": "not in this run",
    }


def test_graded_scores_cost_and_tokens_are_compared_too(project):
    def run(mark, cost):
        def agent(_):
            wobble = nofluke.current().seed % 3
            return Trace(mark + wobble, cost=cost, input_tokens=100 + wobble, output_tokens=0)

        return project.run(
            simulated([1] * 3, agent=agent, checks=[lambda context: context.output / 10]), seed=mark
        )

    compared = nofluke.compare(run(8, 0.01), run(6, 0.02)).to_dict()

    assert (compared["verdict"], compared["difference"]["value"]) == ("worse", 0)
    assert "the score fell" in compared["reason"]
    assert compared["cost"]["difference"]["value"] == pytest.approx(0.01)
    assert compared["cost"]["p"] < 0.001 < compared["tokens"]["p"]


@needs_data
def test_gsm8k_gives_the_exact_mcnemar_p(project):
    files = [DATA / f"gsm8k/{model}.jsonl.gz" for model in ("6b_verification", "175b_finetuning")]

    finished = project.cli("compare", *files, "--json")

    moved = [change["change"] for change in finished.json["changes"]]
    assert (finished.code, finished.json["verdict"], round(finished.json["p"], 6)) == (1, "worse", 0.003151)
    assert (moved.count("fell"), moved.count("rose")) == (209, 152)


@needs_program("git")
def test_history_marks_the_runs_at_which_the_rate_moved_with_their_commit(project):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for seed, drop in enumerate([0, 0, 0, 0.08, 0.08, 0.08, 0, 0]):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", str(seed)], check=True)
        project.run(simulated([rate - drop for rate in REFERENCE]), seed=seed)

    runs = project.cli("history", "--json").json["runs"]

    assert {n: run["moved"]["verdict"] for n, run in enumerate(runs) if run["moved"]} == {
        3: "worse",
        6: "better",
    }
    assert f"moved at run {runs[3]['run']}, commit {runs[3]['git_commit'][:8]}" in project.cli("history").out


def test_history_sees_no_move_in_a_rerun_of_failed_cases_or_in_a_suite_of_the_same_name(project):
    project.run(simulated([0.5] * 100, trials=1), seed=1)
    project.run(simulated([0.5] * 100, trials=1), seed=2, failed=True)
    for folder, right in (("one", "a"), ("two", "A")):
        project.write(f"{folder}/bot.py", f"def answer(_): return {right!r}")
        suite = "agent: {python: 'bot.py:answer'}\ncases: [{input: a, checks: [{equals: a}]}]"
        project.run(project.write(f"{folder}/suite.yaml", suite))

    assert [run["moved"] for run in project.cli("history", "--json").json["runs"]] == [None] * 4
