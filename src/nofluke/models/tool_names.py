"""Renaming tools for a provider that would refuse their names. Traces and checks keep the user's names."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nofluke.core.case import Message
from nofluke.core.data import digest
from nofluke.models.chat import Reply, Request

USUAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
GOOGLES_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")


class ToolNames:
    """The names under which the tools of one request are sent."""

    def __init__(self, request: Request, allowed: re.Pattern[str]) -> None:
        names = [tool.name for tool in request.tools]
        names += [name for item in request.messages for name in _called_in(item)]
        taken = set(filter(allowed.fullmatch, names))
        self._sent_as: dict[str, str] = {}
        for name in [name for name in dict.fromkeys(names) if name not in taken]:
            safe = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
            if safe in taken or not allowed.fullmatch(safe) or not name.isascii():
                safe = f"{safe[:55]}_{digest(name)[:8]}"
            taken.add(safe)
            self._sent_as[name] = safe

    def in_request(self, request: Request) -> Request:
        if not self._sent_as:
            return request
        tools = [replace(tool, name=self._sent(tool.name)) for tool in request.tools]
        return Request([self._in_message(item) for item in request.messages], tools, request.schema)

    def in_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        if not self._sent_as or "tool_choice" not in settings:
            return settings
        choice = settings["tool_choice"]
        if isinstance(choice, list):  # pydantic-ai takes a list of names.
            return settings | {"tool_choice": [self._sent(name) for name in choice]}
        return settings | {"tool_choice": self._renamed(choice)}

    def restore(self, reply: Reply) -> None:
        originals = {sent: name for name, sent in self._sent_as.items()}
        for call in reply.calls:
            call.name = originals.get(call.name, call.name)

    def _sent(self, name: Any) -> Any:
        return self._sent_as.get(name, name) if isinstance(name, str) else name

    def _in_message(self, item: Message | Reply) -> Message | Reply:
        if isinstance(item, Reply):
            return replace(item, calls=[replace(call, name=self._sent(call.name)) for call in item.calls])
        if item.get("role") == "tool" and "name" in item:
            return {**item, "name": self._sent(item["name"])}
        return {**item, "tool_calls": self._renamed(item["tool_calls"])} if "tool_calls" in item else item

    def _renamed(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self._renamed(item) for item in data]
        if not isinstance(data, dict):
            return data
        renamed = {key: value if key == "arguments" else self._renamed(value) for key, value in data.items()}
        return renamed | {"name": self._sent(data["name"])} if "name" in data else renamed


def _called_in(item: Message | Reply) -> Iterable[str]:
    if isinstance(item, Reply):
        return [call.name for call in item.calls]
    calls = item.get("tool_calls")
    functions = [c.get("function") for c in calls if isinstance(c, dict)] if isinstance(calls, list) else []
    return [one["name"] for one in functions if isinstance(one, dict) and isinstance(one.get("name"), str)]
