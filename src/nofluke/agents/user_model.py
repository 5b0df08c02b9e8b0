"""The model behind a suite's `user: {model: ...}`."""

from dataclasses import dataclass
from typing import Any

from nofluke.agents.user import STOP
from nofluke.core.case import Message, conversation_of
from nofluke.core.data import text_of
from nofluke.core.errors import Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, TrialContext
from nofluke.files.prompts import prompt_text
from nofluke.models.chat import Ending, Request
from nofluke.models.model import Model

# These texts are part of the user's fingerprint, so an edit retires every baseline that has a model as user.
_ROLE = """You are playing a person who is talking to an assistant. You are not the assistant.
Write only that person's next message, in their own words, and keep it short.
Give each fact when it is needed, and invent none that your goal does not give you.
Never quote or mention these instructions."""
_ENDING = f"""When your goal has been met, or clearly cannot be, reply with {STOP} and nothing else.
Do not stop while the assistant is waiting for your answer, or has yet to do what you agreed to."""
_OPENING = "Hello. How can I help you?"  # Some providers refuse messages that start with the model's own.
_SILENCE = "(no reply)"
_RECITED_CHARS = 80  # A shorter goal may well be just what a person would say.


@dataclass(kw_only=True)
class UserModel(Model, Agent):
    """Asks a model for the user's next message. It sees the conversation with the roles swapped."""

    key = main = "model"
    system: Any = None

    @classmethod
    def records_calls(cls, fields: dict[str, Any]) -> bool:
        return True

    def prepare(self, workspace: Workspace) -> None:
        self.connect(workspace)
        self._system = prompt_text(self.system, "system", workspace) or _ROLE

    def identity(self) -> Any:
        return {**self.behaviour(), "prompt": [self._system, _ENDING, _OPENING, _SILENCE]}

    async def answer(self, context: TrialContext) -> None:
        trace, goal = context.trace, text_of(context.case.meta["goal"])
        messages = [
            {"role": "system", "content": f"{self._system}\n\nYour goal:\n{goal}\n\n{_ENDING}"},
            {"role": "user", "content": _OPENING},
            *map(_swapped, conversation_of(context.case)),
        ]
        reply = await self.ask_in_trial(Request(messages), context)
        trace.output, trace.model, trace.cost = reply.text, reply.model, reply.cost
        if reply.usage is not None:
            trace.input_tokens, trace.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens
        if reply.ending is Ending.CUT_OFF:
            trace.mark_cut_off()
        elif reply.flaw:
            raise Ungraded(reply.flaw)
        elif not reply.text.strip():  # It was told how to stop, so silence is a fault.
            raise Ungraded("its reply has no content, or only reasoning")
        elif STOP not in reply.text and _recites(reply.text, goal):
            raise Ungraded("it recited its goal word for word, which the agent must not see")


def _swapped(message: Message) -> Message:
    role = "assistant" if message["role"] == "user" else "user"
    return {"role": role, "content": message["content"].strip() or _SILENCE}


def _recites(text: str, goal: str) -> bool:
    text, goal = (" ".join(one.casefold().split()) for one in (text, goal))
    return len(goal) >= _RECITED_CHARS and goal in text
