"""`nofluke.expect`, which runs checks on one output and raises AssertionError if any fails."""

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from nofluke.agents.python import PythonAgent
from nofluke.checks.judge.check import NoJudge
from nofluke.core import tool_log as live
from nofluke.core.case import Case
from nofluke.core.data import UNSET, NotData
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.hints import AgentLike, CheckLike
from nofluke.core.outcome import TrialResult
from nofluke.core.parts import Workspace
from nofluke.core.plan import Plan, PlannedCheck, Selection
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.references import FieldNotGiven
from nofluke.core.secrets import redact
from nofluke.core.suite import Suite
from nofluke.core.trace import Trace
from nofluke.core.trial import Trial, current_trial
from nofluke.loading.planning import Planner
from nofluke.runner.folders import FolderOnDemand
from nofluke.runner.grading import grade
from nofluke.runner.loop import run_to_end
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.traces.answer import keep_answer
from nofluke.traces.calls import BadTranscript

_NO_TRIAL = Trial("expect", 0, 0)


class GivenAnswer(PythonAgent):
    """What a test hands to `expect`, read as if a Python agent had returned it."""

    def __init__(self, output: Any) -> None:
        super().__init__(python=None)
        if inspect.isawaitable(output):
            raise NoflukeError("expect() was given an awaitable, not an answer", "put `await` before it")
        context = _bare_context(Trace())
        try:
            self.read_result(output, context)
        except NotData as error:
            fix = "pass text, a dict, a model or a Trace"
            raise NoflukeError(f"expect() was given {error}, which is not JSON data", fix) from None
        except (AgentError, BadTranscript) as error:
            raise NoflukeError(f"expect() cannot read what it was given: {error}") from None
        self.output, self.stated = output, context.trace

    def trace(self, log: live.ToolLog | None) -> Trace:
        """Return the answer's trace, with the tool calls and spans that `log` has seen so far."""
        context = _bare_context(deepcopy(self.stated))
        if log is not None:
            self._has_tools = isinstance(log, BodyLog) and not log.calls and log.has_tools()
            self.add_observed(log, self.output if isinstance(self.output, Trace) else None, context)
        keep_answer(context.trace)
        return context.trace


def _bare_context(trace: Trace) -> TrialContext:
    return TrialContext(Case(), _NO_TRIAL, Workspace(Path()), SyncExecutor(), 0, trace)


@dataclass(eq=False)
class BodyLog(live.ToolLog):
    """What the body of a marked test did in one trial."""

    clock = staticmethod(perf_counter)  # Kept here, where a test that freezes time does not replace it.
    has_tools: Callable[[], bool] = lambda: False  # If so, no recorded call means that none was made.
    started: float = 0.0
    checking: float = 0.0  # Seconds spent in `expect`, which are not the agent's.
    answers: list[GivenAnswer] = field(default_factory=list)  # Each object once, however often it is checked.
    judgements: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return max(0.0, self.clock() - self.started - self.checking)


def expect(
    output: Any,
    /,
    *checks: CheckLike,
    input: Any = UNSET,
    expected: Any = UNSET,
    judge: AgentLike | None = None,
) -> None:
    """Assert that an agent's output, or a Trace, passes every check.

    Raises AssertionError with the reason of each check that failed. If none failed but one gave no
    answer, raises Ungraded. In a trial, tool checks see the `@nofluke.tool` calls made so far.
    `input`, `expected` and `judge` are what they are in a suite.
    """
    __tracebackhide__ = True
    log, began = live.current_log.get() or live.find_log()[0], BodyLog.clock()
    body = log if isinstance(log, BodyLog) else BodyLog()
    seconds = body.seconds if body is log else None
    try:
        answer = GivenAnswer(output)
        trace = answer.trace(log)
        trace.seconds = seconds if trace.seconds is None else trace.seconds
        plan = _plan(checks, Case(id="expect", input=input, expected=expected), judge)
        status, _, reason, grades = run_to_end(_graded(trace, plan))
    except NoflukeError as error:
        raise error.with_traceback(None) from None  # The mistake is in the caller's line, not in ours.
    finally:
        body.checking += BodyLog.clock() - began
    body.answers = [*(earlier for earlier in body.answers if earlier.output is not output), answer]
    body.judgements += [judgement for one in grades for judgement in one.judgements]
    body.warnings += plan.workspace.warnings
    if status == "error":
        raise AssertionError(f"the agent reported an error: {reason}")
    if status != "passed":
        reasons = "\n".join(f"{one.check}: {one.reason}" for one in grades if one.status == status)
        raise AssertionError(redact(reasons)) if status == "failed" else Ungraded(redact(reasons))


def _plan(checks: tuple[Any, ...], case: Case, judge: Any) -> Plan:
    if not checks:
        fix = "add one, such as checks.Contains(TEXT)"
        raise NoflukeError("expect() was given no check, so it could never fail", fix)
    suite = Suite(agent=cast(Any, None), checks=list(checks), cases=[case], judge=judge)
    try:
        plan = Planner(suite, with_agent=False).plan(Selection(), None)
    except NoJudge as error:  # The usual fixes speak of a suite file.
        error.fix = 'pass judge="openai:NAME" to expect()'
        raise
    except FieldNotGiven as error:
        error.fix = f"pass {error.root}= to expect()"
        raise
    for check in plan.cases[0].checks:
        if check.against_baseline or any(one.against or one.by == "person" for one in check.questions):
            problem = f"the check {check.name} needs a baseline, a variant or a person's label"
            raise NoflukeError(f"{problem}, and expect() has none", "put it in a suite file")
    return plan


async def _graded(trace: Trace, plan: Plan) -> TrialResult:
    (planned,), executor = plan.cases, SyncExecutor()
    trial = replace(current_trial.get() or _NO_TRIAL)
    context = TrialContext(planned.case, trial, plan.workspace, executor, plan.suite.timeout, trace)
    # These hold only in this task. A tool that a check or a judge calls is not the agent's.
    current_trial.set(trial)
    live.current_log.set(None)
    async with plan.workspace.cleanup, AsyncExitStack() as around:
        around.callback(executor.close)
        if trial.made_folder is None:
            _refuse_file_checks(planned.checks)
            await around.enter_async_context(FolderOnDemand(trial))
        return await grade(planned.checks, context)


def _refuse_file_checks(checks: list[PlannedCheck]) -> None:
    for check in checks:
        if Needs.AGENTS_FILES in check.needs:
            fix = "mark the test with `nofluke`, and let the agent work in its `tmp_path`"
            raise NoflukeError(f"the check {check.name} looks at files, but there is no trial's folder", fix)
