"""An agent that sends the requests listed on stdin, and prints the replies.

A request has a `path` under the base URL in its `variable`. It may have a `body`, `headers`, a `gzip` flag,
a `timeout`, a file to `touch` after the reply's first line, and a text to read `until`. In place of a
request, `exit` ends the agent with that code, and `sleep` pauses it.
"""

import gzip
import json
import os
import sys
import time
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit


def send(request):
    base = urlsplit(os.environ[request.get("variable", "OPENAI_BASE_URL")])
    body, headers = json.dumps(request["body"]).encode(), request.get("headers", {})
    if request.get("gzip"):
        body, headers = gzip.compress(body), headers | {"Content-Encoding": "gzip"}
    connection = HTTPConnection(base.netloc, timeout=request.get("timeout"))
    try:
        path = request.get("whole_path") or base.path + request["path"]
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        got = {name.lower(): value for name, value in reply.headers.items()}
        return {"status": reply.status, "headers": got, "body": read(reply, request)}
    except (HTTPException, OSError) as error:
        return {"broken": type(error).__name__}
    finally:
        connection.close()


def read(reply, request):
    body = b""
    if "touch" in request:
        body = reply.readline()
        Path(request["touch"]).touch()
    if "until" not in request:
        return (body + reply.read()).decode("latin-1")
    while request["until"].encode() not in body:
        body += reply.readline()
    return body.decode("latin-1")


replies = []
for request in json.load(sys.stdin):
    if "exit" in request:
        sys.exit(request["exit"])
    elif "sleep" in request:
        time.sleep(request["sleep"])
    else:
        replies.append(send(request))
print(json.dumps(replies))
