"""Reads a Harbor job: its `result.json`, and beside it a folder for each trial."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial, reduce
from pathlib import Path
from typing import Any

from pydantic import Field, FiniteFloat

from nofluke.core.data import count, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.outcome import TrialResult, outcome_of
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import Trace
from nofluke.files.json import read_json
from nofluke.loading.other_tools.records import (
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
from nofluke.loading.other_tools.source import Source, names_for
from nofluke.traces.documents import read_document
from nofluke.traces.metrics import metric_or_none

_VERIFIER_FAILURES = (
    "AddTestsDirError",
    "DownloadVerifierDirError",
    "RewardFileEmptyError",
    "RewardFileNotFoundError",
    "VerifierOutputParseError",
    "VerifierTimeoutError",
)
_METRICS = {
    "input_tokens": "n_input_tokens",
    "output_tokens": "n_output_tokens",
    "cache_read_tokens": "n_cache_tokens",
    "cost": "cost_usd",
}


class _Job(Record):
    n_total_trials: int | None = None
    started_at: Any = None
    finished_at: Any = None

    @property
    def is_running(self) -> bool:
        """Tell whether it gives its times, but none for its end."""
        return not self.finished_at and bool({"started_at", "finished_at"} & self.model_fields_set)


class _Model(Record):
    name: str


class _Agent(Record):
    name: str
    model_info: _Model | None = None


class _Rewards(Record):
    rewards: dict[str, FiniteFloat] | None = None


class _Exception(Record):
    exception_type: str
    exception_message: Any = ""


class _Timing(Record):
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def seconds(self) -> float | None:
        if not self.started_at or not self.finished_at:
            return None
        return self.finished_at.timestamp() - self.started_at.timestamp()


class _Step(Record):
    """One step of a task that has several. A trial has the same fields for the task as a whole."""

    step_name: str = ""
    agent_result: dict[str, Any] | None = None
    agent_execution: _Timing | None = None
    exception_info: _Exception | None = None


class _Trial(_Step):
    task_name: str
    task_checksum: str
    trial_name: str
    source: str | None = None
    config: dict[str, Any] = Field(default_factory=dict)
    agent_info: _Agent
    verifier_result: _Rewards | None = None
    reward_valid: bool = True  # False after an error that spoils the reward, such as a rate limit.
    step_results: list[_Step] | None = None

    @property
    def rewards(self) -> dict[str, float]:
        return (self.verifier_result and self.verifier_result.rewards) or {}

    @property
    def exception(self) -> _Exception | None:
        steps = [self, *(self.step_results or [])]
        return next((step.exception_info for step in steps if step.exception_info), None)

    @property
    def setup(self) -> tuple[tuple[str, str], ...]:
        """Return its agent, model and data set: each as a label, and what else tells two of them apart."""
        model = self.agent_info.model_info.name if self.agent_info.model_info else "none"
        settings = self.config.get("agent")
        options = text_of(settings.get("kwargs") or "") if isinstance(settings, dict) else ""
        return (self.agent_info.name, options), (model, ""), (self.source or "adhoc", "")


def read(source: Source) -> ToolRun:
    folder, record = source.path.parent, source.path
    if source.path.is_dir():
        folder, record = source.path, source.path / "result.json"
    job = _Job.from_file(record) if record.exists() else _Job()
    trials = {file.parent: _Trial.from_file(file) for file in sorted(folder.glob("*/result.json"))}
    for trial in trials.values():
        hide_in_settings(trial.config)
    trials = {place: trial for place, trial in trials.items() if not _was_cancelled(trial)}
    if not trials:
        raise NoflukeError("no trial of this job has finished", "name the job's folder once it has run")
    run = ToolRun(suite="harbor", trials=())
    if (total := job.n_total_trials) is None:
        total, run.is_even = _trials_begun(folder), True
        run.warnings.append(
            "the job's result.json is missing or gives no total, so some tasks may not have run"
        )
    if len(trials) < total:
        run.unfinished = f"{len(trials):,} of the job's {count(total, 'trial')} are done"
    elif job.is_running:
        run.unfinished = "the job has not finished"
    trials = _chosen_trials(source, trials)
    rewards = sorted({name for trial in trials.values() for name in trial.rewards}) or ["reward"]
    reward = rewards[source.choose([{"reward": name} for name in names_for(rewards)])]
    run.suite = next(iter(trials.values())).source or run.suite
    run.trials = _trials(source, trials, Check(reward, [reward, source.pass_mark()]), run.warnings)
    return run


def _trials_begun(folder: Path) -> int:
    files = (file for name in ("result.json", "config.json", "agent") for file in folder.glob(f"*/{name}"))
    return len({file.parent for file in files})


def _was_cancelled(trial: _Trial) -> bool:
    return trial.exception is not None and trial.exception.exception_type == "CancelledError"


def _chosen_trials(source: Source, trials: dict[Path, _Trial]) -> dict[Path, _Trial]:
    setups = sorted({trial.setup for trial in trials.values()})
    options: list[dict[str, str]] = [{} for _ in setups]
    for at, key in enumerate(("agent", "model", "dataset")):
        distinct = sorted({setup[at] for setup in setups})
        names = dict(zip(distinct, names_for([label for label, _ in distinct]), strict=True))
        for option, setup in zip(options, setups, strict=True):
            option[key] = names[setup[at]]
    notes = [
        quoted(" ".join(setup[0]), 80) if option["agent"] != setup[0][0] else ""
        for option, setup in zip(options, setups, strict=True)
    ]
    chosen = setups[source.choose(options, notes)]
    return {folder: trial for folder, trial in trials.items() if trial.setup == chosen}


def _trials(
    source: Source, trials: dict[Path, _Trial], check: Check, warnings: list[str]
) -> Iterator[ToolTrial]:
    checksums: dict[str, str] = {}
    for folder, trial in trials.items():
        if checksums.setdefault(trial.task_name, trial.task_checksum) != trial.task_checksum:
            problem = f"two different tasks are named {quoted(trial.task_name)}"
            raise NoflukeError(problem, "give each its own name, or run the job again without editing it")
        trace = _trace(folder, trial, warnings)
        asked = next((message["content"] for message in trace.messages if message["role"] == "user"), None)
        case = case_record("harbor", trial.task_name, trial.task_checksum, [check], input=asked)
        yield ToolTrial(case, trial.trial_name, _result(source, trial, check.name, trace), trace)


def _result(source: Source, trial: _Trial, reward: str, trace: Trace) -> TrialResult:
    error = trial.exception
    problem = f"{error.exception_type}: {text_of(error.exception_message)}" if error else ""
    if reward in trial.rewards and trial.reward_valid:  # An agent that timed out is still verified.
        score = trial.rewards[reward]
        reason = f"the reward is {score:g}{f', after {error.exception_type}' if error else ''}"
        return outcome_of([source.grade(reward, score, reason)], [1.0])
    if error and error.exception_type not in _VERIFIER_FAILURES:
        return crashed(trace, problem)
    return ungraded(problem or f"{reward}: the verifier gave none")


def _trace(folder: Path, trial: _Trial, warnings: list[str]) -> Trace:
    steps = trial.step_results or [trial]
    trace = trace_or_empty(partial(_trajectory, folder, trial), warnings)
    trace.model = trace.model or (trial.agent_info.model_info.name if trial.agent_info.model_info else None)
    for ours, theirs in _METRICS.items():
        values = [metric_or_none(ours, (step.agent_result or {}).get(theirs)) for step in steps]
        if None not in values:
            setattr(trace, ours, sum(values))
    times = [
        metric_or_none("seconds", step.agent_execution and step.agent_execution.seconds) for step in steps
    ]
    trace.seconds = None if None in times else sum(times)
    return trace


def _trajectory(folder: Path, trial: _Trial) -> Trace:
    """Return what the agent did in all steps. Not every agent writes a trajectory."""
    folders = [folder / "steps" / step.step_name for step in trial.step_results or []] or [folder]
    files = [one / "agent" / "trajectory.json" for one in folders]
    # The agent could write there, so a link that leads out of the trial's folder is not followed.
    files = [file for file in files if file.is_file() and file.resolve().is_relative_to(folder.resolve())]
    traces = [read_document(data_of(read_json(file))) for file in files]
    return reduce(_joined, traces) if traces else Trace()


def _joined(first: Trace, second: Trace) -> Trace:
    """Return two steps as one conversation. Its totals are left to the trial's record."""
    calls = None
    if first.tool_calls is not None and second.tool_calls is not None:
        later = [replace(call, after=len(first.messages) + (call.after or 0)) for call in second.tool_calls]
        calls = first.tool_calls + later
    return Trace(second.output, calls, first.messages + second.messages, model=second.model)
