"""An agent on the openai SDK and a real, very small model, recorded and then replayed."""

import pytest
from support import LIVE_MODEL

from nofluke import Case, Suite

pytestmark = pytest.mark.live

BOT = f"""
from openai import OpenAI

client = OpenAI(api_key="none")

def answer(asked):
    messages = [{{"role": "user", "content": asked["question"]}}]
    request = {{"model": {LIVE_MODEL!r}, "messages": messages, "max_tokens": 16, "temperature": 1}}
    if not asked["stream"]:
        return client.chat.completions.create(**request).choices[0].message.content
    chunks = client.chat.completions.create(**request, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
"""


def test_a_replay_gives_the_recorded_answers_and_tokens_with_no_live_call(project, base_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    project.write("bot.py", BOT)
    agent = {"python": "bot.py:answer", "capture": True, "price": {"input": 1, "output": 2}}
    cases = [
        Case(input={"question": "Name an animal.", "stream": stream}, checks=[{"min_length": 1}])
        for stream in (False, True)
    ]
    suite = Suite(agent=agent, trials=2, concurrency=1, timeout=300, cases=cases)

    recorded = project.run(suite)
    replayed = project.run(suite, replay=recorded.id)

    for row in recorded.rows:
        assert (row["status"], row["tool_calls"], row["trace"]["steps"]) == ("passed", [], 1), row["reason"]
        assert row["tokens"] > 0 and row["cost"] > 0
    before, after = ([(row["output"], row["tokens"]) for row in run.rows] for run in (recorded, replayed))
    assert after == before
    totals = replayed.to_dict()["replay"]
    assert (totals["replayed"], totals["live"]) == (4, 0)
