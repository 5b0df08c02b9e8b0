"""Rebuilds a failure in a stored run as a case that can be given to an agent again."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, cast

from nofluke.agents.kinds import is_recorded
from nofluke.checks import Judge, Python
from nofluke.checks.base import OutputCheck
from nofluke.checks.classification import HasClass
from nofluke.checks.text import Equals
from nofluke.core.case import Case, input_of, variations_of
from nofluke.core.data import UNSET, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import differs
from nofluke.core.gate import Gate
from nofluke.core.parts import Template
from nofluke.core.plan import PlannedCase, Selection
from nofluke.core.protocols import Grader
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.core.secrets import MARK
from nofluke.core.trace import Trace
from nofluke.loading.attachments import has_model_agent
from nofluke.loading.cases import LoadedCase
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import LoadedSuite, Source, load_suite
from nofluke.loading.variants import agent_of
from nofluke.reports.result import Result
from nofluke.traces.answer import RAW_OUTPUT
from nofluke.traces.metrics import METRICS

# A recorded row's fields that describe only that answer, or that have a key of their own in a case.
_NOT_META = (*METRICS, "tool_calls", "error", "model", "input", "expected", "tags", RAW_OUTPUT)


@dataclass
class Failure:
    run: RunRecord
    trial: TrialRecord
    source: LoadedSuite
    agent: Any  # As written. None if it was a recording.
    planner: Planner
    forms: list[Case]  # The case, in the ways that it could be asked, best first.
    checks: list[Template[Grader]]
    warnings: list[str]


def failure_of(result: Result, case_id: str, index: int | None, suite: Source) -> Failure:
    """Return a failure. Its trial comes from the store, and its case and checks from the suite file."""
    run, position = result.summary.run, result.position_of(case_id)
    record = result.summary.tallies[position].case
    trial, variations = _failed_trial(result, position, index)
    source = load_suite(suite)
    handler = handler_for(run)
    agent = agent_of(source, None if handler.own_variants else run.variant)
    from_file = is_recorded(agent)
    # A recording is not read again: in production it may have moved on, and the store has the trace.
    cases = source.suite.cases or ([_case_of_rows(record)] if from_file else [])
    variants = dict.fromkeys(filter(None, [run.variant]))
    stand_in = {"model": None} if has_model_agent(source.suite) else None  # It decides what the judge sees.
    bare = replace(source.suite, agent=cast(Any, stand_in), variants=variants, cases=cases, gate=Gate())
    assert result.store.path is not None
    planner = handler.planner(replace(source, suite=bare), result.store.path, with_agent=False)
    loaded = _case_in(planner, record, run)
    if from_file:
        loaded.case.meta = loaded.case.meta | _row_meta(trial.trace, loaded.checks)
    planned = plan_alone(planner, loaded)
    from_rows = from_file and not source.suite.cases
    if not from_rows and differs(record.fingerprints, planned.fingerprints, "input"):
        problem = f"the input or files of case {case_id!r} have changed since run {run.id}"
        raise NoflukeError(problem, "run it again, and keep that run's failure", loaded.place)
    checks, warnings = _portable_checks(loaded, planned, record, trial)
    if not from_file and differs(record.fingerprints, planned.fingerprints, "checks"):
        warnings.append(f"its checks have changed since run {run.id}; today's were kept")
    if from_rows or input_of(variations_of(loaded.case)[0]) is UNSET:
        forms = _as_recorded(loaded, trial.trace)
    else:
        forms = [_with_failed_variations(loaded.case, record, variations)]
    return Failure(run, trial, source, None if from_file else agent, planner, forms, checks, warnings)


def plan_alone(planner: Planner, loaded: LoadedCase) -> PlannedCase:
    """Plan one case by itself, without its `when`. The planner's suite must have no gate."""
    planner.cases = [replace(loaded, case=replace(loaded.case, when=None))]
    return planner.plan(Selection(holdout=True), None).cases[0]


def _failed_trial(result: Result, position: int, index: int | None) -> tuple[TrialRecord, list[int]]:
    """Return a failed trial, and the variations that failed, the most often first."""
    trials = (trial for trial in result.trials(position) if index in (None, trial.index))
    failures: Counter[int] = Counter()
    examples: dict[int, TrialRecord] = {}
    statuses = set()
    for trial in trials:
        statuses.add(trial.status)
        if trial.status in ("failed", "error"):
            failures[trial.variation] += 1
            example = examples.setdefault(trial.variation, trial)
            if example.status == "error" and trial.status == "failed":  # It says more than a crash does.
                examples[trial.variation] = trial
    if not failures:
        case, run = result.summary.tallies[position].case.id, result.summary.run.id
        which = f"case {case!r}" if index is None else f"trial {index} of case {case!r}"
        state = " or ".join(sorted(statuses))
        problem = f"{which} did not fail in run {run}: it {f'is {state}' if state else 'was not run'}"
        raise NoflukeError(problem, f"`nofluke show {run}` lists the failures")
    variations = [variation for variation, _ in failures.most_common()]
    return examples[variations[0]], variations


