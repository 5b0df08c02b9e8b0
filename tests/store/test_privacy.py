"""Only its owner can read the store."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import nofluke
from nofluke import Case, Suite, checks


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def modes_during_a_run(store):
    """Run a suite, and return the mode that each of the store's files had meanwhile, by its ending."""
    store, seen = Path(store), {}

    def agent(text):
        seen.update({path.suffix: mode(path) for path in store.parent.glob(f"{store.name}*")})
        return text

    nofluke.run(
        Suite(agent=agent, trials=1, checks=[checks.Equals("a")], cases=[Case(input="a")]), store=store
    )
    return seen


PRIVATE = dict.fromkeys([".db", ".db-wal", ".db-shm", ".lock"], 0o600)


def test_a_new_store_its_log_its_lock_and_its_folder_are_private(project):
    assert modes_during_a_run(".nofluke/runs.db") == PRIVATE
    assert mode(".nofluke") == 0o700


def test_a_folder_of_the_users_keeps_its_mode(project):
    Path("results").mkdir()

    assert modes_during_a_run("results/runs.db") == PRIVATE
    assert modes_during_a_run("new/runs.db") == PRIVATE
    assert (mode("results"), mode("new")) == (0o775, 0o775)


@pytest.mark.slow
def test_an_older_store_becomes_private_when_it_is_written_to_but_not_when_it_is_read(project):
    modes_during_a_run("runs.db")
    Path("runs.db").chmod(0o644)

    assert project.cli("show", "--store", "runs.db").code == 0
    assert mode("runs.db") == 0o644
    with closing(sqlite3.connect("runs.db")) as reader:  # It keeps the log open, with the old mode.
        reader.execute("SELECT count(*) FROM run").fetchall()
        assert mode("runs.db-wal") == 0o644
        assert modes_during_a_run("runs.db") == PRIVATE


def test_a_file_that_is_no_store_keeps_its_mode(project):
    project.write("notes.txt", "Not a database at all. " * 20)

    with pytest.raises(nofluke.NoflukeError, match="cannot use the store"):
        modes_during_a_run("notes.txt")

    assert mode("notes.txt") == 0o664
