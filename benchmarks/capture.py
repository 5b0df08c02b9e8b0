"""The CPU time that `capture: true` adds to a model call, in nofluke's own process.

The agent and a simulated provider run in other processes. Each trial is a conversation of 20 calls that
grows from 6 kB to about 30 kB. The figure is the difference from the same run without `capture`, so it
includes forwarding, reading, pricing, recording and storing. Events that come apart have to be passed on
one by one.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import environ
from pathlib import Path
from urllib.parse import urlsplit

CALLS, TRIALS, REPEATS = 20, 4, 3
REPLIES = {  # The number of events, and the seconds between two.
    "not streamed": (0, 0),
    "100 events at once": (100, 0),
    "20 events, 2 ms apart": (20, 0.002),
    "100 events, 2 ms apart": (100, 0.002),
}
TARGET_MS = 5.0
USAGE = {"prompt_tokens": 4000, "completion_tokens": 100}


def tool_call(step: int) -> dict:
    function = {"name": "lookup", "arguments": json.dumps({"order": step})}
    return {"id": f"call_{step}", "index": 0, "type": "function", "function": function}


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"role": "assistant", "tool_calls": [tool_call(len(request["messages"]))]}
        self.send_response(200)
        if request["stream"]:
            return self.stream(message, *request["metadata"])
        choice = {"message": message | {"content": "word " * 100}, "finish_reason": "tool_calls"}
        body = json.dumps({"model": "gpt-4o", "choices": [choice], "usage": USAGE}).encode()
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        return None

    def stream(self, message: dict, events: int, pause: float) -> None:
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        chunks = [{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * (events - 2)
        chunks.append({"choices": [{"index": 0, "delta": message, "finish_reason": "tool_calls"}]})
        chunks.append({"choices": [], "usage": USAGE})
        head = {"id": "chatcmpl-0123456789", "object": "chat.completion.chunk", "model": "gpt-4o"}
        pieces = [f"data: {json.dumps(head | chunk)}\n\n".encode() for chunk in chunks]
        for data in pieces if pause else [b"".join(pieces)]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            time.sleep(pause)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass


def provider() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    print(server.server_port, flush=True)
    server.serve_forever()


def agent() -> None:
    reply, base = json.loads(input()), urlsplit(environ["OPENAI_BASE_URL"])
    connection = HTTPConnection(base.netloc)
    messages = [{"role": "system", "content": "Follow the policy. " * 320}]
    for _ in range(CALLS):
        request = {"model": "gpt-4o", "messages": messages, "stream": reply[0] > 0, "metadata": reply}
        connection.request("POST", f"{base.path}/chat/completions", json.dumps(request).encode())
        connection.getresponse().read()
        call = tool_call(len(messages))
        result = json.dumps({f"field {number}": "some value" for number in range(35)})
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def cpu_seconds(port: int, reply: tuple, *, capture: bool) -> float:
    import nofluke

    settings = {"command": [sys.executable, __file__, "agent"], "capture": capture}
    settings["env"] = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "no_proxy": "127.0.0.1"}
    case = nofluke.Case(
        input=json.dumps(reply), checks=[{"called": "lookup"} if capture else {"max_length": 0}]
    )
    suite = nofluke.Suite(agent=settings, trials=TRIALS, concurrency=1, cases=[case])
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        run = nofluke.run(suite, store=Path(folder) / "runs.db")
        spent = time.process_time() - started
        assert run.pass_rate == 1 and (run.cost or not capture), run
    return spent


def added_ms(port: int, reply: tuple) -> float:
    added = cpu_seconds(port, reply, capture=True) - cpu_seconds(port, reply, capture=False)
    return added / (CALLS * TRIALS) * 1000


def main() -> None:
    from measuring import load, report_targets

    server = subprocess.Popen([sys.executable, __file__, "provider"], stdout=subprocess.PIPE)
    try:
        port = int(server.stdout.readline())
        added_ms(port, (0, 0))  # For the imports.
        figures = {}
        for name, reply in REPLIES.items():
            figures[name] = statistics.median(added_ms(port, reply) for _ in range(REPEATS))
            print(f"{name:24}{figures[name]:6.1f} ms of CPU for each call")
    finally:
        server.kill()
    print(load())
    report_targets({f"{name}: under {TARGET_MS:g} ms": ms < TARGET_MS for name, ms in figures.items()})


if __name__ == "__main__":
    {"agent": agent, "provider": provider, "main": main}[sys.argv[-1] if sys.argv[1:] else "main"]()
