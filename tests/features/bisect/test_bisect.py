"""`nofluke bisect` on real repositories, with a simulated agent."""

import json
import shutil
import signal

import pytest
from support import wait_for

pytest_plugins = ["repositories"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")]

BOT = """
    import os, random
    import nofluke
    from rules import RATE

    def answer(text):
        with open(os.environ["CALLS"], "a") as calls:
            calls.write(text + "\\n")
        is_lucky = random.Random(nofluke.current().seed).random() < (RATE if text == "refund" else 1)
        return nofluke.Trace("yes" if is_lucky else "no", cost=0.01)
"""
SUITE = """
    agent: bot.py:answer
    seed: 3
    checks: [{equals: "yes"}]
    cases: [{id: refund, input: refund}, {id: hello, input: hello}]
"""
GOOD, BAD, BROKEN = "RATE = 0.97", "RATE = 0.3", "RATE = ("


@pytest.fixture
def calls(repo, monkeypatch):
    monkeypatch.setenv("CALLS", str(path := repo.folder.parent / "calls"))
    path.touch()
    return path


def history(repo, *rules, suite=SUITE, bot=BOT):
    """Make a good commit, and one more for each version of rules.py. Return their hashes."""
    first = repo.commit({"bot.py": bot, "suite.yaml": suite, "rules.py": GOOD})
    return [first, *(repo.commit({"rules.py": text}, f"Step {at}") for at, text in enumerate(rules, 1))]


def bisect(repo, good, *flags):
    return repo.cli("bisect", "suite.yaml", "--good", good, *flags)


def test_it_names_the_commit_and_runs_only_the_case_that_fell(repo, calls):
    commits = history(repo, *[GOOD] * 4, *[BAD] * 4)
    before = repo.state()

    finished = bisect(repo, commits[0], "--json")

    found = finished.json
    assert (finished.code, found["commit"], found["changed_files"]) == (0, commits[5], ["rules.py"])
    assert 0.98 <= found["probability"] < 1
    assert [found["traces"][side]["output"] for side in ("good", "bad")] == ["yes", "no"]
    assert calls.read_text().split()[40 + 40 :] == ["refund"] * found["trials"]["search"]
    assert repo.state() == before
    assert "there is no run 'latest'" in repo.cli("show").err


def test_it_stops_at_the_cost_limit_and_resumes(repo, calls):
    commits = history(repo, GOOD, BAD, BAD)

    stopped = bisect(repo, commits[0], "--max-cost", "0.83", "--json")
    spent = len(calls.read_text().split())
    finished = repo.cli("bisect", "--resume", stopped.json["search"])

    assert (stopped.code, stopped.json["outcome"], stopped.json["commit"], spent) == (3, "stopped", None, 83)
    assert f"nofluke bisect --resume {stopped.json['search']}" in stopped.err
    assert f"{commits[2][:8]} is the first bad commit, with probability 9" in finished.out
    assert calls.read_text().count("hello") == 40


def test_it_resumes_after_an_interrupt(repo, calls):
    wait = "os.path.exists(os.environ['CALLS'] + '.go') or __import__('time').sleep(600)"
    commits = history(repo)
    slow = repo.commit(
        {"rules.py": f"import os\nopen(os.environ['CALLS'], 'a').write('!')\n{wait}\nRATE = 0"}
    )
    repo.commit({"rules.py": "RATE = 0"})

    process = repo.start("bisect", "suite.yaml", "--good", commits[0])
    wait_for(lambda: "!" in calls.read_text())
    process.send_signal(signal.SIGINT)
    interrupted = repo.finish(process)
    calls.with_suffix(".go").touch()

    assert (interrupted.code, "To finish: nofluke bisect --resume" in interrupted.err) == (130, True)
    assert repo.cli("bisect", "--resume", "latest", "--json").json["commit"] == slow


def test_ends_that_do_not_differ_clear_the_commits(repo, calls):
    finished = bisect(repo, history(repo, BAD, GOOD)[0])

    assert finished.code == 3
    assert "The cause is not in these commits" in finished.out


def test_commits_that_cannot_run_are_skipped_and_their_neighbours_listed(repo, calls):
    commits = history(repo, GOOD, BROKEN, "RATE = None", BAD, BAD)

    finished = bisect(repo, commits[0], "--json")

    found = finished.json
    assert (finished.code, found["outcome"], found["commit"]) == (3, "several", None)
    assert [one["commit"] for one in found["candidates"]] == commits[2:5]
    assert [one["reason"].count("Error") for one in found["skipped"]] == [1, 1]


def test_a_crash_is_found_and_a_merge_stands_for_its_branch(repo, calls):
    (good,) = history(repo)
    repo.git("switch", "--create", "topic")
    repo.commit({"notes.txt": "a"})
    tip = repo.commit({"rules.py": "RATE = None"})
    repo.git("switch", "main")
    repo.commit({"other.txt": "b"})
    repo.git("merge", "--no-edit", "topic")
    merge = repo.git("rev-parse", "HEAD")
    repo.commit({"other.txt": "c"})

    finished = bisect(repo, good)

    assert f"{merge[:8]} is the first bad commit" in finished.out
    assert f"--good {good[:12]} --bad {tip[:12]}" in finished.out


def test_a_check_that_fell_in_a_case_that_never_passed_is_followed(repo, calls):
    suite = {"agent": "bot.py:answer", "seed": 1, "checks": [{"equals": "yes"}, {"contains": "never"}]}
    written = json.dumps(suite | {"cases": [{"id": "refund", "input": "refund"}]})
    commits = history(repo, GOOD, "RATE = 0", "RATE = 0", suite=written)

    assert bisect(repo, commits[0], "--json").json["commit"] == commits[2]


def test_ends_in_the_wrong_order_are_refused(repo, calls):
    commits = history(repo, BAD)

    finished = bisect(repo, commits[1], "--bad", commits[0])

    assert (finished.code, "swap --good and --bad" in finished.err) == (2, True)
    assert calls.read_text() == ""


def test_a_check_against_the_baseline_clears_no_commit_until_it_has_outputs(repo, calls):
    suite = SUITE.replace('"yes"}]', "$baseline}]\n    gate: {baseline: base.json}")
    commits = history(repo, GOOD, "RATE = 0", "RATE = 0", suite=suite)

    unchecked = bisect(repo, commits[0], "--json")
    repo.write("rules.py", "RATE = 1")
    repo.cli("accept", "suite.yaml")

    assert (unchecked.code, unchecked.json["outcome"]) == (3, "undecided")
    assert "the check equals had no output to compare with" in unchecked.json["reason"]
    assert bisect(repo, commits[0], "--json").json["commit"] == commits[2]


def test_a_search_that_finds_nothing_names_the_quarantined_cases(repo, calls):
    commits = history(repo, "RATE = 0", suite=SUITE + "    gate: {quarantine: {refund: flaky}}\n")

    assert "quarantined cases were not compared (refund)" in bisect(repo, commits[0], "--trials", "6").out
