"""What `--against` concludes, what it stores, and what it leaves alone."""

import json
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from repositories import Repo
from support import wait_for

import nofluke

pytest_plugins = ["repositories"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")]

BOT = """
    import os, random, time
    import nofluke

    def answer(text):
        with open(os.environ["CALLS"], "a") as calls:
            calls.write("{side}")
        {before}
        luck = random.Random(f"{side}{{nofluke.current().seed}}").random()
        return nofluke.Trace("yes" if luck < {rate} else "no", cost={cost})
"""


def bot(side, rate="1", before="pass", cost=0.01):
    return BOT.format(side=side, rate=rate, before=before, cost=cost)


def suite(cases=3, **keys):
    listed = [{"id": f"c{number}", "input": f"c{number}"} for number in range(cases)]
    return json.dumps(
        {"agent": "bot.py:answer", "seed": 1, "checks": [{"equals": "yes"}], "cases": listed, **keys}
    )


@pytest.fixture
def calls(repo, monkeypatch):
    monkeypatch.setenv("CALLS", str(path := repo.folder.parent / "calls"))
    path.touch()
    return path


def run(repo, old, new, written=None, **keywords):
    repo.commit({"bot.py": old, "suite.yaml": written or suite()})
    repo.write("bot.py", new)
    return nofluke.run("suite.yaml", against="main", **keywords)


def test_a_regression_fails_and_the_stored_result_is_todays(repo, calls):
    result = run(repo, bot("o"), bot("n", "(text != 'c1')"), suite(concurrency=1), name="mine", out="r.html")
    head = repo.git("rev-parse", "HEAD")

    assert calls.read_text() == "on" * 30
    assert result.reason.startswith(f"Worse than main@{head[:8]}")
    assert result.to_dict()["comparison"]["regressed"] == ["c1"]
    assert f"main@{head[:8]}" in Path("r.html").read_text()
    assert nofluke.load().to_dict() == nofluke.load("mine").to_dict() == result.to_dict()
    earlier = nofluke.load(f"main@{head[:8]}")
    assert (earlier.verdict, earlier.pass_rate, earlier.to_dict()["git_commit"]) == ("undecided", 1, head)

    repo.write("suite.yaml", suite(checks=[{"regex": "yes|no"}]))
    regraded = nofluke.regrade()
    assert (regraded.verdict, regraded.to_dict()["comparison"]["verdict"]) == (
        "passed",
        "no_clear_difference",
    )
    assert nofluke.regrade(earlier).id != nofluke.load().id == regraded.id
    assert len(calls.read_text()) == 60


def test_a_flaky_agent_that_is_no_worse_passes_with_no_baseline(repo, calls):
    result = run(repo, bot("o", 0.8), bot("n", 0.8), suite(gate={"baseline": "absent.json"}))

    assert (result.verdict, result.to_dict()["comparison"]["verdict"]) == ("passed", "no_clear_difference")
    assert result.pass_rate < 1


def test_thresholds_and_drift_still_apply(repo, calls):
    gate = {"pass_rate": 0.95, "drift": {"cost": 0.2}}
    gates = run(repo, bot("o", 0.7), bot("n", 0.7, cost=0.02), suite(gate=gate)).to_dict()["gates"]

    assert [gate["verdict"] for gate in gates] == ["passed", "failed", "failed"]


def test_auto_follows_a_broken_case_on_both_sides(repo, calls):
    result = run(repo, bot("o"), bot("n", "(text != 'c7')"), suite(30, trials="auto"))

    assert result.to_dict()["comparison"]["regressed"] == ["c7"]
    assert calls.read_text().count("o") == calls.read_text().count("n") < 80


@pytest.mark.parametrize(
    ("old", "reason"),
    [
        (
            bot("o", before="raise KeyError('index')"),
            "got no graded answer, so nothing was compared (KeyError",
        ),
        (bot("o", 0), "passed no trial"),
        (
            bot("o", before="assert text == 'c0'"),
            "ended in an error in 20 of 30 trials, which could hide a fall",
        ),
    ],
    ids=["errors", "failures", "some errors"],
)
def test_an_earlier_side_that_does_not_work_never_passes_todays(repo, calls, old, reason):
    result = run(repo, old, bot("n", 0.6))

    assert result.verdict == "undecided"
    assert reason in result.reason


def test_an_earlier_side_that_ends_its_process_is_ungraded(repo, calls):
    result = run(repo, bot("o", before="os._exit(7)"), bot("n"), suite(1, trials=2, concurrency=1))

    assert result.verdict == "undecided"
    assert calls.read_text() == "onon"


def test_a_commit_that_cannot_be_loaded_costs_nothing(repo, calls):
    with pytest.raises(
        nofluke.NoflukeError, match=r"cannot run as it was at main@\w+: importing bot.py failed"
    ):
        run(repo, "def answer(", bot("n"))

    assert calls.read_text() == ""


def test_a_resume_keeps_the_commit_although_the_branch_has_moved(repo, calls):
    stopped = run(repo, bot("o"), bot("n", 0), suite(trials="auto"), max_cost=0.2)
    repo.commit()

    finished = nofluke.run("suite.yaml", resume="latest")

    assert (stopped.verdict, finished.verdict, finished.id) == ("undecided", "failed", stopped.id)
    assert calls.read_text().count("o") == calls.read_text().count("n") == 60


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_repository_is_untouched_and_nothing_is_left(repo, calls, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", temporary := tempfile.mkdtemp(dir=repo.folder.parent))
    repo.commit({"bot.py": bot("o", before="open('log', 'w'); time.sleep(600)"), "suite.yaml": suite()})
    repo.write("bot.py", bot("n"))
    repo.git("add", "bot.py")
    for hook in ("post-checkout", "post-index-change"):
        repo.script(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {repo.folder}/hooked")
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.folder / ".git/index"))  # As in a pre-commit hook.
    before = repo.state()

    process = repo.start("run", "suite.yaml", "--against", "HEAD")
    wait_for(lambda: "o" in calls.read_text())
    process.send_signal(number)
    repo.finish(process)

    wait_for(lambda: not list(Path(temporary).iterdir()))
    assert repo.state() == before


def test_refs_that_name_no_commit_are_refused_with_the_fix(repo, calls):
    repo.commit({"bot.py": bot("o"), "suite.yaml": suite()})
    repo.commit()
    repo.git("branch", "release")
    repo.git("clone", "--depth=1", repo.folder.as_uri(), "../shallow")
    shallow = Repo(repo.folder.parent / "shallow")

    for ref in ("--output=made", "-", "", "HEAD:bot.py", "HEAD~..HEAD", "^HEAD"):
        assert f"has no commit {ref!r}" in repo.refusal("suite.yaml", against=ref)
    assert "git fetch --unshallow" in repo.refusal(shallow.folder / "suite.yaml", against="HEAD~")
    shallow.git("fetch", "--unshallow", "origin", "+refs/heads/*:refs/remotes/origin/*")
    assert "write origin/release" in repo.refusal(shallow.folder / "suite.yaml", against="release")
    assert not list(repo.folder.glob("made"))


def test_a_dry_run_counts_both_sides_and_other_flags_are_refused(repo, calls):
    repo.commit({"bot.py": bot("o"), "suite.yaml": suite(variants={"a": {}, "b": {}})})

    estimates = nofluke.run("suite.yaml", against="HEAD", dry_run=True).to_dict()["runs"]

    assert [estimate["calls"] for estimate in estimates] == [30, 30]
    for flag in ({"baseline": "x"}, {"dask": "local"}, {"variant": ["a", "b"]}):
        assert "--against cannot be used with" in repo.refusal("suite.yaml", against="HEAD", **flag)
    assert calls.read_text() == ""


def test_todays_agent_ending_the_process_is_charged_to_it_alone(repo, calls):
    repo.commit({"bot.py": bot("o"), "suite.yaml": suite(1, trials=2, concurrency=1)})
    repo.write("bot.py", bot("n", before="nofluke.current().index or os._exit(7)"))

    comparison = repo.cli("run", "suite.yaml", "--against", "HEAD", "--json").json["comparison"]

    assert (comparison["before"]["pass_rate"], comparison["after"]["pass_rate"]) == (1, 0.5)


def test_a_check_against_the_baseline_has_its_outputs_on_both_sides(repo, calls):
    written = suite(2, checks=[{"equals": "$baseline"}], gate={"baseline": "base.json"}, trials="auto")
    repo.commit({"bot.py": bot("o"), "suite.yaml": written})
    command = ("run", "suite.yaml", "--against", "main", "--json")

    unchecked = repo.cli(*command)
    repo.cli("accept", "suite.yaml")
    calls.write_text("")
    repo.write("bot.py", bot("n"))
    unchanged = repo.cli(*command)
    made = calls.read_text()
    repo.write("bot.py", bot("n", "(text != 'c1')"))
    worse = repo.cli(*command)

    assert (unchecked.code, unchanged.code, worse.code) == (3, 0, 1)
    assert (made.count("o"), made.count("n")) == (40, 40)
    assert nofluke.load("main@" + repo.git("rev-parse", "HEAD")[:8]).pass_rate == 1
    regraded = repo.cli("regrade", "latest")
    assert regraded.code == 1
    assert "worse than base.json" in regraded.out
    assert "worse than main@" in regraded.out


def test_an_audit_takes_its_answers_from_todays_side(repo, calls):
    result = run(repo, bot("o"), bot("n"), suite(trials=2))

    assert repo.cli("audit", "suite.yaml", "--json").json["run"] == result.id
