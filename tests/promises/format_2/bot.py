"""Agents for the stored runs: one that calls a simulated model, and one that needs none."""

import json
import os
from urllib.request import Request, urlopen

import nofluke


def ask(text):
    body = json.dumps({"model": "simulated", "messages": [{"role": "user", "content": text}]}).encode()
    address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urlopen(Request(address, body, {"content-type": "application/json"})) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


async def echo(text, slips=0):
    return "wrong" if nofluke.current().index % 10 < slips else "right"
