from depot import lookup_order
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

TOOLS = [tool(lookup_order)]


def instrument():
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor

    SmolagentsInstrumentor().instrument()


def answer(question):
    agent = ToolCallingAgent(TOOLS, OpenAIModel("gpt-4o"), verbosity_level=-1)
    return agent.run(question, return_full_result=True)


def answer_by_code(question):
    agent = CodeAgent(TOOLS, OpenAIModel("gpt-4o"), verbosity_level=-1)
    return agent.run(question, return_full_result=True)
