from crewai import Agent, Crew, Task
from crewai.tools import tool
from depot import lookup_order


def instrument():
    from openinference.instrumentation.crewai import CrewAIInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    CrewAIInstrumentor().instrument()
    OpenAIInstrumentor().instrument()


def clerk():
    return Agent(role="Clerk", goal="Help", backstory="Helpful", llm="gpt-4o", tools=[tool(lookup_order)])


def answer(question):
    agent = clerk()
    return Crew(
        agents=[agent], tasks=[Task(description=question, expected_output="A reply", agent=agent)]
    ).kickoff()


def answer_alone(question):
    return clerk().kickoff(question)
