"""The work that every contender is given, from its arguments: AGENT CASES TRIALS CONCURRENCY URL."""

import json
import statistics
import sys

ANSWER = "the answer is 42"
MODEL = "gpt-4o"


async def answer_async(question):
    return ANSWER


def answer_sync(question):
    return ANSWER


def given():
    agent, cases, trials, concurrency, url = sys.argv[1:]
    return agent, [f"question {n}" for n in range(int(cases))], int(trials), int(concurrency), url


async def ask(session, url, question):
    body = {"model": MODEL, "messages": [{"role": "user", "content": question}]}
    async with session.post(f"{url}/chat/completions", json=body) as response:
        return (await response.json())["choices"][0]["message"]["content"]


def report(passed, seconds):
    """Print the result with the keys of `nofluke run --json`."""
    print(json.dumps({"trials": {"passed": passed}, "seconds": {"median": statistics.median(seconds)}}))
