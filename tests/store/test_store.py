import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nofluke import Case, Suite, checks

SUITE = Suite(agent=str, trials=1, cases=[Case(input="a", checks=[checks.Equals("a")])])
any_text = st.text(st.characters(exclude_categories=())).filter(
    lambda text: text == text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(any_text, inner),
    max_leaves=8,
)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(json_values)
def test_any_json_value_comes_back_as_it_went_in(project, value):
    row = project.trial(lambda given: given, checks.Equals("$input"), input=value)

    assert (row["status"], row["input"], row["output"]) == ("passed", value, value)


@pytest.mark.slow
def test_several_runs_that_start_together_share_one_new_store(project):
    project.write("bot.py", "async def answer(text): return text")
    project.write(
        "s.yaml", 'agent: {python: "bot.py:answer"}\ntrials: 3000\ncases: [{input: a, checks: [{equals: a}]}]'
    )

    runs = [
        project.finish(process) for process in [project.start("run", "s.yaml", "--json") for _ in range(3)]
    ]

    assert [(run.code, run.json["trials"]["total"]) for run in runs] == [(0, 3000)] * 3
    assert len(project.cli("history", "--json").json["runs"]) == 3


def test_the_store_is_where_the_keyword_or_else_the_environment_says(project, monkeypatch):
    monkeypatch.setenv("NOFLUKE_STORE", "from/env.db")

    project.run(SUITE)
    project.run(SUITE, store="given.db")

    assert sorted(path.name for path in project.folder.rglob("*.db")) == ["env.db", "given.db"]


@pytest.mark.parametrize(
    ("statement", "said"),
    [("CREATE TABLE customer (id)", "not a nofluke store"), ("PRAGMA user_version = 999", "newer")],
)
def test_a_foreign_or_newer_database_is_left_alone(project, statement, said):
    with closing(sqlite3.connect("other.db")) as db:
        db.execute(statement)
    before = (project.folder / "other.db").read_bytes()

    assert said in project.refusal(SUITE, store="other.db")
    assert (project.folder / "other.db").read_bytes() == before


def test_a_file_that_is_no_database_is_refused(project):
    project.write("notes.txt", "Not a database at all. " * 20)

    assert "notes.txt: cannot use the store" in project.refusal(SUITE, store="notes.txt")


@pytest.mark.slow
def test_secrets_reach_neither_the_store_nor_a_report(project, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "hunter2-hunter2")
    monkeypatch.setenv("OTHER_API_KEY", "sk-never-named-in-the-suite")
    project.write(
        "bot.py",
        """
        import os, nofluke

        def answer(text, login):
            if nofluke.current().index:
                raise RuntimeError(f"bad key {os.environ['OTHER_API_KEY']}")
            return "." * 110 + login
        """,
    )
    project.write(
        "s.yaml",
        """
        agent: {python: "bot.py:answer", params: {login: "${SHOP_LOGIN}"}}
        cases: [{input: a, checks: [{equals: a}]}]
        """,
    )

    finished = project.cli("run", "s.yaml", "--verbose", "--out", "o.csv", "--out", "o.jsonl")

    written = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    everything = finished.out + finished.err + written.decode("latin-1")
    assert "bad key [secret]" in finished.out
    assert "hunter" not in everything
    assert "never-named" not in everything
