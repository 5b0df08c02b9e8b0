"""A simulated classifier that routes a bank's support messages. It needs no model and no key."""

import random

import nofluke

KEYWORDS = {
    "fraud": ("stolen", "not me", "never made", "scam", "recognise", "someone", "phishing"),
    "billing": ("fee", "charge", "interest", "statement", "refund", "overdraft"),
    "cards": ("card", "pin", "contactless", "atm"),
}


def route(message, slip_rate=0.03, forgets=()):
    """Return a message's queue and urgency. Now and then it slips, as a model would."""
    chance = random.Random(nofluke.current().seed)
    text = message.lower()
    found = (queue for queue, words in KEYWORDS.items() if any(w in text for w in words if w not in forgets))
    queue = next(found, "account")
    if chance.random() < slip_rate:
        queue = chance.choice(["billing", "cards", "account", "general enquiry"])
    return {"queue": queue, "urgent": queue == "fraud" or "today" in text}
