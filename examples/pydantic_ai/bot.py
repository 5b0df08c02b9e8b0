"""A pydantic-ai agent that knows nothing of nofluke.

Its model is simulated, so that the example needs no key. For a real one, give the agent a name such
as "openai:gpt-5-mini".
"""

import re
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

Agent.instrument_all()  # The usual switch for OpenTelemetry. The spans are all that nofluke needs.

DAYS_SINCE_DELIVERY = {"1234": 6, "5678": 95}


def next_step(last):
    if last.part_kind == "user-prompt":
        return ToolCallPart("lookup_order", {"order": re.findall(r"\d+", last.content)[0]})
    if last.tool_name == "refund":
        return TextPart("Your refund is on its way.")
    if last.content["days"] <= 30:
        return ToolCallPart("refund", {"order": last.content["order"]})
    return TextPart("Sorry, that order is too old for a refund.")


def simulated_model(messages, info):
    return ModelResponse(parts=[next_step(messages[-1].parts[-1])])


agent = Agent(FunctionModel(simulated_model), instructions="Refund orders delivered in the last 30 days.")


@agent.tool_plain
def lookup_order(order: str) -> dict[str, Any]:
    """How many days ago the order was delivered."""
    return {"order": order, "days": DAYS_SINCE_DELIVERY[order]}


@agent.tool_plain
def refund(order: str) -> str:
    """Pay the order back."""
    return f"order {order} refunded"


async def answer(question):
    return (await agent.run(question)).output
