import gzip
import json

import pytest
from support import DATA, needs_data

SUITE = "agent: {recorded: runs/r.jsonl}\nchecks: [{min_length: 0}]\n"


def row_of(project, content, name="t.json", suite=SUITE, **fields):
    project.write(f"runs/{name}", content if isinstance(content, bytes) else json.dumps(content).encode())
    project.write_rows("runs/r.jsonl", [{"case": "a", "trace": name, **fields}])
    return project.run(suite).rows[0]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


HELM = (
    ["helm_list_releases"],
    "There are two Helm releases currently deployed:\n\n1. Release ",
    2,
    (4648, 129),
)
PUBLIC = {
    "otlp/gen-ai-agent.json": HELM,
    "otlp/gen-ai-tempo-export.json": HELM,
    "otlp/openinference-rag.json": ([], "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1", 1, (629, 19)),
    "otlp/openinference-agent.json": (
        ["tavily_search", "tavily_extract"],
        "In 2024, several key trends have emerged",
        3,
        (None, None),
    ),
    "claude-code/subagent-bash.jsonl": (
        ["Agent", "Bash"],
        "There are **21** `.rs`",
        2,
        (4 + 7281 + 40618, 576),
    ),
    "claude-code/two-tools.jsonl": (
        ["ToolSearch", "Agent"],
        "The answer is **42**.",
        3,
        (9 + 8288 + 65110, 619),
    ),
    "messages/anthropic-messages.json": (
        ["retrieve_entity_info"] * 4,
        "Based on the retrieved",
        2,
        (None, None),
    ),
    "messages/openai-responses.json": (["get_location"] * 2, 'It seems "Londos" might', 2, (None, None)),
}


@needs_data
@pytest.mark.parametrize("name", PUBLIC)
def test_real_traces_give_their_tools_output_steps_and_tokens(project, name):
    tools, output, steps, tokens = PUBLIC[name]

    trace = row_of(project, (DATA / "formats" / name).read_bytes())["trace"]

    assert [call["name"] for call in trace["tool_calls"]] == tools
    assert all(isinstance(call["args"], dict) and call["result"] for call in trace["tool_calls"])
    assert trace["output"].startswith(output)
    assert (trace["steps"], (trace.get("input_tokens"), trace.get("output_tokens"))) == (steps, tokens)
    assert ("cost" in trace) == (tokens[0] is not None)


# Claude Code


def said(*blocks, id="m1", **more):
    return {"type": "assistant", "message": {"id": id, "model": "claude-x", "content": list(blocks)}, **more}


def text(words):
    return {"type": "text", "text": words}


def use(name):
    return {"type": "tool_use", "id": name, "name": name, "input": {}}


INIT = {"type": "system", "subtype": "init", "session_id": "s"}
USAGE = {
    "input_tokens": 1,
    "cache_read_input_tokens": 20,
    "cache_creation_input_tokens": 300,
    "output_tokens": 5,
}
RESULT = {"type": "result", "subtype": "success", "result": "", "total_cost_usd": 0.5, "usage": USAGE}


def test_a_claude_stream_keeps_a_subagents_calls_but_not_its_words(project):
    answer = {"type": "tool_result", "tool_use_id": "Bash", "content": "denied", "is_error": True}
    stream = lines(
        INIT,
        said(text("On it.")),
        said(use("Agent")),
        {"type": "something_new"},
        said(text("Done."), id="m2"),
        said(text("aside"), use("Bash"), id="m3", parent_tool_use_id="Agent"),
        {"type": "user", "message": {"content": [answer]}, "parent_tool_use_id": "Agent"},
        RESULT,
    )

    trace = row_of(project, stream)["trace"]

    assert [(call["name"], call.get("error")) for call in trace["tool_calls"]] == [
        ("Agent", None),
        ("Bash", "denied"),
    ]
    assert (trace["output"], trace["steps"], trace["cost"], trace["model"]) == ("Done.", 2, 0.5, "claude-x")
    assert (trace["input_tokens"], trace["cache_read_tokens"], trace["cache_write_tokens"]) == (321, 20, 300)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ([], "ended before its `result` line"),
        ([RESULT, said(text("more"), id="m2")], "ended before its `result` line"),
        ([RESULT | {"is_error": True, "result": "API Error: 500"}], "API Error: 500"),
        ([RESULT | {"subtype": "error_max_turns"}], "error_max_turns"),
    ],
)
def test_a_claude_stream_that_did_not_end_well_is_an_error(project, ending, reason):
    row = row_of(project, lines(INIT, said(text("Done.")), *ending))

    assert row["status"] == "error"
    assert reason in row["reason"]


