"""Reads the JSON that `promptfoo eval -o results.json` writes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field, FiniteFloat

from nofluke.core.data import clip, count, digest, structured, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.outcome import TrialResult, outcome_of
from nofluke.core.references import map_leaves
from nofluke.core.results import CaseRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import ToolCall, Trace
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
    ungraded,
)
from nofluke.loading.other_tools.source import Source, names_for
from nofluke.traces.calls import BadTranscript, object_at, read_call
from nofluke.traces.messages import transcript_of
from nofluke.traces.metrics import metric_or_none

_ERROR = 2  # A `failureReason`.
_ID_CHARS = 60
_WHOLE_TEST = "assertions"  # The one check of a test that need not pass each of its assertions.


class _Grading(Record):
    passed: bool = Field(alias="pass")
    score: FiniteFloat | None = None
    reason: Any = None
    metadata: dict[str, Any] | None = None
    parts: "list[_Grading] | None" = Field(None, alias="componentResults")

    @property
    def grader_failed(self) -> bool:
        own = bool((self.metadata or {}).get("graderError"))
        return own or any(part.grader_failed for part in self.parts or [])

    def by_assertion(self) -> "list[_Grading]":
        """Return the result of each assertion. promptfoo lists the members of a set again after it."""
        parts, own, at = self.parts or [], [], 0
        while at < len(parts):
            own.append(parts[at])
            at += 1 + len(parts[at].parts or [])
        return own


class _Options(Record):
    repeat: int | None = None


class _Test(Record):
    description: Any = None
    vars: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = Field(None, alias="assert")
    threshold: Any = None
    scoring: Any = Field(None, alias="assertScoringFunction")
    options: _Options | None = None
    provider: Any = None

    @property
    def repeat(self) -> int | None:
        return self.options.repeat if self.options else None


class _Response(Record):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    usage: dict[str, Any] | None = Field(None, alias="tokenUsage")


class _Row(Record):
    success: bool
    score: FiniteFloat | None = None
    failure: int = Field(alias="failureReason")
    error: Any = None
    index: int = Field(alias="testIdx")  # It differs for each repeat.
    column: int = Field(alias="promptIdx", ge=0)
    provider: dict[str, Any] | None = None
    group: str | None = Field(None, alias="repeatGroupId")  # Shared by a test's repeats, in this file only.
    test: _Test = Field(alias="testCase")
    vars: dict[str, Any] | None = None
    prompt: dict[str, Any] | None = None
    response: _Response | None = None
    grading: _Grading | None = Field(None, alias="gradingResult")
    milliseconds: Any = Field(None, alias="latencyMs")
    cost: Any = None

    @property
    def setup(self) -> tuple[int, str]:
        """Return what tells its prompt and provider from the file's others."""
        provider = self.provider or {}
        return self.column, text_of(provider.get("label") or provider.get("id") or "")

    @property
    def is_unchecked(self) -> bool:
        """Tell whether its test has no assertion. A row need not list those that its test has."""
        if self.grading and self.grading.reason == "No assertions":
            return True
        return self.test.assertions == []


class _Column(Record):
    """One prompt with one provider."""

    provider: Any = None
    label: Any = None
    raw: Any = None


class _Stats(Record):
    successes: int = 0
    failures: int = 0
    errors: int = 0
    milliseconds: Any = Field(None, alias="durationMs")  # Written when the eval ends.


class _Results(Record):
    prompts: list[_Column]
    rows: list[_Row] = Field(alias="results")
    stats: _Stats


class _File(Record):
    results: _Results
    config: dict[str, Any] = Field(default_factory=dict)
    options: _Options | None = Field(None, alias="runtimeOptions")


def read(source: Source) -> ToolRun:
    file = _File.from_file(source.path)
    hide_in_settings({key: file.config.get(key) for key in ("providers", "env", "defaultTest")})
    if not file.results.rows:
        raise NoflukeError("it holds no results", EXPORT_AGAIN)
    rows = _chosen_rows(source, file.results)
    for row in rows:
        if row.test.vars is None:
            row.test.vars = row.vars
    if cached := sum(bool(row.response and row.response.cached) for row in rows):
        where = f"{cached:,} of its {count(len(rows), 'result')}"
        raise cached_replies(where, "run `promptfoo eval` again with --no-cache")
    if folder := file.config.get("basePath"):
        _make_paths_relative(rows, text_of(folder))
    tests = _by_test(rows)
    cases = [_case(case_id, test) for case_id, test in zip(_case_ids(tests), tests, strict=True)]
    repeat = (file.options and file.options.repeat) or _most_repeats(rows)
    return ToolRun(
        suite=clip(text_of(file.config.get("description") or "promptfoo"), _ID_CHARS),
        trials=_trials(cases, tests),
        planned={case.id: _planned(test, repeat) for case, test in zip(cases, tests, strict=True)},
        unfinished=_why_unfinished(file),
        warnings=_warn_of_unchecked(cases, tests),
    )


