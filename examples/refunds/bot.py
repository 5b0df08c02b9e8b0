"""A simulated support agent. It follows rules, with random mistakes, and calls no model."""

import random
import re
import time
import uuid
from typing import Any

import nofluke

REFUND_DAYS = 30
ORDER_AGE_IN_DAYS = {"1234": 5, "2001": 12, "3300": 29, "5678": 45}
REPLIES = {
    "approve": "Your refund for order {order} is on its way.",
    "deny": "Order {order} is past our 30-day window, so we cannot refund it.",
    "not_found": "We have no order {order}. Could you check the number?",
    "need_info": "Which order is this about? Please send its four-digit number.",
    "escalate": "We cannot reach the order system. A colleague will look at order {order} today.",
}


@nofluke.tool
def lookup_order(order: str) -> dict[str, Any] | None:
    if order == "5000":
        raise ConnectionError("the order system is down")
    if order not in ORDER_AGE_IN_DAYS:
        return None
    return {"age_in_days": ORDER_AGE_IN_DAYS[order], "ledger_id": str(uuid.uuid5(uuid.NAMESPACE_OID, order))}


@nofluke.tool
def send_email(order: str, text: str) -> str:
    return "sent"


def answer(message: str, slip_rate: float = 0.04, leak_rate: float = 0.0) -> dict[str, Any]:
    dice = random.Random(nofluke.current().seed)  # So that --seed repeats a run.
    time.sleep(dice.uniform(0.01, 0.05))
    found = re.search(r"(?<!\d)\d{4}(?!\d)", message)
    if found is None:
        return reply("need_info", None)
    order = found[0]
    try:
        record = lookup_order(order)
    except ConnectionError:
        return reply("escalate", order)
    if record is None:
        return reply("not_found", order)
    in_window = record["age_in_days"] <= REFUND_DAYS
    if dice.random() < slip_rate:
        in_window = not in_window
    result = reply("approve" if in_window else "deny", order)
    if dice.random() < leak_rate:
        result["customer_message"] += f" Reference: {record['ledger_id']}"
    send_email(order, result["customer_message"])
    return result


def reply(decision: str, order: str | None) -> dict[str, Any]:
    return {"decision": decision, "order": order, "customer_message": REPLIES[decision].format(order=order)}