def test_claudes_result_alone_does_not_tell_the_calls(project):
    trace = row_of(project, RESULT | {"result": "Done.", "num_turns": 4})["trace"]

    assert (trace["output"], trace["steps"], "tool_calls" in trace) == ("Done.", 4, False)


# OTLP


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [typed(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(fields):
    return [{"key": key, "value": typed(value)} for key, value in fields.items()]


def span(id, start, end, attributes, parent="", **more):
    times = {"startTimeUnixNano": str(start * 10**9), "endTimeUnixNano": str(end * 10**9)}
    return {
        "traceId": "t",
        "spanId": id,
        "parentSpanId": parent,
        **times,
        "attributes": pairs(attributes),
        **more,
    }


def export(*spans, scope="framework"):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}]}]}


def chat(*parts):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-2024-08-06",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        **({"gen_ai.output.messages": [{"role": "assistant", "parts": list(parts)}]} if parts else {}),
    }


def asks(id, **args):
    return {"type": "tool_call", "id": id, "name": "find", "arguments": args}


def ran(id, **more):
    fields = {"name": "find", "call.id": id} | {f"call.{key}": value for key, value in more.items()}
    return {"gen_ai.operation.name": "execute_tool"} | {f"gen_ai.tool.{key}": v for key, v in fields.items()}


DONE = {"type": "text", "content": "Done."}
FAILED = {"code": 2, "message": "it broke"}


def test_a_call_in_a_reply_a_span_and_a_prompt_counts_once(project):
    results = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "first"}]}]
    spans = export(
        span("4", 5, 6, chat(DONE) | {"gen_ai.input.messages": json.dumps(results)}),
        span("1", 1, 2, chat(asks("a", q=1), asks("b", q=2))),
        span("2", 3, 4, ran("b", arguments='{"q": 2}'), status=FAILED),
        span("3", 4, 5, ran("a")),
    )

    trace = row_of(project, lines(spans, spans))["trace"]

    assert [(call["args"], call.get("result"), call.get("error")) for call in trace["tool_calls"]] == [
        ({"q": 1}, "first", None),
        ({"q": 2}, None, "it broke"),
    ]
    assert (trace["output"], trace["steps"], trace["input_tokens"], trace["seconds"]) == ("Done.", 2, 200, 5)
    assert trace["cost"] == pytest.approx(0.0007)


@pytest.mark.parametrize(
    ("exports", "steps"),
    [
        ([export(span("1", 1, 9, chat(DONE)), span("2", 2, 8, chat(), parent="1"))], 1),
        ([export(span("1", 1, 9, chat(DONE))), export(span("2", 2, 8, chat(DONE)), scope="client")], 1),
        ([export(span("1", 1, 9, chat(DONE)), span("2", 2, 8, chat(DONE)))], 2),
        (
            [
                export(
                    span("1", 1, 9, chat(DONE)), span("2", 2, 8, ran("a"), "1"), span("3", 3, 4, chat(), "2")
                )
            ],
            2,
        ),
        (
            [
                export(
                    span("1", 1, 2, {"gen_ai.operation.name": "chat"}, status=FAILED),
                    span("2", 3, 4, chat(DONE)),
                )
            ],
            1,
        ),
    ],
    ids=["nested", "two libraries", "in parallel", "inside a tool", "after a retry"],
)
def test_each_model_call_counts_once(project, exports, steps):
    trace = row_of(project, exports)["trace"]

    assert (trace["output"], trace["steps"], trace["input_tokens"]) == ("Done.", steps, steps * 100)


