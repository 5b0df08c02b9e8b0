"""What is fresh in each trial, what is shared, and who is blamed when a fixture fails."""

import pytest

ASYNCIO = ("-p", "asyncio", "-o", "asyncio_default_fixture_loop_scope=function")


def test_function_fixtures_are_fresh_and_wider_ones_are_not(session, project):
    done = session("""
        def note(event):
            with open("events", "a") as file:
                file.write(event + " ")

        @pytest.fixture(scope="module")
        def wide():
            note("open"); yield; note("close")

        @pytest.fixture
        def own(wide):
            note(f"up{nofluke.current().index}"); yield []; note(f"down{nofluke.current().index}")

        @pytest.mark.nofluke(trials=2)
        def test_a(own, tmp_path, monkeypatch, caplog, capsys):
            import logging, os
            assert (own, list(tmp_path.iterdir()), caplog.records) == ([], [], [])
            assert "SET_IN_A_TRIAL" not in os.environ and capsys.readouterr().out == ""
            assert nofluke.current().folder == tmp_path
            own.append(1); (tmp_path / "file").touch(); logging.getLogger().error("oh"); print("hi")
            monkeypatch.setenv("SET_IN_A_TRIAL", "1")

        def test_unmarked(wide):
            note("plain")
            pytest.raises(LookupError, nofluke.current)

        @pytest.mark.nofluke(trials=2)
        def test_last(own): pass
    """)

    assert done.code == 0
    assert (
        project.folder / "events"
    ).read_text() == "open up0 down0 up1 down1 plain up0 down0 up1 down1 close "


def test_instances_and_parameters_are_fresh(session):
    done = session("""
        import unittest
        pytestmark = pytest.mark.nofluke(trials=3)

        class TestPlain:
            @pytest.fixture(autouse=True)
            def ready(self):
                assert not vars(self)
                self.said = []

            def test_a(self):
                self.said.append(1)
                assert self.said == [1]

            @staticmethod
            def test_static(): pass

        class TestUnit(unittest.IsolatedAsyncioTestCase):
            async def asyncSetUp(self):
                self.index = nofluke.current().index

            async def test_b(self):
                self.assertFalse(hasattr(self, "used"))
                self.used = True
                self.assertEqual(self.index, nofluke.current().index)

        @pytest.mark.parametrize("chat", [{"messages": ["hi"]}])
        def test_c(chat):
            chat["messages"].append("hello")
            assert len(chat["messages"]) == 2
    """)

    assert done.statuses == ["passed"] * 12


@pytest.mark.parametrize(
    ("before", "after", "bar", "word", "said"),
    [
        ("1 / index", "pass", 0.75, "passed", "3/4"),
        ("1 / index", "pass", 1, "failed", "a fixture failed: ZeroDivisionError"),
        ("assert False", "pass", 0.5, "error", "4 ungraded, such as trial 0, shown above: a fixture failed"),
        ("pass", "1 / index", 0.75, "passed", "3/4"),
        ("pass", "1 / index", 1, "failed", "E       ZeroDivisionError"),
        ("pass", "1 / 0", 0.5, "failed", "a fixture's teardown failed: ZeroDivisionError"),
    ],
)
def test_a_fixture_that_fails_leaves_the_trial_ungraded(session, before, after, bar, word, said):
    done = session(f"""
        @pytest.fixture
        def db():
            index = nofluke.current().index
            {before}
            yield
            {after}

        @pytest.mark.nofluke(trials=4, pass_rate={bar})
        def test_a(db): pass
    """)

    assert done.outcomes == {"test_a": word}
    assert said in done.out
    assert done.statuses[0] == "ungraded"
    assert done.stored()["verdict"] == ("passed" if word == "passed" else "undecided")


def test_a_failed_teardown_does_not_excuse_a_failed_body(session):
    done = session("""
        @pytest.fixture
        def db():
            yield
            1 / 0

        @pytest.mark.nofluke(trials=2)
        def test_a(db): assert False
    """)

    assert done.statuses == ["failed", "failed"]


