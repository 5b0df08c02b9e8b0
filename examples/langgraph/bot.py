"""A LangGraph agent that knows nothing of nofluke.

Its chat model is simulated, so that the example needs no key. For a real one, use something like
`init_chat_model("openai:gpt-5-mini").bind_tools(TOOLS)`.
"""

import json
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()  # The usual switch for OpenTelemetry.

FREE_SEATS = {"Oslo": 3, "Lima": 0}


@tool
def find_flight(city: str) -> dict[str, Any]:
    """The next flight to a city."""
    return {"city": city, "seats": FREE_SEATS[city]}


@tool
def book_seat(city: str) -> str:
    """Book a seat on the next flight to a city."""
    return f"seat 12A to {city}"


TOOLS = [find_flight, book_seat]


class SimulatedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "simulated"

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        last = messages[-1]
        if last.type == "human":
            reply = calling("find_flight", city=last.text.rstrip(".?").split()[-1])
        elif last.name == "book_seat":
            reply = AIMessage(f"Booked: {last.text}.")
        elif (flight := json.loads(last.text))["seats"] > 0:
            reply = calling("book_seat", city=flight["city"])
        else:
            reply = AIMessage("Sorry, that flight is full.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calling(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid4().hex}])


def call_model(state: MessagesState):
    return {"messages": [SimulatedModel().invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node("model", call_model)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()


def answer(question):
    return graph.invoke({"messages": [HumanMessage(question)]})["messages"][-1].content