def _chosen_rows(source: Source, results: _Results) -> list[_Row]:
    """Return the rows of one prompt and provider. If the file's list of those is short, go by the rows."""
    rows, columns = results.rows, results.prompts
    # A test with its own provider may name that one in its rows.
    providers = {row.setup for row in rows if not row.test.provider}
    is_listed = all(column.provider for column in columns) and all(row.column < len(columns) for row in rows)
    if is_listed and len(providers) == len(dict(providers)):
        chosen = _chosen_column(source, columns)
        return [row for row in rows if row.column == chosen]
    labels = {row.setup: (row.prompt or {}).get("label") for row in rows}
    setups = sorted(labels)
    columns = [_Column(provider=setup[1], label=labels[setup] or "") for setup in setups]
    setup = setups[_chosen_column(source, columns)]
    return [row for row in rows if row.setup == setup]


def _chosen_column(source: Source, columns: list[_Column]) -> int:
    # Two providers may share an id. The second is known by its having the same prompt again.
    times: Counter[tuple[str, tuple[str, str]]] = Counter()
    keys = []
    for column in columns:
        provider = text_of(column.provider).removeprefix("file://")
        prompt = text_of(column.label), text_of(column.raw)
        times[provider, prompt] += 1
        keys.append(((provider, times[provider, prompt]), prompt))
    providers, prompts = _names([key[0] for key in keys]), _names([key[1] for key in keys])
    options, notes = [], []
    for provider_key, prompt in keys:
        option = {"provider": providers[provider_key], "prompt": prompts[prompt]}
        labels = zip(option.values(), (provider_key[0], prompt[0]), strict=True)
        options.append(option)
        notes.append(", ".join(_one_line(label) for name, label in labels if name != label))
    return source.choose(options, notes)


def _names(keys: list[tuple[str, Any]]) -> dict[tuple[str, Any], str]:
    """Return the name of each distinct key, which starts with its label."""
    distinct = list(dict.fromkeys(keys))
    return dict(zip(distinct, names_for([label for label, _ in distinct]), strict=True))


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), _ID_CHARS)


def _make_paths_relative(rows: list[_Row], folder: str) -> None:
    """Undo promptfoo's absolute paths in variables, so that a test is the same in every checkout."""
    prefix = f"file://{folder}/".replace("\\", "/")

    def relative(value: Any) -> Any:
        if isinstance(value, str) and (path := value.replace("\\", "/")).startswith(prefix):
            return f"file://{path.removeprefix(prefix)}"
        return value

    for row in rows:
        row.test.vars = map_leaves(relative, row.test.vars)


def _by_test(rows: list[_Row]) -> list[list[_Row]]:
    """Group the rows by their test's content. Two identical tests are one case, with the trials of both."""
    contents: dict[str | int, str] = {}
    tests: dict[str, list[_Row]] = {}
    for row in sorted(rows, key=lambda row: row.index):
        if (group := row.group or row.index) not in contents:
            hide_in_settings([row.test.vars, *(one.get("provider") for one in row.test.assertions or [])])
            contents[group] = _content(row.test)
        tests.setdefault(contents[group], []).append(row)
    return list(tests.values())


def _content(test: _Test) -> str:
    return digest(data_of([test.description, test.vars, test.assertions, test.threshold, test.scoring]))


def _case_ids(tests: list[list[_Row]]) -> list[str]:
    """Name each test by its description or its variables, with a hash of its content if that is shared."""
    names = [_name(rows[0].test) for rows in tests]
    times = Counter(names)
    return [
        name if times[name] == 1 else f"{name} ({_content(rows[0].test)[:8]})"
        for name, rows in zip(names, tests, strict=True)
    ]


def _name(test: _Test) -> str:
    values = ", ".join(map(text_of, (test.vars or {}).values()))
    return _one_line(text_of(test.description or values)) or "test"


def _case(case_id: str, rows: list[_Row]) -> CaseRecord:
    test = rows[0].test
    assertions, variables = test.assertions or [], test.vars or {}
    checks = [Check(_WHOLE_TEST, [assertions, test.threshold, test.scoring])]
    needs_each = test.assertions is not None and test.threshold is None and not test.scoring
    if needs_each and all(map(_follows_assertions, rows)):
        checks = [_check(assertion) for assertion in assertions]
    # The prompt is what is being compared, so it is no part of the case.
    return case_record("promptfoo", case_id, variables or test.description, checks, input=variables or None)


def _follows_assertions(row: _Row) -> bool:
    """Tell whether the row has a result for each assertion, and passed exactly if they all did."""
    if row.failure == _ERROR or row.grading is None:
        return True
    parts = row.grading.by_assertion()
    return len(parts) == len(row.test.assertions or []) and row.success == all(one.passed for one in parts)


def _check(assertion: dict[str, Any]) -> Check:
    name = _one_line(text_of(assertion.get("metric") or assertion.get("type")))
    return Check(name, assertion, metric_or_none("cost", assertion.get("weight"), 1))


