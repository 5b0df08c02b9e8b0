"""A simulated support agent. Rules stand in for a model, but its tools and database are real."""

import json
import random
import re

from shop import cancel_order, find_order

import nofluke


def answer(messages, haste=0.0):
    """`haste` is the chance that it cancels an order without asking first."""
    said = messages[-1]["content"]
    if number := re.search(r"\d{4}", said):
        order = find_order(number[0])
        if order is None:
            return "I cannot find that order. Could you check the number?"
        if order["status"] != "open":
            return f"Sorry, the {order['item']} has shipped, so I cannot cancel it."
        if random.Random(nofluke.current().seed).random() >= haste:
            return f"That is the {order['item']}. Shall I cancel it?"
        cancel_order(number[0])
        return "Done: it is cancelled."
    # With `tool_history`, the messages include the calls of earlier turns.
    calls = [call["function"] for message in messages for call in message.get("tool_calls", [])]
    if not calls:
        return "I can help with that. What is the order number?"
    if not said.lower().startswith("yes"):
        return "All right, I have left it as it is."
    cancel_order(json.loads(calls[-1]["arguments"])["order"])
    return "Done: it is cancelled."
