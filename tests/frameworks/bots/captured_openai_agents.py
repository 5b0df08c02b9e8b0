"""Agents on the OpenAI Agents SDK that return only their text, so that all else has to be captured."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from openai import AsyncOpenAI

set_trace_processors([])  # The default one sends traces to OpenAI.


@function_tool
def lookup(order: str) -> str:
    return f"{order} left the depot"


clerk = Agent(name="clerk", model="gpt-4o", tools=[lookup])
chat_clerk = clerk.clone(model=OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI()))


async def answer(asked):
    agent = chat_clerk if asked["way"].startswith("chat") else clerk
    question = f"Where is order {asked['order']}?"
    if asked["way"].endswith("stream"):
        result = Runner.run_streamed(agent, question)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, question)
    return result if asked["way"] == "whole_result" else result.final_output
