"""Reads tau2-bench's results: one JSON file, or `results.json` beside a folder of simulations."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, FiniteFloat

from nofluke.core.data import digest, quoted
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import USER
from nofluke.core.outcome import TrialResult, outcome_of
from nofluke.core.results import CaseRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import Trace
from nofluke.loading.other_tools.records import (
    EXPORT_AGAIN,
    Check,
    Record,
    ToolRun,
    ToolTrial,
    case_record,
    crashed,
    data_of,
    trace_or_empty,
    ungraded,
)
from nofluke.loading.other_tools.source import Source
from nofluke.traces.calls import objects_at
from nofluke.traces.messages import read_messages
from nofluke.traces.metrics import metric_or_none

_CHECK = "reward"
_NORMAL_ENDS = ("user_stop", "agent_stop")
_FAILED_ENDS = ("max_steps", "too_many_errors")


class _Reward(Record):
    reward: FiniteFloat
    reward_breakdown: dict[str, FiniteFloat] | None = None


class _Simulation(Record):
    id: str | None = None
    task_id: int | str
    trial: int | None = None
    termination_reason: str
    reward_info: _Reward | None = None
    duration: Any = None
    agent_cost: Any = None
    messages: list[dict[str, Any]] | None = None


class _Task(Record):
    id: int | str
    user_scenario: Any = None
    ticket: Any = None
    initial_state: Any = None
    evaluation_criteria: Any = None


class _Party(Record):
    implementation: Any = None
    llm: str | None = None
    llm_args: Any = None


class _Environment(Record):
    domain_name: str = "tau2"


class _Info(Record):
    num_trials: int = 1
    agent_info: _Party = Field(default_factory=_Party)
    user_info: _Party = Field(default_factory=_Party)
    environment_info: _Environment = Field(default_factory=_Environment)


class _File(Record):
    info: _Info
    tasks: list[_Task]
    simulations: list[_Simulation] | None = None


def read(source: Source) -> ToolRun:
    file = _File.from_file(source.path)
    info = file.info
    hide_in_settings([info.agent_info.llm_args, info.user_info.llm_args])
    cases = {str(task.id): _case(task, info) for task in file.tasks}
    warnings: list[str] = []

    def trials() -> Iterator[ToolTrial]:
        for simulation in file.simulations or _simulations_beside(source.path):
            if (case := cases.get(str(simulation.task_id))) is None:
                raise NoflukeError(f"task {quoted(simulation.task_id)} is not among its tasks", EXPORT_AGAIN)
            trace = _trace(simulation, info.agent_info.llm, warnings)
            key = simulation.id if simulation.trial is None else simulation.trial
            yield ToolTrial(case, key, _result(simulation, trace), trace)

    planned = dict.fromkeys(cases, info.num_trials)
    suite = info.environment_info.domain_name
    return ToolRun(suite=suite, trials=trials(), planned=planned, is_even=True, warnings=warnings)


def _simulations_beside(path: Path) -> Iterator[_Simulation]:
    return map(_Simulation.from_file, sorted(path.parent.glob("simulations/*.json")))


def _case(task: _Task, info: _Info) -> CaseRecord:
    content = [info.environment_info.domain_name, task.user_scenario, task.ticket, task.initial_state]
    check = Check(_CHECK, _without_nulls(task.evaluation_criteria))
    scenario = _without_nulls(task.user_scenario or task.ticket)
    if scenario is None:  # Or all such tasks would have one content.
        content.append(task.id)
    case = case_record("tau2", str(task.id), _without_nulls(content), [check], input=scenario)
    case.fingerprints[USER] = digest(data_of([info.user_info.implementation, info.user_info.llm]))
    return case


def _without_nulls(value: Any) -> Any:
    """Drop the unset fields, since each version of tau2-bench adds some."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _result(simulation: _Simulation, trace: Trace) -> TrialResult:
    ending, info = simulation.termination_reason, simulation.reward_info
    if ending == "user_error":
        return ungraded("user_error: the simulated user failed")
    if ending in _FAILED_ENDS:
        return outcome_of([CheckResult(_CHECK, False, 0.0, f"the simulation ended with {ending}")], [1.0])
    if ending not in _NORMAL_ENDS:  # tau2-bench leaves an infrastructure_error out of its rates. We do not.
        return crashed(trace, f"the simulation ended with {ending}")
    if info is None:
        return ungraded(f"{_CHECK}: the simulation was not evaluated")
    missed = ", ".join(name for name, value in (info.reward_breakdown or {}).items() if value < 1)
    reason = f"the reward is {info.reward:g}{f', for missing {missed}' if missed else ''}"
    passed = abs(info.reward - 1) <= 1e-6
    value = 1.0 if passed else min(max(float(info.reward), 0.0), 1.0)
    return outcome_of([CheckResult(_CHECK, passed, value, reason)], [1.0])


def _trace(simulation: _Simulation, model: str | None, warnings: list[str]) -> Trace:
    trace = trace_or_empty(partial(_conversation, data_of(simulation.messages or [])), warnings)
    trace.model = model
    trace.seconds = metric_or_none("seconds", simulation.duration)
    trace.cost = metric_or_none("cost", simulation.agent_cost)
    return trace


def _conversation(messages: list[dict[str, Any]]) -> Trace:
    """Return the agent's side of a conversation. The simulated user may have tools of its own."""
    chat = []
    for message in (one for outer in messages for one in objects_at(outer, "tool_messages") or [outer]):
        role = message.get("role")
        if role == "tool" and message.get("requestor") == "user":
            continue
        chat.append({"role": role, "content": message.get("content")})
        if role == "tool":
            chat[-1] |= {"tool_call_id": message.get("id"), "is_error": message.get("error")}
        elif role == "assistant":
            # The opening greeting is fixed, and uses no tokens.
            usage = None if len(chat) > 1 else {"prompt_tokens": 0, "completion_tokens": 0}
            chat[-1] |= {"tool_calls": message.get("tool_calls"), "usage": message.get("usage") or usage}
    return read_messages(chat) if chat else Trace()
