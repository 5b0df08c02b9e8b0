from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from depot import lookup_order
from openai import AsyncOpenAI

set_trace_processors([])  # The default one sends traces to OpenAI.
clerk = Agent(name="clerk", model="gpt-4o", tools=[function_tool(lookup_order)])
chat_clerk = clerk.clone(model=OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI()))


def instrument():
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()


async def answer(question):
    return await Runner.run(clerk, question)


async def answer_by_chat(question):
    return await Runner.run(chat_clerk, question)


async def answer_after_handoff(question):
    return await Runner.run(Agent(name="desk", model="gpt-4o", handoffs=[clerk]), question)
