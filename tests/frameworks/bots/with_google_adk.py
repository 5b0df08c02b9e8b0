from uuid import uuid4

from depot import lookup_order
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner


def report_error(tool, args, tool_context, error):
    return {"error": str(error)}


clerk = Agent(
    name="clerk", model="gemini-2.5-flash", tools=[lookup_order], on_tool_error_callback=report_error
)
runner = InMemoryRunner(clerk)


def instrument():
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()


async def answer(question):
    return await runner.run_debug(question, session_id=uuid4().hex, quiet=True)
