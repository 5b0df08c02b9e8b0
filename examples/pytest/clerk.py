"""A simulated library clerk. It follows rules, with random mistakes, and calls no model."""

import random
from typing import Any

import nofluke


class Clerk:
    def __init__(self, slip_rate: float = 0.02) -> None:
        self.slip_rate = slip_rate
        self.loans = {"Emma": {"renewals": 0, "reserved": False}, "Kim": {"renewals": 0, "reserved": True}}

    @nofluke.tool
    def find_loan(self, title: str) -> dict[str, Any] | None:
        return self.loans.get(title)

    @nofluke.tool
    def renew(self, title: str) -> None:
        self.loans[title]["renewals"] += 1

    def answer(self, message: str) -> str:
        dice = random.Random(nofluke.current().seed)  # So that a seed repeats a run.
        title = message.rstrip("?.").rpartition(" ")[2]
        loan = self.find_loan(title)
        if loan is None:
            return f"You have no loan called {title}."
        if loan["reserved"]:
            return f"Another reader has reserved {title}, so please bring it back."
        if dice.random() < self.slip_rate:
            return "We are open from nine to five."
        self.renew(title)
        return f"{title} is renewed for three weeks."


async def answer(message: str) -> str:
    return Clerk().answer(message)
