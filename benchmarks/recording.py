"""What recording for replay costs: CPU time and stored bytes, on tau-bench's 200 conversations.

Usage: python benchmarks/recording.py PATH/TO/airline-gpt-4o.jsonl.gz
"""

import gzip
import json
import sys
from time import process_time

from nofluke.core.call_log import CallLog, RawReply
from nofluke.store.call_logs import packed


def log_of(messages: list[dict[str, object]]) -> CallLog:
    log = CallLog()
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            call = log.add(
                "https://api.openai.com/v1", {"model": "gpt-4o", "messages": messages[:position]}, 0
            )
            call.reply = RawReply(json.dumps({"choices": [{"message": message}]}), "application/json")
    return log


def main(path: str) -> None:
    with gzip.open(path) as file:
        conversations = [json.loads(line)["messages"] for line in file]
    started = process_time()
    logs = [log_of(messages) for messages in conversations]
    stored = sum(len(packed(log)) for log in logs)
    seconds = process_time() - started
    calls = sum(len(log.calls) for log in logs)
    sent = sum(len(json.dumps(log.request_of(call))) for log in logs for call in log.calls)
    print(
        f"{calls:,} calls: {1000 * seconds / calls:.2f} ms of CPU and {stored / calls:.0f} stored bytes each"
    )
    print(f"{stored / 1e6:.1f} MB stored for {sent / 1e6:.1f} MB of requests")


if __name__ == "__main__":
    main(sys.argv[1])
