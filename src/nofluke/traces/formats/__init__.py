"""The table of trace formats. To add one, write a module here that defines `FORMAT`, and list it below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from nofluke.core.trace import Trace
from nofluke.traces.transcript import Transcript

# Each format's module, in the order in which they are tried, and the keys that mark a plain dict returned by
# a Python agent as possibly in that format. A dict with none of these keys is an answer, and loads no format.
FORMATS: dict[str, tuple[str, ...]] = {
    "otlp": (),
    "atif": (),
    "langfuse": (),
    "claude_code": (),
    "codex": (),
    "openai_responses": (),
    "openai_agents": (),
    "gemini": (),
    "adk": (),
    "pydantic_ai": (),
    "langchain": (),
    "bedrock": ("stopReason",),
    "crewai": (),
    "smolagents": (),
    "vercel": (),
    "chat": ("messages",),  # Keep this last: it takes any message that has a role.
}


class AgentInput(NamedTuple):
    """What the agent was given. Frameworks often repeat it in their results."""

    last: Any
    user_messages: Sequence[str]


class ApiFailure(NamedTuple):
    """A failure of the model API behind a coding agent."""

    message: str
    fix: str | None  # None for an outage, which the user cannot fix.


@dataclass(frozen=True, kw_only=True)
class EventStream:
    """How to read the JSON lines that a coding agent prints."""

    key: str  # The `format` of a command agent.
    how_to_print: str  # The fix for a command that printed no event.
    is_event: Callable[[Any], bool]
    read: Callable[[list[Any]], Trace]
    api_failure: Callable[[list[Any]], ApiFailure | None]
    # For a program that keeps sessions: the arguments that resume this one, or [] if the events lack its id.
    resume_arguments: Callable[[list[Any]], list[str]] | None = None
    cost_is_cumulative: Callable[[list[Any]], bool] = lambda events: False  # Over a session's turns.
    # Takes a printed line and its own previous result. Returns why the program is retrying its API, or None.
    retry_reason: Callable[[bytes, str | None], str | None] | None = None


@dataclass(frozen=True)
class TraceFormat:
    """A reader of one format. Set only the fields that apply. Readers raise BadTranscript on broken data."""

    name: str  # As error messages list it.
    # A trace file's JSON, or the object that a Python agent returned. Return None if it is another format.
    read_document: Callable[[Any], Trace | None] | None = None
    read_result: Callable[[Any, AgentInput], Trace | None] | None = None
    # One message of a conversation: whether it is in this format, and how to read it.
    is_message: Callable[[dict[str, Any]], bool] = lambda item: False
    add_message: Callable[[Transcript, dict[str, Any]], None] | None = None
    join_chunks: Callable[[list[Any]], list[Any]] | None = None  # Joins the pieces of streamed messages.
    is_sdk_object: Callable[[Any], bool] = lambda value: False  # Whether a client library made this value.
    # The standard `gen_ai` attributes for a span, given its name and its framework's own attributes.
    span_attributes: Callable[[str, dict[str, Any]], dict[str, Any]] | None = None
    stream: EventStream | None = None  # For a coding agent that prints its events.


@cache
def formats() -> list[TraceFormat]:
    """Import and return every format."""
    return [import_module(f"{__name__}.{module}").FORMAT for module in FORMATS]


def event_streams() -> dict[str, EventStream]:
    return {one.stream.key: one.stream for one in formats() if one.stream}


def is_from(value: Any, *modules: str) -> bool:
    """Tell whether a value's class is in a module with one of these prefixes, without importing it."""
    return type(value).__module__.startswith(modules)
