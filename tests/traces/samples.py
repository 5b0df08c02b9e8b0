"""One conversation in several formats: two calls of `find`, of which the second fails, and an answer.

Each of the two model calls takes 100 tokens and gives 10. "Lost?" is the model's reasoning.
"""

import json

ASKED, SAID, ARGS, BAD = "Where is order 7?", "It has shipped.", {"order": "7"}, {"order": "0"}


def span(id, start, end, attributes, parent=None):
    times = {"startTimeUnixNano": str(start + 1), "endTimeUnixNano": str(end + 1)}
    return {
        "traceId": "t",
        "spanId": id,
        "parentSpanId": parent,
        "name": id,
        **times,
        "attributes": attributes,
    }


def export(*spans, scope="framework"):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}]}]}


def model(text):
    return {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": text}


THOUGHT = {"text": "Lost?", "thought": True}
GEMINI_USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
ASKS = {
    "role": "model",
    "parts": [THOUGHT, *({"functionCall": {"name": "find", "args": a}} for a in (ARGS, BAD))],
}
RESULTS = [{"result": "sent"}, {"error": "no such order"}]
TOLD = {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": one}} for one in RESULTS]}
SAYS = {"role": "model", "parts": [THOUGHT, {"text": "It has "}, {"text": "shipped."}]}
GEMINI = [
    {"role": "user", "parts": [{"text": ASKED}]},
    {"candidates": [{"content": ASKS, "finishReason": "STOP"}], "usageMetadata": GEMINI_USAGE},
    TOLD,
    {"candidates": [{"content": SAYS, "finishReason": "STOP"}], "usageMetadata": GEMINI_USAGE},
]
EVENT = {"author": "clerk", "invocationId": "i"}
ADK_EVENTS = {
    "events": [
        EVENT | {"content": ASKS, "usageMetadata": GEMINI_USAGE},
        EVENT | {"content": TOLD},
        EVENT | {"actions": {"stateDelta": {"seen": 1}}},
        EVENT | {"content": {"role": "model", "parts": [{"text": "It has "}]}, "partial": True},
        EVENT | {"content": SAYS, "usageMetadata": GEMINI_USAGE},
    ]
}
TOKENS = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}


def adk_tool(name, args, result):
    own = {
        "gcp.vertex.agent.tool_call_args": json.dumps(args),
        "gcp.vertex.agent.tool_response": json.dumps(result),
    }
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **own}


ADK_SPANS = export(
    span("m1", 1, 2, TOKENS | {"gcp.vertex.agent.llm_response": json.dumps({"content": ASKS})}),
    span("t2", 3, 5, adk_tool("find", BAD, RESULTS[1])),
    span("t1", 4, 5, adk_tool("find", ARGS, RESULTS[0])),
    span("t3", 6, 7, adk_tool("(merged tools)", "N/A", TOLD)),
    span("m2", 8, 9, TOKENS | {"gcp.vertex.agent.llm_response": json.dumps({"content": SAYS})}),
)


def converse(*blocks):
    content = [{"reasoningContent": {"reasoningText": {"text": "Lost?"}}}, *blocks]
    usage = {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 10}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "end_turn",
        "usage": usage,
    }


BEDROCK = [
    {"role": "user", "content": [{"text": ASKED}, {"cachePoint": {"type": "default"}}]},
    converse(*({"toolUse": {"toolUseId": a["order"], "name": "find", "input": a}} for a in (ARGS, BAD))),
    {
        "role": "user",
        "content": [
            {"toolResult": {"toolUseId": "0", "content": [{"text": "no such order"}], "status": "error"}},
            {"toolResult": {"toolUseId": "7", "content": [{"json": {"state": "sent"}}]}},
        ],
    },
    converse({"text": SAID}),
]


def item(stage, id, type, **fields):
    return {"type": f"item.{stage}", "item": {"id": id, "type": type, **fields}}