def _case_of_rows(record: CaseRecord) -> Case:
    case = Case(id=record.id, tags=record.tags, input=record.variations[0], holdout=False)
    return case if record.expected is None else replace(case, expected=record.expected)


def _case_in(planner: Planner, record: CaseRecord, run: RunRecord) -> LoadedCase:
    loaded = next((one for one in planner.cases if one.id == record.id), None)
    if loaded is None:
        fix = f"name the suite as it was in run {run.id}, with --suite"
        raise NoflukeError(f"the suite no longer has case {record.id!r}", fix, planner.loaded.place())
    if loaded.case.holdout:
        raise NoflukeError(f"case {record.id!r} is held out now", "to keep it, set `holdout: false` on it")
    if record.expected is not None and MARK in text_of(record.expected):
        problem = f"the expected value of case {record.id!r} holds a secret"
        raise NoflukeError(problem, "use a made-up value in its place")
    return loaded


def _row_meta(trace: Trace, checks: list[Template[Grader]]) -> dict[str, Any]:
    paths = [one.path for check in checks for one in check.references if one.root == "meta"]
    used = {path[0].casefold() for path in paths if path}
    return {key: value for key, value in trace.meta.items() if key not in _NOT_META or key.casefold() in used}


def _portable_checks(
    loaded: LoadedCase, planned: PlannedCase, record: CaseRecord, trial: TrialRecord
) -> tuple[list[Template[Grader]], list[str]]:
    """Return the checks to keep, and warnings."""
    # A check against a baseline or a variant would be skipped elsewhere, and so would always pass.
    pairs = list(zip(loaded.checks, planned.written_checks, strict=True))
    relative = [check for _, check in pairs if check.skipped]
    grades = zip(record.check_fingerprints, trial.grades, strict=False)
    failed = {fingerprint for fingerprint, grade in grades if grade.passed is False}
    of_relative = {fingerprint for check in relative for fingerprint in (check.fingerprint, check.former)}
    if len(relative) == len(pairs) or (failed and failed <= of_relative):
        raise NoflukeError(
            f"case {loaded.id!r} failed only against a baseline or a variant, which a kept case lacks",
            "add a check that says what the answer should be, run `nofluke regrade`, and keep that",
            loaded.place,
        )
    warnings = [f"left out the check {check.name}, which needs a baseline or a variant" for check in relative]
    if any(question.by == "person" for _, check in pairs for question in check.questions):
        warnings.append("it has a `human` check, so each run is undecided until all its trials are labelled")
    kept = [template for template, check in pairs if not check.skipped]
    # The other suite may have no `classification`.
    return [replace(one, cls=Equals) if one.cls is HasClass else one for one in kept], warnings


def _with_failed_variations(case: Case, record: CaseRecord, failed: list[int]) -> Case:
    written = variations_of(case)
    # Only the store knows of a secret whose variable is no longer set.
    last = [
        record.variations[index] if MARK in text_of(record.variations[index]) else input_of(written[index])
        for index in failed
    ]
    first = written[failed[0]]
    if last[0] != input_of(first):
        first = variations_of(replace(case, variations=last[:1]))[-1]
    return replace(first, variations=last[1:])


def _as_recorded(loaded: LoadedCase, trace: Trace) -> list[Case]:
    """Return the forms in which a recorded input or conversation could be sent again, best first."""
    case = replace(loaded.case, input=UNSET)
    if trace.meta.get("input") is not None and (trace.meta["input"] != "" or not trace.messages):
        return [replace(case, input=trace.meta["input"])]
    said = _up_to_last_question(trace)
    if not said:
        fix = "give its row an `input`, or the user's `messages`, and run the suite again"
        raise NoflukeError(f"the recording does not say what case {loaded.id!r} asked", fix)
    turns = [message["content"] for message in said if message["role"] == "user"]
    if len(turns) == 1:
        return [replace(case, input=turns[0])]
    in_turns = replace(case, turns=turns)
    # Sent at once, the history is exactly the one that failed. But earlier turns' work would go unseen.
    if trace.tool_calls or trace.error or not all(map(_sees_only_the_output, loaded.checks)):
        return [in_turns]
    return [replace(case, messages=said), in_turns]


def _up_to_last_question(trace: Trace) -> list[dict[str, Any]]:
    """Return the user's and agent's messages before the last answer, joining those from one role."""
    messages = trace.messages
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if replies and trace.error is None and messages[replies[-1]]["content"] == trace.output:
        messages = messages[: max([replies[-1], *(call.after or 0 for call in trace.tool_calls or [])])]
    said: list[dict[str, Any]] = []
    for role, content in ((message["role"], text_of(message["content"])) for message in messages):
        if said and said[-1]["role"] == role:
            said[-1]["content"] += f"\n\n{content}"
        elif role in ("user", "assistant"):
            said.append({"role": role, "content": content})
    return said[:-1] if said and said[-1]["role"] == "assistant" else said


def _sees_only_the_output(check: Template[Grader]) -> bool:
    reads_output = issubclass(check.cls, OutputCheck) and check.fields.get("of", "output") == "output"
    return reads_output and not issubclass(check.cls, Python | Judge)
