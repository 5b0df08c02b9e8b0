"""A real, very small model as the user. Whatever it says, each trial's status must say how it ended."""

import pytest
from support import LIVE_MODEL

from nofluke import Case, Suite

pytestmark = pytest.mark.live

GOAL = "You want to cancel your order. Its number is 1001. If you are asked to confirm, say yes."
REPLIES = ["What is the order number?", "Shall I cancel it?", "It is cancelled. Goodbye!"]


def test_each_conversation_is_ended_by_the_model_or_by_max_turns_or_is_ungraded(project, base_url):
    heard = []

    def clerk(messages):
        heard.extend(message["content"] for message in messages)
        return REPLIES[len(messages) // 2]

    user = {"model": f"openai:{LIVE_MODEL}", "base_url": base_url, "settings": {"max_tokens": 40}}
    user |= {"goal": GOAL, "max_turns": len(REPLIES)}
    openings = ["I want to cancel an order.", "Hello, I have a problem with an order.", "Cancel my order."]
    cases = [Case(input=opening, checks=[{"contains": "number", "turn": 1}]) for opening in openings]

    run = project.run(Suite(agent=clerk, user=user, trials=1, concurrency=1, cases=cases))

    for row in run.rows:
        trace = row["trace"]
        print(row["status"], row["reason"], trace["user"], *trace["messages"], sep="\n  ")
        assert (
            row["status"]
            == {"stop": "passed", "max_turns": "failed", None: "ungraded"}[trace["user"]["ended"]]
        )
        assert [one["role"] for one in trace["messages"]] == ["user", "assistant"] * trace["user"]["turns"]
        assert LIVE_MODEL in trace["user"]["model"]
        assert trace["user"]["tokens"] > 0 and row["tokens"] is None
        assert trace["user"]["seconds"] > row["seconds"]
    assert not any(GOAL in text or "###STOP###" in text for text in heard)
