"""Inspect tasks for a simulated support bot. BROKEN in the environment makes it forget refunds."""

import asyncio
import os
import signal

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, get_model, modelapi
from inspect_ai.scorer import Score, includes, match, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolError, tool

ANSWERS = {"refund": "Refunds take 5 days.", "hours": "We open at 9.", "ship": "We ship by post."}
QUESTIONS = {
    "refund": ("How long does a refund take?", "5 days"),
    "hours": ("What are your hours?", "9"),
    "ship": ("How do you ship?", "post"),
}
VALUES = {"partial": "P", "number": 0.25, "yes": "yes", "no answer": "N", "unscored": float("nan")}


@modelapi(name="simulated")
class Bot(ModelAPI):
    calls = 0

    def __init__(self, model_name, base_url=None, api_key=None, config=None, **settings):
        super().__init__(model_name, base_url, api_key, [], config)
        self.settings = settings

    async def generate(self, input, tools, tool_choice, config):
        self.calls += 1
        if self.calls > int(os.environ.get("STOP_AFTER", 1000)):
            os.kill(os.getpid(), signal.Signals[os.environ["STOP_WITH"]])
            await asyncio.sleep(5)
        output = self.reply(input[-1].text)
        output.usage = ModelUsage(input_tokens=12, output_tokens=5, total_tokens=17)
        return output

    def reply(self, text):
        if "crash" in text:
            raise RuntimeError(f"the bot crashed, with {self.settings['team_token']}")
        if text.startswith("order"):
            return ModelOutput.for_tool_call("bot", "find_order", {"number": int(text.split()[1])})
        topic = next((word for word in ANSWERS if word in text), None)
        forgets = topic is None or (topic == "refund" and os.environ.get("BROKEN"))
        return ModelOutput.from_content("bot", "I do not know." if forgets else ANSWERS[topic])


@tool
def find_order():
    async def execute(number: int):
        """Find an order.

        Args:
            number: The order's number.
        """
        if number != 7:
            raise ToolError("no such order")
        return "It will ship today. " * 10

    return execute


@scorer(metrics=[mean()])
def varied():
    async def score(state, target):
        if state.sample_id == "grader down":
            raise RuntimeError("the grader is down")
        return Score(value=VALUES.get(state.sample_id, "C"), explanation="as listed")

    return score


@scorer(metrics={"right": [mean()], "stars": [mean()]})
def parts():
    async def score(state, target):
        return Score(value={"right": target.text in state.output.completion, "stars": 4})

    return score


def questions():
    return [Sample(id=name, input=text, target=target) for name, (text, target) in QUESTIONS.items()]


@task
def support(cache=False):
    return Task(dataset=questions(), model="simulated/bot", solver=generate(cache=cache), scorer=includes())


@task
def unnamed(reverse=False):
    samples = [Sample(input=text, target=target) for text, target in QUESTIONS.values()]
    scorers = [includes(), match(), parts()]
    return Task(dataset=samples[::-1] if reverse else samples, model="simulated/bot", scorer=scorers)


@task
def traps():
    samples = [Sample(id=name, input="hours") for name in [*VALUES, "grader down"]]
    samples += [Sample(id=text, input=text) for text in ("crash", "order 7", "order 8")]
    solver = [use_tools(find_order()), generate()]
    model = get_model("simulated/bot", team_token=os.environ["TOKEN"])
    return Task(dataset=samples, model=model, solver=solver, scorer=varied(), fail_on_error=False)
