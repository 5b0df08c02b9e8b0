"""A simulated model server. No model is involved: rules play both the agent and the proposer."""

import json
import random
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

QUEUES = {"billing": ("charge", "invoice", "refund"), "delivery": ("parcel", "courier", "tracking")}
IDEAS = ["Be polite and thorough.", "Reply with the queue's name alone, in lower case.", "Think carefully."]


def sort_ticket(system: str, ticket: str) -> str:
    queue = next((name for name, words in QUEUES.items() if any(word in ticket for word in words)), "account")
    terse = random.random() < (0.95 if "alone" in system else 0.4)
    return queue if terse else f"This one belongs in the {queue} queue."


def propose(brief: dict[str, Any]) -> str:
    tried = "".join([brief["current_prompt"], *(other["prompt"] for other in brief["did_no_better"])])
    idea = next((idea for idea in IDEAS if idea not in tried), "")
    return f"<prompt>{brief['current_prompt'].strip()}\n{idea}</prompt>"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        system, user = (message["content"] for message in request["messages"])
        text = propose(json.loads(user)) if "<prompt>" in system else sort_ticket(system, user)
        reply = {
            "model": request["model"],
            "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": len(system + user) // 4, "completion_tokens": len(text) // 4},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
