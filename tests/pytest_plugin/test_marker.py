"""A marked test's verdict, and what is said about it."""

import xml.etree.ElementTree as ET

import pytest


def passing(marker, passes, otherwise="assert False"):
    return f"""
        @pytest.mark.nofluke({marker})
        def test_a():
            if nofluke.current().index >= {passes}:
                {otherwise}
    """


def test_it_is_one_test_with_its_rate_and_pytests_own_message(session):
    done = session("""
        @pytest.mark.nofluke(trials=20, pass_rate=0.9)
        def test_a():
            index = nofluke.current().index
            print("said in trial", index)
            if index == 1:
                raise KeyError("order")
            assert {"decision": "deny" if index >= 15 else "approve"} == {"decision": "approve"}
    """)

    assert [report.when for report in done.reports] == ["setup", "call", "teardown"]
    assert done.code == 1
    assert "{'decision': 'deny'} != {'decision': 'approve'}" in done.out
    assert "FAILED test_it.py::test_a - 14 of 20 trials passed: AssertionError: assert" in done.out
    assert "FAILED  The pass rate is 70%, below the threshold of 90%." in done.out
    assert "5 failed, such as trial 15, shown above: test_it.py:8: assert" in done.out
    assert "1 error, such as trial 1: KeyError: 'order' (test_it.py:7)" in done.out
    assert [line for line in done.out.splitlines() if line.startswith("said in")] == ["said in trial 15"]
    assert done.stored()["trials"] == {"total": 20, "passed": 14, "failed": 5, "error": 1, "ungraded": 0}


UNGRADED = "raise nofluke.Ungraded('the provider is down')"


@pytest.mark.parametrize(
    ("marker", "passes", "otherwise", "verdict", "trials"),
    [
        ("", 10, "assert False", "passed", 10),
        ("", 9, "assert False", "failed", 10),
        ("trials=20, pass_rate=0.95", 19, "assert False", "passed", 20),
        ("trials=20, pass_rate=0.95", 18, "pytest.fail('no')", "failed", 20),
        ("pass_rate=0.7", 6, "raise SystemExit(0)", "failed", 10),
        ("pass_rate=0", 0, "assert False", "passed", 10),
        ("kind='regression', trials=3", 19, "assert False", "failed", 20),
        ("kind='regression', pass_rate=0.5", 19, "assert False", "failed", 20),
        ("kind='capability'", 1, "assert False", "passed", 10),
        ("kind='capability'", 0, "assert False", "failed", 10),
        ("pass_at_k={'k': 5, 'min': 0.9}", 3, "assert False", "passed", 10),
        ("pass_all_k={'k': 5, 'min': 0.9}", 9, "assert False", "failed", 10),
        ("pass_rate=0.9, confidence=0.95", 10, "assert False", "undecided", 10),
        ("pass_rate=0.5, confidence=0.95", 10, "assert False", "passed", 10),
        ("pass_rate=0.9", 9, UNGRADED, "passed", 10),
        ("pass_rate=0.9", 8, UNGRADED, "undecided", 10),
        ("", 0, "raise ExceptionGroup('tasks', [nofluke.Ungraded('down')])", "undecided", 10),
        ("", 5, "pytest.skip('rate limit')", "undecided", 10),
    ],
)
def test_pytest_and_the_store_give_the_verdict_of_a_suite(
    session, marker, passes, otherwise, verdict, trials
):
    done = session(passing(marker, passes, otherwise), "--tb=short")

    stored = done.stored()
    assert (stored["verdict"], stored["trials"]["total"]) == (verdict, trials)
    assert done.outcomes == {"test_a": "passed" if verdict == "passed" else "failed"}
    assert done.code == (verdict != "passed")
    assert f"{verdict:<9}  {passes}/{trials}  test_it.py::test_a" in done.out


