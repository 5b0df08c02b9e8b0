"""A simulated customer. It answers what it is asked, and leaves when there is no question to answer."""

import random

import nofluke


def reply(messages, goal):
    heard = messages[-1]["content"]
    if "order number" in heard:
        wording = random.Random(nofluke.current().seed).choice(["It is {}.", "Order {}, I think.", "{}"])
        return wording.format(goal["order"])
    if "check the number" in heard:
        return f"Sorry, it is {goal['order']}."
    if "Shall I" in heard:
        return "Yes, please." if goal["confirms"] else "No, I have changed my mind."
    return "###STOP###"
