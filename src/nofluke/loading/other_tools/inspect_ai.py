"""Reads Inspect's logs: a `.json` file, or an `.eval` archive with a JSON file for each sample and epoch."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from nofluke.core.data import clip, count, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.outcome import TrialResult, outcome_of
from nofluke.core.references import map_leaves
from nofluke.core.results import CaseRecord
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import Trace
from nofluke.files.archives import read_json_members
from nofluke.files.formats import extension_of
from nofluke.files.text import shown
from nofluke.loading.other_tools.records import (
    EXPORT_AGAIN,
    REASON_CHARS,
    Check,
    Record,
    ToolRun,
    ToolTrial,
    cached_replies,
    case_record,
    crashed,
    data_of,
    trace_or_empty,
    ungraded,
)
from nofluke.loading.other_tools.source import Source, names_for
from nofluke.traces.blocks import text_of_blocks
from nofluke.traces.calls import object_at, objects_at
from nofluke.traces.messages import transcript_of
from nofluke.traces.metrics import CallUsage, add_totals, metric_or_none

_VERSION = 2
_HEADERS = ("header.json", "_journal/start.json")  # A log that was never closed has only the second.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_GRADER_FAILURES = ("grader_failed", "scoring_failed")
_NO_GRADE = "Grade not found in model output"  # Older versions score this as incorrect.
_ATTACHMENT = "attachment://"
_LARGE_LOG = f"{EXPORT_AGAIN}; for a large log, use `inspect log convert --to eval`"


class _Score(Record):
    value: Any
    explanation: Any = None
    reason: Any = None


class _Sample(Record):
    id: int | str
    epoch: int
    input: Any
    choices: Any = None
    target: Any = None
    messages: list[dict[str, Any]] = Field(default_factory=list)
    output: dict[str, Any] | None = None
    scores: dict[str, _Score] | None = None
    events: list[dict[str, Any]] = Field(default_factory=list)
    total_time: Any = None
    working_time: Any = None  # Without the waits for a rate limit or a free connection.
    error: dict[str, Any] | None = None
    limit: Any = None
    invalidation: Any = None
    attachments: dict[str, Any] = Field(default_factory=dict)

    @cached_property
    def agent_events(self) -> list[dict[str, Any]]:
        """Return the events from before scoring began. Later calls to a model are the grader's."""
        return list(takewhile(lambda event: event.get("type") not in ("scorers", "scorer"), self.events))

    @property
    def model_calls(self) -> list[dict[str, Any]]:
        return [event for event in self.agent_events if event.get("event") == "model"]

    @property
    def error_message(self) -> str:
        return text_of(self.error.get("message") or "the sample failed") if self.error else ""

    def resolved(self, value: Any) -> Any:
        """Return a value as JSON data, with each reference to an attachment replaced by its text."""
        return map_leaves(self._attached, data_of(value))

    def _attached(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return text_of(self.attachments.get(value.removeprefix(_ATTACHMENT), value))
        return value


class _Dataset(Record):
    sample_ids: list[int | str] | None = None


class _Config(Record):
    epochs: int | None = None
    score_on_error: bool | None = None


class _Eval(Record):
    task: str = "inspect"
    dataset: _Dataset = Field(default_factory=_Dataset)
    config: _Config = Field(default_factory=_Config)
    scorers: list[dict[str, Any]] | None = None
    model_args: Any = None
    model_generate_config: Any = None
    model_roles: Any = None
    task_args: Any = None


class _Totals(Record):
    total_samples: int = 0
    scores: list[dict[str, Any]] = Field(default_factory=list)


class _Log(Record):
    version: int
    status: str = "started"
    invalidated: bool = False
    eval: _Eval
    results: _Totals | None = None
    samples: list[_Sample] | None = None


class _Scorer(NamedTuple):
    name: str
    key: str | None = None  # Of one value, if the scorer gives several.

    @property
    def label(self) -> str:
        return self.name if self.key is None else f"{self.name}.{self.key}"


def read(source: Source) -> ToolRun:
    log, samples = _open(source.path)
    if log.version != _VERSION:
        raise NoflukeError(
            f"this log has version {log.version}, not {_VERSION}", "upgrade nofluke or Inspect"
        )
    task = log.eval
    hide_in_settings([task.model_args, task.model_generate_config, task.model_roles, task.task_args])
    scorers = _scorers(log, samples())
    names = names_for([scorer.label for scorer in scorers])
    notes = [quoted(one.label) if name != one.label else "" for name, one in zip(names, scorers, strict=True)]
    scorer = scorers[source.choose([{"scorer": name} for name in names], notes)]
    options = [one.get("options") for one in task.scorers or [] if one.get("name") == scorer.name]
    hide_in_settings(options)
    check = Check(scorer.label, [scorer.label, options, source.pass_mark()])
    planned = dict.fromkeys(map(str, task.dataset.sample_ids or []), task.config.epochs or 1)
    run = ToolRun(suite=task.task, trials=(), planned=planned, is_even=True, unfinished=_why_unfinished(log))

    def trials() -> Iterator[ToolTrial]:
        done = 0
        for sample in samples():
            if sample.error_message.startswith("CancelledError"):
                continue
            if any(call.get("cache") == "read" for call in sample.model_calls):
                fix = "run `inspect eval` again without --cache, and without `cache=` in the solver"
                raise cached_replies(f"a reply in sample {quoted(sample.id)}", fix)
            trace = _trace(sample, run.warnings)
            result = _result(source, sample, scorer, task.config, trace)
            yield ToolTrial(_case(sample, check), sample.epoch, result, trace)
            planned.setdefault(str(sample.id), task.config.epochs or 1)
            done += 1
        if log.results and done < (total := log.results.total_samples):
            run.unfinished = run.unfinished or f"the log has {done:,} of its {count(total, 'sample')}"

    run.trials = trials()
    return run


def _why_unfinished(log: _Log) -> str | None:
    if log.status == "error":
        return "Inspect ended with an error; with --no-fail-on-error, a crash counts as a trial"
    if log.status != "success":
        return f"the log's status is {quoted(log.status)}"
    return "some of its samples were invalidated" if log.invalidated else None


def _open(path: Path) -> tuple[_Log, Callable[[], Iterable[_Sample]]]:
    """Return a log's header, and a function that reads its samples from the start."""
    if extension_of(path) == ".json":
        log = _Log.from_file(path, _LARGE_LOG)
        return log, lambda: log.samples or []
    headers = dict(read_json_members(path, lambda name: name in _HEADERS))
    if not headers:
        raise NoflukeError("this archive is not an Inspect log", EXPORT_AGAIN)

    def samples() -> Iterator[_Sample]:
        for name, data in read_json_members(path, lambda name: name.startswith("samples/")):
            yield _Sample.of(data, f"{shown(path)}:{name}")

    return _Log.of(next(headers[name] for name in _HEADERS if name in headers)), samples


def _scorers(log: _Log, samples: Iterable[_Sample]) -> list[_Scorer]:
    """List what can be chosen. Only a sample's score shows whether a scorer gives several values."""
    totals = log.results.scores if log.results else []
    listed = [text_of(total["scorer"]) for total in totals if total.get("scorer")]
    values: dict[str, Any] = {}
    for sample in samples:
        for name, score in (sample.scores or {}).items():
            if not _is_unscored(score.value):
                values.setdefault(name, score.value)
        if values and not sample.error and values.keys() >= set(listed):
            break
    scorers: list[_Scorer] = []
    for name in dict.fromkeys([*values, *listed]):
        keys = values[name] if isinstance(values.get(name), dict) else [None]
        scorers += [_Scorer(name, key) for key in keys]
    declared = [_Scorer(text_of(one.get("name"))) for one in log.eval.scorers or []]
    return scorers or declared or [_Scorer("score")]


def _case(sample: _Sample, check: Check) -> CaseRecord:
    asked = sample.resolved(sample.input)
    if isinstance(asked, list):  # A message's other fields, such as its id, differ in each run.
        asked = [{key: one.get(key) for key in ("role", "content")} for one in asked if isinstance(one, dict)]
    content = [asked, sample.choices, sample.target]
    return case_record(
        "inspect", str(sample.id), content, [check], input=asked, expected=sample.target or None
    )


def _result(source: Source, sample: _Sample, scorer: _Scorer, config: _Config, trace: Trace) -> TrialResult:
    if sample.invalidation:
        return ungraded("the sample was invalidated")
    began_scoring = len(sample.agent_events) < len(sample.events)
    if sample.error and (config.score_on_error or not began_scoring):
        return crashed(trace, sample.error_message)
    if (score := (sample.scores or {}).get(scorer.name)) is None:
        return ungraded(f"{scorer.label}: {sample.error_message or 'it gave no score'}")
    value = score.value.get(scorer.key) if scorer.key and isinstance(score.value, dict) else score.value
    explanation = clip(text_of(sample.resolved(score.explanation or "")), REASON_CHARS)
    if _is_unscored(value) or score.reason in _GRADER_FAILURES or explanation.startswith(_NO_GRADE):
        return ungraded(f"{scorer.label}: it gave no score{f' ({explanation})' if explanation else ''}")
    if (number := _number(value)) is None:
        problem = f"{scorer.label} gave sample {quoted(sample.id)} the score {quoted(value, 40)}"
        raise NoflukeError(problem, "use a scorer that gives C, P, I or N, yes or no, or a number")
    reason = f"the score is {text_of(value)}{f' ({explanation})' if explanation else ''}"
    return outcome_of([source.grade(scorer.label, number, reason)], [1.0])


def _is_unscored(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _number(value: Any) -> float | None:
    """Return a score's value as Inspect's own metrics read it."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _trace(sample: _Sample, warnings: list[str]) -> Trace:
    trace = trace_or_empty(partial(_conversation, sample), warnings)
    if completion := (sample.output or {}).get("completion"):
        trace.output = sample.resolved(completion)
    add_totals(trace, [_usage(call) for call in sample.model_calls if not call.get("error")])
    trace.seconds = metric_or_none("seconds", sample.working_time, sample.total_time)
    if sample.limit:
        trace.meta["limit"] = data_of(sample.limit)
    return trace


def _conversation(sample: _Sample) -> Trace:
    messages = [_chat_message(message) for message in sample.resolved(sample.messages)]
    return transcript_of(messages).finished() if messages else Trace()


def _chat_message(message: dict[str, Any]) -> dict[str, Any]:
    """Return one of Inspect's messages in the form of OpenAI's."""
    content, error = message.get("content"), object_at(message, "error")
    text = text_of_blocks(content) if isinstance(content, list) else content
    calls = [
        {"id": call.get("id"), "name": call.get("function"), "arguments": call.get("arguments")}
        | {"error": call.get("parse_error")}
        for call in objects_at(message, "tool_calls")
    ]
    return {
        "role": message.get("role"),
        "content": error.get("message") or text,
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
        "is_error": bool(error),
    }


def _usage(call: dict[str, Any]) -> CallUsage:
    usage = object_at(object_at(call, "output"), "usage")
    fresh, output, read, written = (
        metric_or_none("input_tokens", usage.get(key))
        for key in ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    )
    total = None if fresh is None else fresh + (read or 0) + (written or 0)
    cost = metric_or_none("cost", usage.get("total_cost"))
    return CallUsage(text_of(call.get("model")), None, total, output, read, written, cost)