def test_flattened_lists_are_in_the_order_of_their_numbers(project):
    prefix = "llm.output_messages.0.message.tool_calls"
    calls = dict(sorted((f"{prefix}.{n}.tool_call.function.name", f"tool{n}") for n in range(12)))
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "ok", **calls}

    trace = row_of(project, export(span("1", 1, 2, attributes)))["trace"]

    assert [call["name"] for call in trace["tool_calls"]] == [f"tool{n}" for n in range(12)]


@pytest.mark.parametrize(
    ("attributes", "check", "status"),
    [
        (chat(DONE), "not_called: find", "passed"),
        (chat(), "not_called: find", "ungraded"),
        (chat() | {"gen_ai.output.messages": '[{"role": "assistant", "par'}, "not_called: find", "ungraded"),
        (ran("a"), "called: find", "passed"),
    ],
)
def test_what_the_spans_do_not_record_is_unknown(project, attributes, check, status):
    suite = SUITE.replace("min_length: 0", check)

    assert row_of(project, export(span("1", 1, 2, attributes)), suite=suite, output="x")["status"] == status


def test_arguments_that_were_not_recorded_pass_no_check(project):
    suite = SUITE.replace("min_length: 0", "not_called: {tool: find, args: {q: 1}}")

    assert row_of(project, export(span("1", 1, 2, ran("a"))), suite=suite, output="x")["status"] != "passed"


def test_an_agent_span_that_failed_is_an_error(project):
    agent = span("0", 1, 9, {"gen_ai.operation.name": "invoke_agent"}, status=FAILED)

    row = row_of(project, export(agent, span("1", 2, 3, chat(DONE), "0")))

    assert (row["status"], row["reason"]) == ("error", "it broke")


# Files

MESSAGES = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", lines(*MESSAGES)),
        ("t.jsonl", json.dumps(MESSAGES, indent=1).encode()),
        ("t.log", b"\xef\xbb\xbf\r\n" + lines(*MESSAGES).replace(b"\n", b"\r\n")),
        ("t.json.gz", gzip.compress(lines({"model": "m", "messages": MESSAGES}), mtime=0)),
    ],
    ids=range(4),
)
def test_the_content_tells_the_format_whatever_the_name(project, name, content):
    assert row_of(project, content, name)["output"] == "hello"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"data": [{"spans": []}]}, "is in no known format: OTLP JSON"),
        ([], "is in no known format"),
        (b"", "the file is empty"),
        (lines(INIT) + b'{"type": "assi', "runs/t.json:2: this is not valid JSON"),
        (
            export(span("1", 1, 2, {"http.method": "GET"})),
            "no span has the gen_ai or OpenInference attributes",
        ),
        (export(span("1", 1, 2, chat())), "does not record the agent's output"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_refused_by_name(project, content, said):
    with pytest.raises(Exception, match=r"runs/t\.json") as refused:
        row_of(project, content)

    assert said in str(refused.value)
    assert "fix: " in str(refused.value)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"trace": "gone.json"}, "there is no file runs/gone.json"),
        ({"trace": [{"tool": "find"}]}, "`trace` should name a file"),
        ({"trace": "t.json", "messages": MESSAGES}, "this row has both"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(project, row, said):
    project.write_rows("runs/r.jsonl", [{"case": "a", **row}])

    assert f"runs/r.jsonl:1: {said}" in project.refusal(SUITE)


@pytest.mark.slow
def test_an_export_does_not_overwrite_a_trace_file(project):
    row_of(project, MESSAGES)

    finished = project.cli("run", "suite.yaml", "--out", "runs/t.json")

    assert (finished.code, json.loads((project.folder / "runs/t.json").read_text())) == (2, MESSAGES)