def test_each_test_is_judged_alone(session):
    done = session("""
        @pytest.mark.nofluke(kind="capability")
        @pytest.mark.parametrize("number", range(12))
        def test_a(number):
            assert number != 3
    """)

    assert [name for name, word in done.outcomes.items() if word != "passed"] == ["test_a[3]"]
    assert done.stored()["verdict"] == "failed"
    assert done.stored()["reason"].startswith("pass@10 of test_it.py::test_a[3]")


def test_the_closest_marker_has_the_last_word_on_each_key(session):
    done = session("""
        pytestmark = pytest.mark.nofluke(trials=4, pass_rate=1)

        @pytest.mark.nofluke(pass_rate=0.5)
        class TestIt:
            @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.nofluke(trials=6))])
            def test_a(self, n):
                assert nofluke.current().index % 2

        def test_b():
            assert nofluke.current().index % 2
    """)

    assert done.outcomes == {"test_a[1]": "passed", "test_a[2]": "passed", "test_b": "failed"}
    assert [case["trials"] for case in done.stored()["cases"]] == [4, 6, 4]


@pytest.mark.parametrize(
    ("marker", "said"),
    [
        ("trails=5", "did you mean trials?"),
        ("20", "it takes only keywords"),
        ("pass_rate=90", "write a share between 0 and 1"),
        ("pass_rate=float('nan')", "pass_rate should be"),
        ("trials=0", "trials should be greater than or equal to 1"),
        ("trials=10**9", "trials should be less than or equal to 100000"),
        ("kind='regresion'", "did you mean regression?"),
        ("trials=3, pass_at_k={'k': 5, 'min': 1}", "k = 5, but the test has 3 trials"),
        ("confidence=0.9", "`confidence` has no threshold"),
    ],
)
def test_a_wrong_marker_fails_its_test_before_any_call(session, project, marker, said):
    done = session(f"""
        @pytest.mark.nofluke({marker})
        def test_a():
            open("called", "w").close()

        @pytest.mark.nofluke(trials=2)
        def test_b():
            pass
    """)

    assert done.outcomes == {"test_a": "failed", "test_b": "passed"}
    assert "@pytest.mark.nofluke on test_it.py::test_a: " in done.out
    assert said in done.out
    assert not (project.folder / "called").exists()
    assert done.stored()["verdict"] == "undecided"


def test_no_bar_allows_for_a_mistake_in_the_use_of_nofluke(session):
    done = session(passing("pass_rate=0.1", 2, "nofluke.expect('hi', {'contians': 'hi'})"))

    assert done.outcomes == {"test_a": "failed"}
    assert "test_it.py:5: no check is named 'contians'" in done.out
    assert done.statuses == ["passed", "passed"]


def test_returning_false_is_no_pass(session):
    source = """
        pytestmark = pytest.mark.nofluke(trials=1)
        def test_a(): return False

        @pytest.mark.asyncio
        async def test_b(): return False
    """

    done = session(
        source, "-p", "asyncio", "-W", "ignore", "-o", "asyncio_default_fixture_loop_scope=function"
    )

    assert done.statuses == ["error", "error"]
    assert all("`assert` instead of `return`?" in row["reason"] for row in done.stored()["rows"])


def test_a_skipped_test_makes_no_trial(session):
    done = session("""
        pytestmark = pytest.mark.nofluke(trials=3)

        @pytest.mark.skipif(True, reason="no key")
        def test_by_mark(): assert False

        def test_in_body(): pytest.importorskip("no_such_module")

        @pytest.mark.xfail(run=False)
        def test_not_run(): assert False

        def test_runs(): pass
    """)

    assert list(done.outcomes.values()) == ["skipped", "skipped", "xfailed", "passed"]
    assert (done.code, done.stored()["verdict"]) == (0, "passed")
    assert [case["skipped"] for case in done.stored()["cases"]] == [True, True, True, False]


def test_a_session_of_skipped_tests_leaves_no_run(session):
    done = session("""
        @pytest.mark.nofluke
        @pytest.mark.skip
        def test_a(): pass
    """)

    assert (done.code, done.outcomes) == (0, {"test_a": "skipped"})
    with pytest.raises(Exception, match="there is no run"):
        done.stored()