def test_a_missing_or_broken_wide_fixture_is_pytests_usual_error(session):
    done = session("""
        pytestmark = pytest.mark.nofluke(trials=2, pass_rate=0.5)

        @pytest.fixture(scope="session")
        def server(): raise OSError("port in use")

        @pytest.fixture(scope="module")
        def leaky():
            yield
            print("closing")
            raise OSError("still running")

        def test_missing(nothing): pass
        def test_broken(server): pass
        def test_leaky(leaky): pass
    """)

    assert set(done.outcomes.values()) == {"error"}
    assert done.statuses == ["ungraded"] * 4 + ["passed"] * 2
    for said in ("fixture 'nothing' not found", "port in use", "ERROR at teardown of test_leaky"):
        assert said in done.out
    assert "Captured stdout teardown" in done.out


BODY = """
    LOOPS = {{}}

    @nofluke.tool
    async def search(query): ...

    @pytest.mark.nofluke(trials=4, pass_rate=0.75)
    async def test_a({fixtures}):
        {first}
        assert LOOPS.setdefault("first", asyncio.get_running_loop()) is asyncio.get_running_loop()
        await asyncio.create_task(search(nofluke.current().index))
        calls = [{{"tool": "search", "args": {{"query": nofluke.current().index}}}}]
        nofluke.expect("", {{"calls": {{"expected": calls}}}})
        assert nofluke.current().index != 2
"""
SAME_LOOP = "assert loop is asyncio.get_running_loop()"


@pytest.mark.parametrize(
    ("flags", "mark", "fixture"),
    [
        ((), None, None),
        ((*ASYNCIO, "-p", "anyio"), None, None),
        (ASYNCIO, "asyncio", "pytest_asyncio.fixture"),
        (ASYNCIO, None, "pytest_asyncio.fixture"),
        (
            ASYNCIO,
            "asyncio(loop_scope='module')",
            "pytest_asyncio.fixture(scope='module', loop_scope='module')",
        ),
        ((*ASYNCIO, "--asyncio-mode=auto"), None, "pytest.fixture"),
        (("-p", "anyio"), "anyio", "pytest.fixture"),
        (("-p", "anyio"), "anyio", "pytest.fixture(scope='module')"),
    ],
)
def test_an_async_test_runs_with_or_without_a_plugin_for_it(session, flags, mark, fixture):
    head = f"""
    import pytest_asyncio
    pytestmark = {f"pytest.mark.{mark}" if mark else []}

    @{fixture or "pytest.fixture"}
    async def loop():
        yield asyncio.get_running_loop()

    @pytest.fixture(scope="module")
    def anyio_backend(): return "asyncio"
    """
    body = BODY.format(fixtures="loop" if fixture else "", first=SAME_LOOP if fixture else "pass")

    done = session(head + body, *flags)

    assert done.code == 0, done.out
    assert done.statuses == ["passed", "passed", "failed", "passed"]


def test_anyios_async_fixtures_know_their_trial(session):
    body = """
        pytestmark = pytest.mark.anyio

        @pytest.fixture
        def anyio_backend(): return "asyncio"

        @pytest.fixture
        async def index():
            yield nofluke.current().index

        @pytest.mark.nofluke(trials=3)
        async def test_a(index):
            assert index == nofluke.current().index
    """

    assert session(body, "-p", "anyio").statuses == ["passed"] * 3


def test_a_plugins_time_limit_is_for_each_trial(session, project):
    """The conftest makes the calls that pytest-timeout makes."""
    project.write(
        "conftest.py",
        """
        import types, pytest

        class Hooks:
            @pytest.hookspec(firstresult=True)
            def pytest_timeout_set_timer(self, item, settings): ...
            @pytest.hookspec(firstresult=True)
            def pytest_timeout_cancel_timer(self, item): ...

        def pytest_addhooks(pluginmanager): pluginmanager.add_hookspecs(Hooks)
        def pytest_timeout_set_timer(item, settings): print("<set>", end="")
        def pytest_timeout_cancel_timer(item): print("<cancel>", end="")

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(item):
            item.ihook.pytest_timeout_set_timer(item=item, settings=types.SimpleNamespace(func_only=False))
            return (yield)
        """,
    )

    done = session("@pytest.mark.nofluke(trials=2)\ndef test_a(): print('<body>', end='')", "-s")

    assert done.out.count("<set>") == done.out.count("<set><body><cancel>") == 2


def test_setup_only_runs_no_body(session, project):
    done = session("@pytest.mark.nofluke\ndef test_a(tmp_path): assert False", "--setup-only")

    assert done.code == 0
    assert not (project.folder / ".nofluke").exists()
