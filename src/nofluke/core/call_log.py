"""The model calls of one trial, as they are recorded. A message that many requests repeat is held once."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from nofluke.core.verdicts import EarlierVerdicts

_encode = json.JSONEncoder(separators=(",", ":")).encode

Layout = dict[str, int | list[int]]  # For each field of a request: its part, or the part of each item.


class RawReply(NamedTuple):
    """The body of a reply or a refusal. That of a stream has all of its events."""

    body: str
    content_type: str
    status: int = 200


class Original(NamedTuple):
    """What a trial may reuse of the earlier one that it follows."""

    log: bytes | None  # Its model calls, as they are stored.
    verdicts: "EarlierVerdicts"
    in_real_time: bool = False  # Each reply is to take as long as it did then.


@dataclass(slots=True)
class LoggedCall:
    key: str  # Equal for two requests that would get the same replies.
    target: str  # Where it was sent.
    layout: Layout
    started: float  # On the trial's clock.
    seconds: float = 0.0  # Until it ended, or else until the trial did.
    reply: RawReply | None = None  # None if the call met an outage or did not finish.
    abandoned: bool = False  # The agent hung up before the reply began.


@dataclass(slots=True)
class CallLog:
    calls: list[LoggedCall] = field(default_factory=list)  # In the order in which they began.
    parts: list[str] = field(default_factory=list)  # JSON.
    withheld: bool = False  # A reply was not kept, since it held a secret or was too large.
    timed_out: bool = False  # The trial did, so a call without a reply may have been cut off.
    _numbers: dict[str, int] = field(default_factory=dict)

    def add(self, target: str, request: dict[str, Any], started: float) -> LoggedCall:
        """Add a call that has just begun."""
        layout: Layout = {}
        key = hashlib.sha256(_encode(target).encode())
        for name, value in sorted(request.items()):
            if isinstance(value, list):
                texts = [_encode(_with_sorted_keys(item)) for item in value]
                layout[name] = [self._number_of(text) for text in texts]
                text = f"[{','.join(texts)}]"
            else:
                text = _encode(value)
                layout[name] = self._number_of(text)
            key.update(f"{_encode(name)}:{text},".encode())
        self.calls.append(LoggedCall(key.hexdigest()[:32], target, layout, started))
        return self.calls[-1]

    def request_of(self, call: LoggedCall) -> dict[str, Any]:
        request = {}
        for name, numbers in call.layout.items():
            if isinstance(numbers, list):
                request[name] = [json.loads(self.parts[number]) for number in numbers]
            else:
                request[name] = json.loads(self.parts[numbers])
        return request

    def _number_of(self, text: str) -> int:
        if text not in self._numbers:
            self._numbers[text] = len(self.parts)
            self.parts.append(text)
        return self._numbers[text]


def _with_sorted_keys(item: Any) -> Any:
    """Sort the keys of a message or a tool. Deeper ones keep their order, which a model sees in a schema."""
    return dict(sorted(item.items())) if isinstance(item, dict) else item
