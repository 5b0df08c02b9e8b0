"""A simulated model on loopback that speaks OpenAI's Chat Completions and Responses, and Gemini's protocol.

It looks up each order that the question names, all at once, and then answers. To any other question it
says that it does not know.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THOUGHT = "Perhaps it went to Lyon."
TOKENS_IN, TOKENS_OUT = 100, 10


def decide(request: str) -> tuple[str, list[tuple[str, dict]]]:
    """Return the text and the tool calls of the reply to a request."""
    orders = dict.fromkeys(re.findall(r"#([A-Z]\d)", request))
    if orders and "left the depot" not in request and "unknown order" not in request:
        text, calls = "", [("lookup_order", {"order": order}) for order in orders]
    else:
        text, calls = "It is on its way." if orders else "I do not know.", []
    if "Handoff to the clerk" in request:  # The description of the OpenAI Agents SDK's tool for that.
        return "", [("transfer_to_clerk", {})]
    if "<code>" in request:  # The prompt of smolagents' CodeAgent.
        lines = [f"print({name}(order={args['order']!r}))" for name, args in calls]
        return f"Thought: {THOUGHT}\n<code>\n{chr(10).join(lines) or f'final_answer({text!r})'}\n</code>", []
    if '"name": "final_answer"' in request and not calls:
        return "", [("final_answer", {"answer": text})]
    return text, calls


def chat(text, calls):
    listed = [
        {
            "id": f"call_{name}_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for n, (name, args) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text or None, **({"tool_calls": listed} if calls else {})}
    return {
        "id": "chat",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o",
        "choices": [{"index": 0, "finish_reason": "tool_calls" if calls else "stop", "message": message}],
        "usage": {
            "prompt_tokens": TOKENS_IN,
            "completion_tokens": TOKENS_OUT,
            "total_tokens": TOKENS_IN + TOKENS_OUT,
        },
    }


def response(text, calls):
    output = [{"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": THOUGHT}]}]
    for n, (name, args) in enumerate(calls):
        ids = {"id": f"fc_{n}", "call_id": f"call_{name}_{n}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(args)})
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append(
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        )
    return {
        "id": "response",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o",
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": TOKENS_IN,
            "output_tokens": TOKENS_OUT,
            "total_tokens": TOKENS_IN + TOKENS_OUT,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 4},
        },
    }


def generated(text, calls):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in calls] or [{"text": text}]
    content = {"role": "model", "parts": [{"text": THOUGHT, "thought": True}, *parts]}
    return {
        "modelVersion": "gemini-2.5-flash",
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": TOKENS_IN,
            "candidatesTokenCount": TOKENS_OUT - 4,
            "thoughtsTokenCount": 4,
            "totalTokenCount": TOKENS_IN + TOKENS_OUT,
        },
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.dumps(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        write = (
            generated if "generateContent" in self.path else response if "responses" in self.path else chat
        )
        body = json.dumps(write(*decide(request))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def model_server() -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)
