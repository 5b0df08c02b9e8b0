"""Telling a provider's outage from the agent's own failure, given an exception from the user's code.

The SDKs' exceptions are recognized by package and class name, so that no SDK has to be imported.
"""

import asyncio
import re
import traceback
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from types import FrameType

from nofluke.core.data import clip
from nofluke.core.errors import Ungraded, describe
from nofluke.files.descriptors import NO_DESCRIPTORS

SDKS = ("openai", "anthropic", "google.genai")
_HTTP_CLIENTS = ("httpx", "httpx2")
_WAITING_METHODS = re.compile(r"send|request|a?read|a?iter_\w+")  # The HTTP clients wait in these.
_NETWORK_CODE = (*SDKS, *_HTTP_CLIENTS, "httpcore", "httpcore2", "anyio", "asyncio", "pydantic_ai")
_LANGCHAIN_OUTAGES = {"ModelRateLimitError", "ModelAPIError", "ModelConnectionError", "ModelTimeoutError"}
_BADLY_MADE_REQUEST = {"UnsupportedProtocol", "LocalProtocolError", "InvalidURL"}
# The `type` or `code` of an error that came inside a stream, and that blames the request.
_REFUSAL = re.compile(
    "invalid|bad_?request|context_length|content_|too_large|not_found|authent|permission", re.I
)


def as_ungraded(error: BaseException, seen: frozenset[int] = frozenset()) -> Ungraded | None:
    """Return an Ungraded if `error` is an outage, or None if it is the agent's own failure.

    Another exception counts only if it was raised `from` the outage. One that was merely raised while
    handling an outage is a bug in the handler.
    """
    if id(error) in seen:  # A chain of causes may be a cycle.
        return None
    seen = seen | {id(error)}
    if isinstance(error, Ungraded):
        return error
    if isinstance(error, BaseExceptionGroup):
        members = [one for one in error.exceptions if not isinstance(one, asyncio.CancelledError)]
        classified = [as_ungraded(one, seen) for one in members]
        return classified[0] if classified and all(classified) else None
    if isinstance(error, OSError) and error.errno in NO_DESCRIPTORS:  # All the trials share one limit.
        return Ungraded(f"this machine ran short: {error.strerror}; lower `concurrency`, or raise the limit")
    is_outage = _is_outage(error)
    if is_outage is None:
        return as_ungraded(error.__cause__, seen) if error.__cause__ else None
    if not is_outage or any(map(_is_misuse, _network_causes(error))):
        return None
    return Ungraded(f"the agent's provider failed: {clip(describe_with_body(error), 400)}")


def describe_with_body(error: BaseException) -> str:
    """Describe an exception. An SDK gives only the status if a server's error is not in OpenAI's form."""
    text = describe(error)
    if "APIStatusError" not in _class_names(error, *SDKS) or not re.search(r": Error code: \d+$", text):
        return text
    from nofluke.models.http.error_body import message_of

    message = message_of(getattr(error, "body", None))
    return f"{text} - {message}" if message else text


def _is_outage(error: BaseException) -> bool | None:
    """Tell whether an SDK's error is an outage. Return None if it is not an SDK's error about a request."""
    if names := _class_names(error, "pydantic_ai"):
        if "ModelAPIError" not in names:
            return None
        if "ModelHTTPError" in names and "ModelQuotaExceededError" not in names:
            return _is_outage_status(getattr(error, "status_code", None))
        if names & {"ModelRequestRejectedError", "UnexpectedModelBehavior"}:
            return False
        is_plain = type(error).__name__ == "ModelAPIError"
        return not (is_plain and error.__cause__ and _is_outage(error.__cause__) is False)
    if "APIError" in (names := _class_names(error, *SDKS)):
        if names & {"APIConnectionError", "APIResponseValidationError"}:
            return "APIConnectionError" in names
        return _is_outage_reply(error)
    if _class_names(error, "langchain_core") & _LANGCHAIN_OUTAGES:
        return True
    if "TransportError" in _class_names(error, *_HTTP_CLIENTS):  # An SDK may let these out of a stream.
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        return sdk_request_in(frames) is not None
    return None


def _is_outage_reply(error: BaseException) -> bool:
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and status >= 300:
        return _is_outage_status(status)
    # The reply had begun with a 200, or the SDK is Google's, so the status is in the error's own fields.
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    fields = body if isinstance(body, dict) else {}
    code = str(fields.get("code") or getattr(error, "code", None))
    if re.fullmatch(r"[45]\d\d", code):
        return _is_outage_status(int(code))
    return not _REFUSAL.search(f"{fields.get('type')} {code}")


def _is_outage_status(status: object) -> bool:
    return isinstance(status, int) and (status in (402, 408, 429) or status >= 500)


def _is_misuse(cause: BaseException) -> bool:
    """Tell whether a connection error is really the agent's: a closed event loop or a malformed URL."""
    if type(cause).__name__ in _BADLY_MADE_REQUEST:
        return True
    return isinstance(cause, RuntimeError) and not _class_names(cause, "pydantic_ai")


def _network_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield what led to an SDK's error. Unlike `causes`, leave out what the caller was handling then."""
    seen = {id(error)}
    while (cause := error.__cause__ or error.__context__) and id(cause) not in seen:
        caught_at = cause.__traceback__
        if cause is not error.__cause__ and not (caught_at and runs_in(caught_at.tb_frame, *_NETWORK_CODE)):
            return
        seen.add(id(cause))
        yield (error := cause)


def _class_names(error: BaseException, *packages: str) -> set[str]:
    return {cls.__name__ for cls in type(error).__mro__ if _is_within(cls.__module__, packages)}


def _is_within(module: object, packages: Sequence[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def runs_in(frame: FrameType, *packages: str) -> bool:
    return _is_within(frame.f_globals.get("__name__"), packages)


def sdk_request_in(frames: Sequence[FrameType]) -> int | None:
    """Return the index of an SDK's frame that is waiting for a server or pausing before a retry.

    `frames` go from the outermost inwards. A request by a user's tool that an SDK called does not count.
    """
    for index, (frame, called) in enumerate(zip_longest(frames, frames[1:])):
        if frame.f_code.co_name == "_sleep_for_retry" and runs_in(frame, *SDKS):
            return index
        is_waiting = called and _WAITING_METHODS.fullmatch(called.f_code.co_name)
        if is_waiting and runs_in(called, *_HTTP_CLIENTS) and runs_in(frame, *SDKS):
            return index
    return None
