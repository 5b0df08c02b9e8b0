"""A simulated judge that parses the real prompt, and answers by a rule that the test supplies."""

import json
import re

from servers import completion


def blocks(prompt):
    """Return the blocks of data that are fenced in the prompt, by name."""
    return {
        name: text for _, name, text in re.findall(r'<(data-\w+) name="(.+?)">\n(.*?)\n</\1>', prompt, re.S)
    }


def items(prompt):
    """Return the numbered checklist items or criteria in the prompt."""
    return re.findall(r"^\d+\. (.*)", re.split(r"</data-\w+>", prompt)[-1], re.M)


def reply(prompt, rule):
    """Return the judge's JSON reply to a prompt.

    `rule(output, item)` returns a boolean or a score. For a pair, `rule(a, b)` returns "A", "B" or "tie".
    """
    data = blocks(prompt)
    if "output A" in data:
        return json.dumps({"reason": "as I see it", "winner": rule(data["output A"], data["output B"])})
    if "reference" in data and not items(prompt):
        return json.dumps({"reason": "as I see it", "pass": rule(data["output"], data["reference"])})
    key = "score" if '"score"' in prompt.rpartition("Reply in this form")[2] else "pass"
    ratings = [
        {"item": number, "reason": f"on {item}", key: rule(data["output"], item)}
        for number, item in enumerate(items(prompt), 1)
    ]
    return json.dumps({"items": ratings})


def judge(rule):
    """Return a function to use as a suite's `judge`. It records its prompts in `.prompts`."""

    async def simulated_judge(prompt):
        simulated_judge.prompts.append(prompt)
        return reply(prompt, rule)

    simulated_judge.prompts = []
    return simulated_judge


def served(rule, model="gpt-4o"):
    """Return a reply function for `serve`, so that the judge is reached over HTTP."""
    return lambda asked: completion(reply(asked.body["messages"][-1]["content"], rule), model=model)
