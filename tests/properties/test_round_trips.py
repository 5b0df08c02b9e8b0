"""What goes into the store comes out of it, and a conversation is one trace in every format."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import in_one_folder, texts, values

from nofluke.core.results import STATUSES, CaseRecord, RunRecord, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import ToolCall, Trace
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import trials_of
from nofluke.store.writer import TrialWriter
from nofluke.traces.documents import read_document

any_text = texts | st.just("half an emoji: \ud83d")
objects = st.dictionaries(texts, values, max_size=2)
shares, amounts, counts = (
    st.none() | numbers for numbers in (st.floats(0, 1), st.floats(0, 1e9), st.integers(0, 10**12))
)
calls = st.builds(ToolCall, any_text, values, values, *[st.none() | any_text] * 3, counts)
traces = st.builds(
    Trace,
    output=values | any_text,
    tool_calls=st.none() | st.lists(calls, max_size=2),
    messages=st.lists(st.fixed_dictionaries({"role": texts, "content": values}), max_size=2),
    error=st.none() | any_text,
    seconds=amounts,
    cost=amounts,
    input_tokens=counts,
    output_tokens=counts,
    state=values,
    files=st.none() | objects,
    meta=objects,
)
grades = st.builds(
    CheckResult, st.just("check"), st.none() | st.booleans(), shares, any_text, st.lists(objects)
)
endings = st.tuples(st.sampled_from(STATUSES), shares, any_text, st.lists(grades, max_size=1), traces)
cases = st.builds(
    CaseRecord,
    id=any_text,
    trials=st.just(3),
    tags=st.lists(any_text, max_size=2),
    variations=st.lists(values, min_size=1, max_size=2),
    expected=values,
    checks=st.just(["check"]),
)


@pytest.mark.slow
@in_one_folder
@given(any_text, st.integers(), st.lists(st.tuples(cases, st.lists(endings, max_size=3)), max_size=2))
def test_a_run_comes_out_of_the_store_as_it_went_in(project, name, seed, ran):
    path = project.folder / "odd ?#% name.db"
    path.unlink(missing_ok=True)
    run = RunRecord(id="r", suite=name, name=name, seed=seed, warnings=[name])
    trials = [
        TrialRecord(position, index, 0, *ending)
        for position, (_, ended) in enumerate(ran)
        for index, ending in enumerate(ended)
    ]
    with Store(path, create=True) as store:
        store.add_run(run, [case for case, _ in ran])
        with TrialWriter(store, run) as writer:
            for trial in [*reversed(trials), *trials]:
                writer.add(trial)

    with Store(path) as store:
        assert store.runs() == [run]
        assert store.cases(run) == [case for case, _ in ran]
        assert list(trials_of(store, run)) == trials
        for tally, (_, ended) in zip(tallies_of(store, run).whole, ran, strict=True):
            counted = Counter({status: getattr(tally.outcomes, status) for status in STATUSES})
            assert counted == Counter(ending[0] for ending in ended)


# Each takes the rounds of tool calls, as (id, name, arguments, result), and the final answer.


def as_openai_chat(rounds, answer):
    for made in rounds:
        asked = [
            {"id": id, "function": {"name": name, "arguments": json.dumps(args)}}
            for id, name, args, _ in made
        ]
        yield {"role": "assistant", "content": None, "tool_calls": asked}
        yield from (
            {"role": "tool", "tool_call_id": id, "content": result} for id, *_, result in reversed(made)
        )
    yield {"role": "assistant", "content": answer}


def as_openai_responses(rounds, answer):
    for made in rounds:
        for id, name, args, _ in made:
            yield {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
        yield from (
            {"type": "function_call_output", "call_id": id, "output": result} for id, *_, result in made
        )
    yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}


def as_anthropic(rounds, answer):
    for made in rounds:
        uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args, _ in made]
        results = [{"type": "tool_result", "tool_use_id": id, "content": result} for id, *_, result in made]
        yield from ({"role": "assistant", "content": uses}, {"role": "user", "content": results})
    yield {"role": "assistant", "content": [{"type": "text", "text": answer}]}


def as_claude_code(rounds, answer):
    yield from ({"type": message["role"], "message": message} for message in as_anthropic(rounds, answer))
    yield {"type": "result", "subtype": "success", "result": answer}


def as_otlp(rounds, answer):
    steps = [
        {"operation.name": "execute_tool", "tool.name": name, "tool.call.id": id}
        | {"tool.call.arguments": json.dumps(args), "tool.call.result": result}
        for made in rounds
        for id, name, args, result in made
    ]
    said = [{"role": "assistant", "parts": [{"type": "text", "content": answer}]}]
    spans = [
        {
            "spanId": f"{time:016x}",
            "startTimeUnixNano": str(time),
            "endTimeUnixNano": str(time + 1),
            "attributes": [
                {"key": f"gen_ai.{key}", "value": {"stringValue": text}} for key, text in step.items()
            ],
        }
        for time, step in enumerate(
            [*steps, {"operation.name": "chat", "output.messages": json.dumps(said)}], 1
        )
    ]
    yield {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


@pytest.mark.slow
@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("fg"), objects, texts.filter(bool)), min_size=1, max_size=3),
        max_size=3,
    ),
    texts.filter(str.strip),
    st.booleans(),
)
def test_every_format_gives_the_same_calls_and_output(made, answer, ids_repeat):
    rounds = [
        [(f"{'' if ids_repeat else number}-{index}", *call) for index, call in enumerate(calls)]
        for number, calls in enumerate(made)
    ]

    for written in (as_openai_chat, as_openai_responses, as_anthropic, as_claude_code, as_otlp):
        trace = read_document(list(written(rounds, answer)))

        read = [(call.id, call.name, call.args, call.result) for call in trace.tool_calls]
        assert (read, trace.output) == ([call for calls in rounds for call in calls], answer), (
            written.__name__
        )
