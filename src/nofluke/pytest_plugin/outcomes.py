"""Turning pytest's reports on one trial into a status and a record for the store."""

import traceback

import pytest

from nofluke.agents.user_code import where_raised
from nofluke.core.data import clip
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.results import Status, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import Trace
from nofluke.pytest_plugin.attempts import Attempt, Phase
from nofluke.pytest_plugin.marker import CHECK
from nofluke.workflows.expect import GivenAnswer

_SPENT = ("cost", "steps", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def was_skipped(attempt: Attempt) -> bool:
    """Tell whether the trial was skipped, by `skip` or by an `xfail` that kept the body from running."""
    report, error = attempt.call or attempt.setup
    xfailed_in_setup = attempt.call is None and isinstance(error, pytest.xfail.Exception)
    return report.skipped and (xfailed_in_setup or not hasattr(report, "wasxfail"))


def record_of(attempt: Attempt, position: int, item: pytest.Function) -> TrialRecord:
    (status, reason), trace = _status(attempt, item), _trace(attempt)
    reason, score = clip(reason, 2000), None if status == "ungraded" else float(status == "passed")
    grades = []
    if status == "error":
        trace.error = reason
    elif attempt.log.answers:  # Reports show the output of a graded trial, and only `expect` records one.
        passed = None if score is None else status == "passed"
        grades = [CheckResult(CHECK, passed, score, reason or "every assertion held", attempt.log.judgements)]
    return TrialRecord(position, attempt.trial.index, 0, status, score, reason, grades, trace)


def _status(attempt: Attempt, item: pytest.Function) -> tuple[Status, str]:
    if was_skipped(attempt):  # Skipping the trials that go badly must not raise the rate.
        return "ungraded", f"the trial was skipped: {(attempt.call or attempt.setup).error}"
    if attempt.call is None:
        return "ungraded", f"a fixture failed: {_described(attempt.setup)}"
    report, error = attempt.call
    if error is not None:
        causes = _leaves(error)
        if all(isinstance(cause, Ungraded) for cause in causes):
            return "ungraded", str(causes[0]) or "the test raised Ungraded"
        if all(isinstance(cause, AssertionError | pytest.fail.Exception | Ungraded) for cause in causes):
            first = next(cause for cause in causes if not isinstance(cause, Ungraded))
            said = describe(first).partition(": ")[2] or "an assertion failed"
            return "failed", f"{_line_of(first, item)}: {said}"
        return "error", _described(attempt.call)
    # A plugin for soft assertions fails the report, and raises nothing.
    if report.failed and not report.longreprtext.startswith("[XPASS(strict)]"):
        return "failed", f"{item.path.name}: {report.longreprtext}"
    if report.skipped:
        return "failed", f"{item.path.name}: failed, as its `xfail` expects"
    if attempt.teardown.error is not None:
        return "ungraded", f"a fixture's teardown failed: {_described(attempt.teardown)}"
    return "passed", ""


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


def _described(phase: Phase) -> str:
    if isinstance(phase.error, pytest.FixtureLookupError):
        return f"pytest cannot supply {phase.error.argname!r}"
    return f"{describe(phase.error)}{where_raised(phase.error)}" if phase.error else phase.report.longreprtext


def _line_of(error: BaseException, item: pytest.Function) -> str:
    """Return the traceback's last `file:line` in the test's own file. Failures are grouped by it."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == str(item.path)]
    return f"{item.path.name}:{lines[-1]}" if lines else item.path.name


def _trace(attempt: Attempt) -> Trace:
    """Return the trace of the last answer that `expect` saw, with the whole trial's calls and spending."""
    if attempt.call is None:
        return Trace()
    answers = attempt.log.answers or [GivenAnswer(None)]
    trace = answers[-1].trace(attempt.log)
    for name in _SPENT if len(answers) > 1 else ():
        if known := [figure for answer in answers if (figure := getattr(answer.stated, name)) is not None]:
            setattr(trace, name, sum(known))
    trace.seconds = attempt.seconds
    return trace


def usage_error_in(attempt: Attempt) -> NoflukeError | None:
    """Return any misuse of nofluke or bad credentials. These fail the test, whatever its pass rate."""
    for phase in attempt.phases:
        for error in _leaves(phase.error) if phase.error else ():
            if isinstance(error, NoflukeError):
                error.place = error.place or where_raised(error).strip(" ()") or None
                return error
    return None
