"""Running all the trials of a marked test, and reporting them to pytest as one test."""

from contextlib import nullcontext
from typing import Any

import pytest

from nofluke.core.errors import NoflukeError
from nofluke.core.results import TrialRecord
from nofluke.core.seeds import case_key, new_trial
from nofluke.pytest_plugin import NOTE
from nofluke.pytest_plugin.aggregate import TestAggregate, blank_report
from nofluke.pytest_plugin.attempts import Attempts
from nofluke.pytest_plugin.loops import OneLoop
from nofluke.pytest_plugin.outcomes import record_of, usage_error_in, was_skipped
from nofluke.pytest_plugin.recorder import SessionRecorder


def repeat(item: pytest.Function, nextitem: pytest.Item | None) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    loop = OneLoop()
    attempts = Attempts(item, loop)
    item.config.pluginmanager.register(attempts)
    try:
        with loop:
            reports, note = _trials(item, attempts)
    except NoflukeError as error:
        reports, note = [blank_report(item, "setup"), blank_report(item, "call", str(error))], None
    finally:
        item.config.pluginmanager.unregister(attempts)
    setattr(reports[-1], NOTE, note)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logreport(report=_last_teardown(item, nextitem, reports[-1]))
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _trials(item: pytest.Function, attempts: Attempts) -> tuple[list[pytest.TestReport], dict[str, Any]]:
    """Run the trials. Return the set-up and call reports that stand for them all, and the test's note."""
    recorder = SessionRecorder.of(item.session)
    position, case = recorder.case(item)
    aggregate = TestAggregate(item, case)
    unsaved: list[TrialRecord] = []  # Skipped trials count only if another one runs.
    about = {"run": recorder.run.id, "case": position}

    ran = False
    for index in range(case.trials):
        trial = new_trial(recorder.run.id, case_key(recorder.run.seed, case.id), index)
        # The run is stored before the body, so that it is there, unfinished, if the body kills the process.
        attempt = attempts.run(trial, before_body=recorder.begin)
        if error := usage_error_in(attempt):
            raise error
        unsaved.append(record_of(attempt, position, item))
        aggregate.add(attempt, unsaved[-1])
        if ran := ran or not was_skipped(attempt):
            recorder.add(unsaved)
            unsaved.clear()
        elif attempt.call is None and attempt.teardown.error is None:
            break
    if not ran:
        return aggregate.skip_reports(), {**about, "verdict": "skipped"}
    reports = aggregate.reports()
    return reports, {**about, **aggregate.note(reports[-1])}


def _last_teardown(
    item: pytest.Function, nextitem: pytest.Item | None, shown: pytest.TestReport
) -> pytest.TestReport:
    """Tear down the wider-scoped fixtures that end with this test. An error here belongs to no trial."""
    session, capture = item.session, item.config.pluginmanager.getplugin("capturemanager")
    following = None if session.shouldfail or session.shouldstop else nextitem

    def teardown() -> None:
        with capture.item_capture("teardown", item) if capture else nullcontext():
            session._setupstate.teardown_exact(following)

    item._report_sections, item.user_properties = [], list(shown.user_properties)
    call = pytest.CallInfo.from_call(teardown, "teardown", (pytest.exit.Exception, KeyboardInterrupt))
    report = pytest.TestReport.from_item_and_call(item, call)
    report.sections[:0] = shown.sections  # JUnit takes the captured output from the last report.
    item._request, item.funcargs = False, None  # type: ignore[assignment]
    return report