def _most_repeats(rows: list[_Row]) -> int:
    """Return the most rows of any test that does not set its own repeats."""
    return max(Counter(row.group for row in rows if row.group and not row.test.repeat).values(), default=1)


def _planned(rows: list[_Row], repeat: int) -> int:
    if rows[0].group is None:
        return len(rows)
    return len({row.group for row in rows}) * (rows[0].test.repeat or repeat)


def _why_unfinished(file: _File) -> str | None:
    """promptfoo does not mark an eval that was stopped, so this looks for what is missing."""
    rows, stats = file.results.rows, file.results.stats
    if len(rows) < (counted := stats.successes + stats.failures + stats.errors):
        return f"promptfoo counted {count(counted, 'result')}, but the file has {len(rows):,}"
    if stats.milliseconds is not None:  # Any tests that did not run were left out by a filter.
        return None
    listed = file.config.get("tests")
    tests = {row.group.partition("-vars")[0] if row.group else row.index for row in rows}
    if isinstance(listed, list) and len(tests) < len(listed):
        return f"only {len(tests):,} of the {count(len(listed), 'test')} in its config ran"
    return None


def _warn_of_unchecked(cases: list[CaseRecord], tests: list[list[_Row]]) -> list[str]:
    unchecked = [
        case.id for case, rows in zip(cases, tests, strict=True) if any(row.is_unchecked for row in rows)
    ]
    if cases and len(unchecked) == len(cases):
        raise NoflukeError("no test has an assertion, so any answer would pass", "add `assert` to the tests")
    if unchecked:
        return [
            f"any answer passes {count(len(unchecked), 'test')} with no assertion, such as {unchecked[0]}"
        ]
    return []


def _trials(cases: list[CaseRecord], tests: list[list[_Row]]) -> Iterator[ToolTrial]:
    for case, rows in zip(cases, tests, strict=True):
        for row in rows:
            trace = _trace(row)
            yield ToolTrial(case, row.index, _result(row, case, trace), trace)


def _result(row: _Row, case: CaseRecord, trace: Trace) -> TrialResult:
    response = row.response or _Response.of({})
    if row.failure == _ERROR or (row.grading is None and not row.success):
        reason = text_of(row.error or response.error or "promptfoo recorded no answer")
        has_answered = response.output is not None and not response.error
        return ungraded(reason) if has_answered else crashed(trace, reason)
    if row.grading is None:
        return ungraded("promptfoo recorded no grade")
    parts = row.grading.by_assertion()
    if case.checks == [_WHOLE_TEST]:
        parts = [row.grading.model_copy(update={"passed": row.success, "score": row.score})]
    return outcome_of(
        [_grade(name, part) for name, part in zip(case.checks, parts, strict=True)], case.weights
    )


def _grade(name: str, grading: _Grading) -> CheckResult:
    reason = clip(text_of(grading.reason or "promptfoo gave no reason"), REASON_CHARS)
    if grading.grader_failed and not grading.passed:
        return CheckResult(name, None, None, reason)
    score = grading.score
    value = score if score is not None and 0 <= score <= 1 else grading.passed
    return CheckResult(name, grading.passed, float(value), reason)


def _trace(row: _Row) -> Trace:
    response = row.response or _Response.of({})
    usage, output = response.usage or {}, data_of(response.output)
    messages = _prompt_messages(data_of((row.prompt or {}).get("raw")))
    calls = _tool_calls(output, after=len(messages))
    if output is not None and not calls:
        messages.append({"role": "assistant", "content": text_of(output)})
    milliseconds = metric_or_none("seconds", row.milliseconds)
    trace = Trace(output, calls, messages, seconds=None if milliseconds is None else milliseconds / 1000)
    # promptfoo writes 0 for a figure that the provider did not give.
    trace.cost = metric_or_none("cost", row.cost) or None
    if usage.get("prompt") or usage.get("completion"):
        trace.input_tokens = metric_or_none("input_tokens", usage.get("prompt"))
        trace.output_tokens = metric_or_none("output_tokens", usage.get("completion"))
    return trace


def _prompt_messages(prompt: Any) -> list[dict[str, Any]]:
    """Return a rendered prompt as messages. It is plain text, or a conversation in JSON."""
    with suppress(BadTranscript):
        if isinstance(chat := structured(prompt), list):
            return transcript_of(data_of(chat)).trace.messages
    return [{"role": "user", "content": text_of(prompt)}] if prompt else []


def _tool_calls(output: Any, after: int) -> list[ToolCall] | None:
    """Return the calls that a model answered with. Those that an agent makes on its way are not recorded."""
    items = output.get("tool_calls", [output]) if isinstance(output, dict) else output
    calls = []
    for item in items if isinstance(items, list) else []:
        if isinstance(item, dict) and (item.get("type") == "tool_use" or object_at(item, "function")):
            with suppress(BadTranscript):
                calls.append(read_call(item))
                calls[-1].after = after
    return calls or None
