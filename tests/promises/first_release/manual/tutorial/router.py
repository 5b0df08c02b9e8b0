import random

import nofluke

TEAMS = {"billing": ["charge", "invoice", "refund"], "shipping": ["parcel", "deliver"]}


def route(ticket):
    if random.Random(nofluke.current().seed).random() < 0.03:
        return "unsure"
    return next((team for team, words in TEAMS.items() if any(w in ticket for w in words)), "support")
