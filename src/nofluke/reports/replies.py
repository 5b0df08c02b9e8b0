"""Find the message of a trace that is also its output, so that a report prints it once."""

from typing import Any

from nofluke.core.data import structured
from nofluke.core.trace import Trace


def reply_that_is_output(trace: Trace) -> dict[str, Any] | None:
    """Return the agent's last message, if it says what the output does. A goodbye or a call may follow it."""
    replies = (one for one in reversed(trace.messages) if one["role"] == "assistant" and one["content"])
    last = next(replies, None)
    return last if last is not None and _plain(last["content"]) == _plain(trace.output) else None


def _plain(value: Any) -> Any:
    return structured(value.strip()) if isinstance(value, str) else value