FIND = {"server": "shop", "tool": "find"}
SENT = {"content": [{"type": "text", "text": "sent"}], "structured_content": None}
CODEX = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "turn.started"},
    {"type": "error", "message": "Reconnecting... 1/5 (stream disconnected)"},
    item("completed", "r", "reasoning", text="Lost?"),
    item("started", "a", "mcp_tool_call", **FIND, arguments=ARGS, status="in_progress"),
    item("completed", "b", "mcp_tool_call", **FIND, arguments=BAD, error={"message": "no"}, status="failed"),
    item("completed", "a", "mcp_tool_call", **FIND, arguments=ARGS, result=SENT, status="completed"),
    item("completed", "m", "agent_message", text=SAID),
    {
        "type": "turn.completed",
        "usage": {"input_tokens": 200, "cached_input_tokens": 80, "output_tokens": 20},
    },
]
METRICS = {"prompt_tokens": 100, "cached_tokens": 40, "completion_tokens": 10}
ATIF = {
    "schema_version": "ATIF-v1.8",
    "agent": {"name": "clerk", "version": "1", "model_name": "gpt-4o"},
    "steps": [
        {"step_id": 1, "source": "user", "message": ASKED},
        {
            "step_id": 2,
            "source": "agent",
            "message": "",
            "reasoning_content": "Lost?",
            "tool_calls": [
                {"tool_call_id": a["order"], "function_name": "find", "arguments": a} for a in (ARGS, BAD)
            ],
            "observation": {
                "results": [
                    {"source_call_id": "0", "content": "Error: no such order"},
                    {"source_call_id": "7", "content": "sent"},
                ]
            },
            "metrics": METRICS,
        },
        {"step_id": 3, "source": "agent", "message": [{"type": "text", "text": SAID}], "metrics": METRICS},
    ],
}


def observation(second, type, name, given, made, **more):
    times = {"startTime": f"2026-03-01T10:00:0{second}.000Z", "endTime": f"2026-03-01T10:00:0{second}.500Z"}
    said = {"input": json.dumps(given), "output": json.dumps(made)}
    return {"id": f"o{second}", "traceId": "t", "type": type, "name": name, **times, **said, **more}


GENERATED = {
    "model": "gpt-4o",
    "usageDetails": {"input": 60, "input_cached_tokens": 40, "output": 10, "total": 110},
}
CHAT_CALLS = [
    {"id": a["order"], "function": {"name": "find", "arguments": json.dumps(a)}} for a in (ARGS, BAD)
]
PROMPT = [{"role": "user", "content": ASKED}]
LANGFUSE = {
    "trace": {"id": "t", "input": json.dumps(ASKED), "output": json.dumps(SAID)},
    "observations": [
        observation(4, "GENERATION", "chat", PROMPT, {"role": "assistant", "content": SAID}, **GENERATED),
        observation(3, "TOOL", "find", BAD, None, level="ERROR", statusMessage="no such order"),
        observation(2, "TOOL", "find", {"args": [], "kwargs": ARGS}, "sent"),
        observation(
            1, "GENERATION", "chat", PROMPT, {"role": "assistant", "tool_calls": CHAT_CALLS}, **GENERATED
        ),
    ],
}
AI_CALLS = [{"toolCallId": a["order"], "toolName": "find", "input": json.dumps(a)} for a in (ARGS, BAD)]
AI_STEP = {
    "ai.operationId": "ai.streamText.doStream",
    "ai.usage.inputTokens": 100,
    "ai.usage.outputTokens": 10,
}


def ai_tool(args, **more):
    own = {"ai.toolCall.name": "find", "ai.toolCall.id": args["order"], "ai.toolCall.args": json.dumps(args)}
    return {"ai.operationId": "ai.toolCall", **own, **more}


VERCEL = export(
    span(
        "run",
        0,
        9,
        {"ai.operationId": "ai.streamText", "ai.response.text": SAID, "ai.usage.inputTokens": 200},
    ),
    span("m1", 1, 5, AI_STEP | {"ai.response.toolCalls": json.dumps(AI_CALLS)}, "run"),
    span("t1", 2, 3, ai_tool(ARGS, **{"ai.toolCall.result": '"sent"'}), "m1"),
    span("t2", 2, 4, ai_tool(BAD), "m1") | {"status": {"code": 2, "message": "no such order"}},
    span("m2", 6, 8, AI_STEP | {"ai.response.text": SAID, "ai.response.reasoning": "Lost?"}, "run"),
)
SAMPLES = {
    "gemini": GEMINI,
    "adk events": ADK_EVENTS,
    "adk spans": ADK_SPANS,
    "bedrock": BEDROCK,
    "codex": CODEX,
    "atif": ATIF,
    "langfuse": LANGFUSE,
    "langfuse api": LANGFUSE["trace"] | {"observations": LANGFUSE["observations"]},
    "langfuse observations": {"data": LANGFUSE["observations"]},
    "vercel": VERCEL,
}