def test_a_skip_in_the_first_trials_alone_does_not_skip_the_test(session):
    done = session("""
        @pytest.mark.nofluke(trials=4)
        def test_a():
            if nofluke.current().index < 2:
                pytest.skip("rate limit")
    """)

    assert done.outcomes == {"test_a": "failed"}
    assert done.statuses == ["ungraded", "ungraded", "passed", "passed"]
    assert "the trial was skipped: rate limit" in done.out


@pytest.mark.parametrize(
    ("xfail", "passes", "otherwise", "word", "verdict"),
    [
        ("", 2, "assert False", "xfailed", "passed"),
        ("strict=True", 2, "assert False", "xfailed", "passed"),
        ("", 8, "assert False", "xpassed", "passed"),
        ("strict=True", 8, "assert False", "failed", "passed"),
        ("raises=AssertionError", 2, "assert nofluke.current().index == 5; {}[0]", "failed", "failed"),
        ("", 2, UNGRADED, "failed", "undecided"),
        ("False, reason=''", 2, "pytest.xfail('known')", "xfailed", "passed"),
    ],
)
def test_xfail_is_about_the_verdict_and_not_one_trial(session, xfail, passes, otherwise, word, verdict):
    done = session(f"        @pytest.mark.xfail({xfail})" + passing("pass_rate=0.8", passes, otherwise))

    assert done.outcomes == {"test_a": word}
    assert done.code == (word == "failed")
    assert done.stored()["verdict"] == verdict
    assert done.stored()["trials"]["passed"] == passes


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="pytest has had subtests since version 9")
def test_a_failed_subtest_fails_its_trial(session):
    done = session("""
        import unittest

        @pytest.mark.nofluke(trials=4, pass_rate=0.75)
        def test_a(subtests):
            with subtests.test():
                assert nofluke.current().index

        @pytest.mark.nofluke(trials=2)
        class TestIt(unittest.TestCase):
            def test_b(self):
                with self.subTest():
                    self.assertTrue(nofluke.current().index)
    """)

    assert done.outcomes == {"test_a": "passed", "test_b": "failed"}
    assert done.statuses == ["failed", "passed", "passed", "passed", "failed", "passed"]
    assert "1 failed, 1 passed" in done.out.splitlines()[-1]


def test_a_plugin_that_fails_the_report_without_raising_fails_the_trial(session, project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(item):
            report = yield
            if report.when == "call":
                report.outcome, report.longrepr = "failed", "a soft assertion failed"
            return report
        """,
    )

    done = session(passing("trials=2", 2))

    assert done.statuses == ["failed", "failed"]
    assert "a soft assertion failed" in done.out


@pytest.mark.parametrize("style", ["no", "line", "native"])
def test_the_rate_is_reported_in_every_traceback_style(session, style):
    done = session(passing("trials=3", 1), f"--tb={style}")

    assert "FAILED test_it.py::test_a - 1 of 3 trials passed: assert False" in done.out


def test_junit_gets_one_test_with_its_counts(session):
    source = """
        @pytest.mark.nofluke(trials=3)
        def test_a(record_property):
            record_property("model", "small")
            print("trial", nofluke.current().index)
            assert nofluke.current().index != 1
    """

    session(source, "--junitxml=out.xml", "-o", "junit_family=xunit1", "-o", "junit_logging=system-out")

    (case,) = ET.parse("out.xml").iter("testcase")
    assert [(one.get("name"), one.get("value")) for one in case.iter("property")] == [
        ("model", "small"),
        ("nofluke_verdict", "failed"),
        ("nofluke_trials", "3"),
        ("nofluke_passed", "2"),
    ]
    assert case.find("failure").get("message").startswith("2 of 3 trials passed")
    assert "trial 1" in case.find("system-out").text
