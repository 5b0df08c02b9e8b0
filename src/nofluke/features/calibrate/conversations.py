"""The conversation that led to an output: what a judge is shown as the task, and so a person too."""

import re
from typing import NamedTuple

from nofluke.core.case import Message, chat_in
from nofluke.core.data import text_of
from nofluke.core.media import readable
from nofluke.core.parts import content_fingerprint
from nofluke.core.results import CaseRecord, TrialRecord

_SPEAKER = re.compile(r"(?:\A|\n)(system|developer|user|assistant|tool): ")
_NOT_STORED = "(This run stored only the first and last user messages. `nofluke regrade` adds the rest.)"
_ONLY_LAST = "(This run did not store any earlier messages of the case. `nofluke regrade` adds them.)"


class Conversation(NamedTuple):
    messages: list[Message]  # Each has `role` and `content`. Empty if the input is all that there is.
    is_in_trace: bool = False

    @property
    def text(self) -> str:
        """Return the messages as the judge reads them, each after its role."""
        return "\n".join(f"{one['role']}: {text_of(readable(one['content']))}" for one in self.messages)


def conversation_before(case: CaseRecord, trial: TrialRecord, is_old: bool) -> Conversation:
    """Return the conversation that took place if the trace has it, and otherwise the one in the case.

    `is_old` is true of a run that stored only the last of a case's messages.
    """
    said, last = trial.trace.messages, case.variations[trial.variation]
    if sum(message["role"] == "user" for message in said) > 1:
        if (said[-1]["role"], said[-1].get("content")) == ("assistant", trial.trace.output):
            said = said[:-1]
        return Conversation(_spoken(said), is_in_trace=True)
    if case.messages:
        messages = list(case.messages)
        if trial.variation:
            at = max(index for index, message in enumerate(messages) if message["role"] == "user")
            messages[at] = {"role": "user", "content": last}
        return Conversation(_spoken(messages))
    if case.opening is not None:
        parts = (("user", case.opening), ("...", _NOT_STORED), ("user", last))
        return Conversation([{"role": role, "content": content} for role, content in parts])
    if is_old and not _is_only_its_input(case):
        return Conversation([{"role": "...", "content": _ONLY_LAST}, {"role": "user", "content": last}])
    return Conversation(_spoken(chat_in(last) or []))


def _is_only_its_input(case: CaseRecord) -> bool:
    """Tell, by its fingerprint, that an old record holds all that the agent was given."""
    stored = case.fingerprints.get("input")
    plain = (content_fingerprint([case.variations, vary, {}]) for vary in (None, "in_turn", "random"))
    return stored is None or any(stored in fingerprint for fingerprint in plain)


def messages_in(text: str) -> list[Message]:
    """Read `Conversation.text` back. Return nothing for any other text, or if messages are missing."""
    before, *parts = _SPEAKER.split(text)
    if before or _NOT_STORED in text:
        return []
    return [{"role": role, "content": said} for role, said in zip(parts[::2], parts[1::2], strict=True)]


def _spoken(messages: list[Message]) -> list[Message]:
    """Return each message's role and content. One that only calls tools has the calls as its content."""
    contents = ((one["role"], one.get("content") or one.get("tool_calls")) for one in messages)
    return [{"role": role, "content": content} for role, content in contents if content]
