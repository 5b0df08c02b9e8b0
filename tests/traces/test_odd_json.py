"""Any part of a good trace may be replaced or dropped: the result is a trace or a refusal, never a crash."""

import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from traces.samples import SAMPLES

from nofluke.core.trace import trace_from_data, trace_to_data
from nofluke.traces.calls import BadTranscript
from nofluke.traces.documents import read_document

USAGE = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 3, "input_tokens_details": {}}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
RESULT = {
    "type": "tool_result",
    "tool_use_id": "c",
    "content": [{"type": "text", "text": "r"}],
    "is_error": True,
}
PARTS = [
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "f", "arguments": {}}]},
    {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "f", "content": "r"}]},
]


def span(id, attributes):
    return {
        "spanId": id,
        "parentSpanId": "a",
        "startTimeUnixNano": "1",
        "endTimeUnixNano": 2,
        "status": {"code": 2},
        "events": [{"name": "exception", "attributes": []}],
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


GEN_AI = {
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.system": "openai",
    "gen_ai.usage.input_tokens": 5,
    "gen_ai.usage.output_tokens": 5,
    "gen_ai.input.messages": PARTS,
    "gen_ai.output.messages": PARTS[:1],
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "x",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "f",
}
TOOL = {"gen_ai.tool.name": "f", "input.value": "{'a': 1}", "output.value": {"type": "tool", "content": "r"}}
SPANS = [span("a", GEN_AI), span("b", OPENINFERENCE), span("c", TOOL)]
GOOD = {
    "messages": [
        {"choices": [{"message": {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}}]},
        {"role": "tool", "tool_call_id": "c", "name": "f", "content": "r"},
        {"role": "assistant", "content": [USE], "usage": USAGE, "model": "gpt-4o"},
        {"role": "user", "content": [RESULT]},
        {"object": "response", "output": [{"type": "function_call", "name": "f", "call_id": "c"}]},
        {"type": "function_call_output", "call_id": "c", "output": "r"},
        {"type": "ai", "data": {"content": ["x"], "tool_calls": [USE], "response_metadata": {"model": "m"}}},
        *PARTS,
    ],
    "claude": [
        {"type": "system", "subtype": "init", "model": "m"},
        {"type": "assistant", "message": {"id": "m", "content": [USE]}},
        {"type": "user", "message": {"content": [RESULT]}, "parent_tool_use_id": "c"},
        {
            "type": "result",
            "subtype": "x",
            "errors": ["e"],
            "usage": USAGE,
            "total_cost_usd": 1,
            "message": {},
        },
    ],
    "otlp": [{"resourceSpans": [{"scopeSpans": [{"scope": {"name": "s"}, "spans": SPANS}]}]}],
    **SAMPLES,
}
ODD = [
    None,
    True,
    -1,
    10**30,
    0.5,
    "",
    "x",
    "a",
    "\ud800",
    "[1]",
    "{'",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"type": []},
]


def places(value):
    for key in (
        value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


def is_read_or_refused(document):
    try:
        trace = read_document(document)
    except BadTranscript as error:
        return bool(str(error))
    named = all(isinstance(call.name, str) for call in trace.tool_calls or [])
    return named and trace_from_data(json.loads(json.dumps(trace_to_data(trace)))) == trace


@pytest.mark.parametrize("name", GOOD)
def test_one_odd_value_anywhere(name):
    document = json.loads(json.dumps(GOOD[name]))
    assert read_document(document).tool_calls
    for parent, key in list(places(document)):
        good = parent[key]
        for parent[key] in ODD:
            assert is_read_or_refused(document), (key, parent[key])
        parent[key] = good


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(list(GOOD)), st.data())
def test_several_values_moved_replaced_or_dropped(name, data):
    document = json.loads(json.dumps(GOOD[name]))
    pieces = [deepcopy(parent[key]) for parent, key in places(document)]
    for _ in range(data.draw(st.integers(1, 5))):
        if spots := list(places(document)):
            parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
            if data.draw(st.booleans()):
                parent[key] = deepcopy(data.draw(st.sampled_from([*ODD, *pieces])))
            else:
                del parent[key]

    assert is_read_or_refused(document)
