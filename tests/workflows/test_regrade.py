import pytest

BOT = """
    import contextlib, nofluke

    def answer(text):
        index = nofluke.current().index
        if index == 3:
            raise nofluke.Ungraded("outage")
        return f"{text} {1 / (2 - index)}"

    @contextlib.contextmanager
    def fixture(case):
        yield {"word": "x"}
"""
HEAD = 'agent: {python: "bot.py:answer"}\ntrials: 4\n'


def statuses(project, *args):
    finished = project.cli("regrade", *args, "--json", "--out", "new.csv")
    assert finished.code != 2, finished.err
    return [line.split(",")[4] for line in (project.folder / "new.csv").read_text().splitlines()[1:]]


@pytest.mark.slow
def test_todays_checks_are_applied_to_the_stored_traces_without_the_agent(project):
    project.write("bot.py", BOT)
    first = project.run(HEAD + "cases: [{id: a, input: x, checks: [{contains: wrong}]}]", name="first")
    (project.folder / "bot.py").unlink()
    project.write("suite.yaml", HEAD + "cases: [{id: a, input: x, checks: [{number: 1}]}]")

    assert statuses(project, "first") == ["failed", "passed", "error", "ungraded"]

    old, new = project.cli("history", "--json").json["runs"]
    assert (old["trials"]["passed"], new["trials"]["passed"]) == (0, 1)
    assert (new["regraded_from"], new["seconds"]) == (first.id, old["seconds"])


@pytest.mark.slow
def test_a_new_or_reworded_case_has_no_answer_to_grade(project):
    project.write("bot.py", BOT)
    common = HEAD + "checks: [{min_length: 1}]\ncases:\n  - {id: a, input: x}\n"
    project.run(common + "  - {id: b, input: y}\n", trials=1)
    project.write("suite.yaml", common + "  - {id: b, input: other}\n  - {id: c, input: z}\n")

    assert statuses(project) == ["passed", "ungraded", "ungraded"]


@pytest.mark.slow
def test_a_check_that_needed_the_fixture_keeps_its_grade_until_it_is_edited(project):
    project.write("bot.py", BOT)
    suite = HEAD + 'fixture: "bot.py:fixture"\ncases: [{input: x, checks: [{contains: $trial.word}]}]'
    project.run(suite, trials=1)

    assert statuses(project) == ["passed"]
    project.write("suite.yaml", suite.replace("contains", "equals"))
    assert statuses(project) == ["ungraded"]


@pytest.mark.slow
def test_a_leak_stays_a_failure_although_the_secret_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-regrade-0123456789")
    project.write("bot.py", "import os\ndef answer(_): return os.environ['SHOP_API_KEY']")
    project.run(HEAD + "cases: [{input: x, checks: [{not_contains: sk-}]}]", trials=1)

    assert statuses(project) == ["failed"]
