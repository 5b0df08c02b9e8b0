"""Simulated services on loopback. A test module gets `serve` with `pytest_plugins = ["servers"]`.

PYTEST_DONT_REWRITE
"""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest

HANG = object()  # As a reply or a piece of one: send nothing more until the test ends.
DROP = object()  # As a reply or a piece of one: close the connection.


@dataclass
class Asked:
    """A request that a server received."""

    path: str
    headers: dict[str, str]
    text: str

    @property
    def body(self):
        return json.loads(self.text)


@dataclass
class Answer:
    """A reply. `body` is sent as JSON, unless it is text or an iterator over pieces of an event stream."""

    status: int = 200
    body: Any = ""
    headers: dict[str, str] = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    """An HTTP server that gives its replies in order, and then repeats the last.

    A reply may be a function, which is called with the request.
    """

    request_queue_size = 256

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.closing = threading.Event()
        self._replies, self._lock = replies, threading.Lock()

    def reply_to(self, asked):
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(asked)
        return reply(asked) if callable(reply) else reply

    def agent(self, model="openai:gpt-4o", **keys):
        """Return the settings of a `model` agent that talks to this server."""
        if model.startswith("openai:"):
            return {"model": model, "base_url": f"{self.url}/v1", **keys}
        key = None if model.startswith("bedrock:") else "simulated-provider-key"  # Bedrock's needs HTTPS.
        return {"model": model, "base_url": self.url, "api_key": key, **keys}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode(errors="replace")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Asked(self.path, headers, text))
        if self._stops_at(reply):
            return
        answer = reply if isinstance(reply, Answer) else Answer(body=reply)
        if isinstance(answer.body, Iterator):
            self._begin(answer, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
            for piece in answer.body:
                if self._stops_at(piece):
                    return
                data = piece if isinstance(piece, bytes) else piece.encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
            return
        is_text = isinstance(answer.body, str)
        data = (answer.body if is_text else json.dumps(answer.body)).encode()
        kind = "text/plain" if is_text else "application/json"
        self._begin(answer, {"content-type": kind, "content-length": str(len(data))})
        self.wfile.write(data)

    def do_CONNECT(self):
        """Answer as a proxy would, but open no tunnel."""
        self._begin(self.server.reply_to(Asked(self.path, {}, "")), {"content-length": "0"})
        self.close_connection = True

    def _stops_at(self, reply):
        if reply is HANG:
            self.server.closing.wait()
        self.close_connection |= reply is HANG or reply is DROP
        return reply is HANG or reply is DROP

    def _begin(self, answer, headers):
        self.send_response(answer.status)
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Return a function that starts a `Server` with the given replies, until the test ends."""
    servers = []

    def start(*replies):
        servers.append(Server(replies))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def closed_url():
    """Return the URL of a port that refuses connections, and that no other process can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def failure(status, message="it went wrong", headers=None, **fields):
    """Return an error in the shape that OpenAI and Anthropic share. By default it asks for no wait."""
    body = {"type": "error", "error": {"message": message, **fields}}
    return Answer(status, body, {"retry-after-ms": "1"} if headers is None else headers)


def stream(*events):
    """Return a reply of server-sent events. A dict is one event's data; anything else is sent as it is."""
    return lambda _: (
        f"data: {json.dumps(event)}\n\n" if isinstance(event, dict) else event for event in events
    )


def completion(text=None, *calls, finish=None, model="gpt-4o", **fields):
    """Return a reply of OpenAI's Chat Completions API. Each call is a tool's name and its arguments."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{name}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
            }
            for index, (name, args) in enumerate(calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    reply = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return reply | {"choices": [choice], "usage": usage} | fields


def response(*items, status="completed", **fields):
    """Return a reply of OpenAI's Responses API. Text is a message, and a name with arguments is a call."""
    output = []
    for index, item in enumerate(items):
        if isinstance(item, str):
            content = [{"type": "output_text", "text": item, "annotations": []}]
            item = {"type": "message", "id": f"msg_{index}", "role": "assistant", "content": content}
            item["status"] = "completed"
        elif isinstance(item, tuple):
            call = {"call_id": f"call_{index}", "name": item[0], "arguments": json.dumps(item[1])}
            item = {"type": "function_call", "id": f"fc_{index}", "status": "completed", **call}
        output.append(item)
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    usage["input_tokens_details"] = {"cached_tokens": 400, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 60}
    reply = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-4o", "status": status}
    reply |= {"error": None, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return reply | {"output": output, "usage": usage} | fields


def claude(*blocks, stop="end_turn", **usage):
    """Return Anthropic's reply, streamed if the request asks for that. Text stands for a text block."""
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5"}
    message |= {"content": content, "stop_reason": stop, "stop_sequence": None}
    message["usage"] = {"input_tokens": 1000, "output_tokens": 100, **usage}
    return lambda asked: _claude_events(message) if asked.body.get("stream") else message


def _claude_events(message):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message=message | {"content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        yield event("content_block_start", index=index, content_block=block | empty)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": message["usage"]["output_tokens"]})
    yield event("message_stop")


def agentbase_step(number, *, text=None, tool=None, args=None, result=None, cost="0.0120", session="s1"):
    """Return the events of one step of an Agentbase agent."""
    events = []
    if tool is not None:
        used = {"tool": tool, "input": "" if args is None else json.dumps(args)}
        events.append({"type": "agent_tool_use", "content": json.dumps(used)})
        events.append(
            {"type": "agent_tool_response", "content": json.dumps({"tool": tool, "response": result})}
        )
    if text is not None:
        events.append({"type": "agent_response", "content": text})
    events += [
        {"type": "agent_cost", "cost": cost, "balance": 9.5},
        {"type": "agent_step", "stepNumber": number},
    ]
    return [event | {"session": session} for event in events]


AGENTBASE_DONE = {"type": "agent_completed"}
ORDER_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
LOOKUP = {
    "name": "lookup",
    "description": "Find an order.",
    "parameters": ORDER_ID,
    "returns": {"state": "sent"},
}
