"""A session as a run in the store."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

import nofluke

AGENT = """
    import os, random

    @pytest.mark.nofluke(trials={trials}, pass_rate=0.5)
    @pytest.mark.parametrize("order", {orders})
    def test_a(order):
        {comment}
        assert order != os.environ.get("BROKEN")
"""
SUITE = """
    agent: {python: "bot.py:answer"}
    trials: 4
    cases: [{id: greet, input: hi, checks: [{contains: hello}]}]
"""


def agent(trials=20, orders=("a", "b"), comment=""):
    return AGENT.format(trials=trials, orders=orders, comment=comment)


def start_pytest(*args):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    command = [sys.executable, "-m", "pytest", "-p", "nofluke", "-p", "xdist", *args]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.slow
def test_show_history_and_compare_work_on_sessions(session, project, monkeypatch):
    session(agent(), "--nofluke-name=before")
    monkeypatch.setenv("BROKEN", "b")
    done = session(agent(15, ("c", "b", "a"), "# A new marker, row and comment."), "--tb=no")

    shown = project.cli("show", "--case", "test_it.py::test_a[b]")
    assert (done.code, shown.code) == (1, 1)
    assert '{"order": "b"}' in shown.out and "assert 'b' != 'b'" in shown.out
    assert f"nofluke show {done.stored()['run']}" in done.out
    assert [run["verdict"] for run in project.cli("history", "pytest", "--json").json["runs"]] == [
        "passed",
        "failed",
    ]
    compared = nofluke.compare("before", "latest")
    assert (compared.verdict, compared.regressed) == ("worse", ["test_it.py::test_a[b]"])
    assert compared.to_dict()["cases_compared"] == 2


@pytest.mark.slow
def test_a_test_whose_statements_changed_is_not_compared(session):
    session(agent(), "--nofluke-name=before")
    session(agent(comment="assert order"))

    assert nofluke.compare("before", "latest").to_dict()["cases_compared"] == 0


@pytest.mark.slow
def test_parameters_of_any_type_tell_an_edited_case_from_the_same_one(session):
    source = """
        import dataclasses, unittest.mock

        @dataclasses.dataclass
        class Order:
            days: int

        ROWS = [Order(DAYS)]
        ROWS += [checks.Python(bool), {"b", "a", 1}, unittest.mock.MagicMock(), float("nan"), b"\\xff"]

        @pytest.mark.nofluke(trials=1)
        @pytest.mark.parametrize("row", ROWS)
        def test_a(row): pass
    """

    session(source.replace("DAYS", "5"), "--nofluke-name=before")
    session(source.replace("DAYS", "45"))

    assert nofluke.compare("before", "latest").to_dict()["not_compared"] == ["test_it.py::test_a[row0]"]


@pytest.mark.slow
def test_a_seed_repeats_a_trial_whatever_else_is_selected(session):
    source = """
        @pytest.mark.nofluke(trials=3)
        @pytest.mark.parametrize("name", "ab")
        def test_a(name):
            nofluke.expect(nofluke.current().seed, checks.Number(min=0, max=2**31))
    """

    def seeds(*args):
        return [row["output"] for row in session(source, *args).stored()["rows"]]

    both = seeds("--nofluke-seed=7")
    assert len(set(both)) == 6
    assert seeds("--nofluke-seed=7", "test_it.py::test_a[b]") == both[3:]
    assert seeds() != seeds()


def test_options_set_the_trials_and_the_store(session, project):
    source = """
        import os
        def test_moves_away(tmp_path): os.chdir(tmp_path)

        @pytest.mark.nofluke(kind="regression")
        def test_a(): pass
    """

    done = session(source, "--nofluke-trials=2", "--nofluke-store=elsewhere/runs.db")

    assert done.stored(store=project.folder / "elsewhere/runs.db")["trials"]["total"] == 2
    assert "so they prove less" in done.out
    assert "elsewhere/runs.db" in done.out


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--nofluke-trials=0", "--nofluke-trials: trials should be greater than or equal to 1"),
        ("--nofluke-name=latest", "`latest` always means the newest run"),
        ("--nofluke-store=test_it.py", "cannot use the store"),
    ],
)
def test_a_bad_option_costs_no_call(session, project, flag, said):
    done = session("@pytest.mark.nofluke\ndef test_a(): open('called', 'w').close()", flag)

    assert done.code == 1
    assert said in done.out
    assert not (project.folder / "called").exists()


@pytest.mark.slow
def test_an_interrupt_keeps_finished_trials_and_tears_down(session, project):
    done = session("""
        @pytest.fixture
        def db():
            yield
            open(f"closed{nofluke.current().index}", "w").close()

        @pytest.mark.nofluke(pass_rate=0.1)
        def test_a(db):
            if nofluke.current().index == 3:
                raise KeyboardInterrupt
    """)

    assert done.code == pytest.ExitCode.INTERRUPTED
    assert (done.stored()["verdict"], done.statuses) == ("undecided", ["passed"] * 3)
    assert (project.folder / "closed3").exists()


def test_exitfirst_counts_tests_and_leaves_the_run_unfinished(session, monkeypatch):
    monkeypatch.setenv("BROKEN", "a")

    done = session(agent(trials=3), "-x")

    assert done.outcomes == {"test_a[a]": "failed"}
    assert done.stored()["reason"] == "The run has not finished: 3 of 6 trials are done."


def test_no_secret_is_stored(session, project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-from-the-environment")
    session("""
        import dataclasses, os

        @dataclasses.dataclass
        class Client:
            password: str

        @pytest.mark.nofluke(trials=1)
        @pytest.mark.parametrize(("client", "key"), [(Client("known-to-nobody"), os.environ["SOME_API_KEY"])])
        def test_a(client, key):
            nofluke.expect(f"{key} \\0 \\ud800", checks.Contains("hello"))
    """)

    kept = b"".join(path.read_bytes() for path in (project.folder / ".nofluke").iterdir())
    assert b"[secret]" in kept
    assert b"from-the-environment" not in kept and b"known-to-nobody" not in kept


@pytest.mark.parametrize(
    ("reply", "suite", "word", "said"),
    [
        ("return 'hello'", SUITE, "passed", "passed     4/4  hello.eval.yaml::hello"),
        ("return '[red]bye'", SUITE, "failed", "output   [red]bye"),
        ("raise nofluke.Ungraded('down')", SUITE, "failed", "Undecided. 4 ungraded trials"),
        ("return 'hello'", SUITE.replace("checks", "chekcs"), "failed", "hello.eval.yaml:3: unknown key"),
    ],
)
def test_a_suite_file_is_one_test(session, project, reply, suite, word, said):
    project.write("bot.py", f"import nofluke\ndef answer(text): {reply}")
    project.write("hello.eval.yaml", suite)
    project.write("other.yaml", suite)

    done = session()

    assert done.outcomes == {"hello": word}
    assert said in done.out
    assert "site-packages" not in done.out


def test_options_and_the_marker_apply_to_suite_files(session, project):
    project.write("bot.py", "def answer(text): return 'hello'")
    project.write("hello.eval.yaml", SUITE)

    assert session(agent(), "-m", "not nofluke").outcomes == {}
    done = session(agent(), "--nofluke-trials=2", "--nofluke-name=night")
    assert done.stored("night")["suite"] == "pytest"
    assert done.stored("night/hello")["trials"]["total"] == 2


@pytest.mark.slow
def test_the_example_passes_and_fails_a_worse_clerk(session, project):
    shutil.copytree(ROOT / "examples/pytest", project.folder, dirs_exist_ok=True)

    assert session(None, "--nofluke-seed=1").code == 0
    project.write("clerk.py", (project.folder / "clerk.py").read_text().replace("0.02", "0.6"))
    outcomes = session(None, "--nofluke-seed=1", "--tb=no").outcomes
    assert outcomes["loans"] == outcomes["test_a_loan_is_renewed_once"] == "failed"


@pytest.mark.slow
def test_xdist_gives_one_run_and_two_sessions_share_a_store(session, project):
    source = """
        import os, random

        @pytest.mark.nofluke(trials=30, pass_rate=0.5)
        @pytest.mark.parametrize("number", range(8))
        def test_a(number):
            if number == 7:
                pytest.skip()
            nofluke.expect(os.environ.get("PYTEST_XDIST_WORKER"), lambda _: True)
            assert random.Random(nofluke.current().seed).random() < (0.9 if number else 0.1)
    """
    done = session(source, "--collect-only")
    flags = "--nofluke-seed=3", "--tb=short", "-o", "filterwarnings="

    processes = [
        start_pytest("-n2", "--nofluke-name=spread", *flags),
        start_pytest("--nofluke-name=alone", *flags),
    ]
    spread, alone = map(project.finish, processes)

    assert (spread.code, alone.code) == (1, 1), spread.out + alone.out
    assert "1 failed, 6 passed, 1 skipped" in spread.out
    assert "FAILED  The pass rate is" in spread.out and spread.out.count("nofluke show") == 1
    stored = done.stored("spread")
    assert {row["output"] for row in stored["rows"]} == {"gw0", "gw1"}
    assert (stored["verdict"], stored["cases"]) == ("failed", done.stored("alone")["cases"])


@pytest.mark.slow
def test_a_worker_that_dies_leaves_the_run_undecided(session, project):
    source = """
        import os

        @pytest.mark.nofluke(trials=3, pass_rate=0.1)
        @pytest.mark.parametrize("dies", [True, False])
        def test_a(dies):
            if dies and nofluke.current().index == 2:
                os._exit(1)
    """
    done = session(source, "--collect-only")

    assert project.finish(start_pytest("-n1", "-o", "filterwarnings=")).code == 1
    assert done.stored()["reason"] == "The run has not finished: 5 of 6 trials are done."


PROBE = """
    import asyncio, logging, os, signal, sys, threading

    def state():
        return (
            dict(os.environ), list(sys.meta_path), threading.active_count(), signal.getsignal(signal.SIGINT),
            list(logging.root.handlers), list(logging.root.manager.loggerDict),
            asyncio.events._event_loop_policy,
        )

    def watch(event, args):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if watching and (writes or event.startswith(("socket.", "sqlite3.", "subprocess.", "os.mkdir"))):
            seen.append((event, args))

    import pytest
    before, seen, watching = state(), [], True
    sys.addaudithook(watch)
    import nofluke, nofluke.pytest_plugin
    watching = False
    assert (state(), seen) == (before, [])

    assert pytest.main(["-p", "nofluke", "-p", "no:cacheprovider", "--assert=plain"]) == 0
    assert state() == before
    loaded = [name for name in sys.modules if name.startswith(("nofluke", "pydantic", "numpy"))]
    assert sorted(loaded) == ["nofluke", "nofluke.pytest_plugin"], loaded
"""


def test_the_package_and_an_unused_plugin_change_nothing(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    project.write("probe.py", PROBE)
    project.write("test_plain.py", "def test_plain(): pass")

    probe = subprocess.run([sys.executable, "-B", "probe.py"], capture_output=True, text=True)

    assert probe.returncode == 0, probe.stderr
    assert "= nofluke =" not in probe.stdout
    assert sorted(path.name for path in project.folder.iterdir()) == ["probe.py", "test_plain.py"]
