"""Finding the context that `grounded_in` names: in the output, in the case, or in the tools' results."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from nofluke.checks.context import Missing
from nofluke.checks.embedded import AmbiguousJson, find_in_output, json_among_words
from nofluke.core.case import Case
from nofluke.core.cells import cell_data
from nofluke.core.data import quoted, structured, text_of, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.paths import compile_path, find, may_match_several
from nofluke.core.references import Reference, leaves, map_leaves
from nofluke.core.trace import ToolCall, Trace

ELSEWHERE = "a reference such as $meta.context, {tool_results: true} or {text: ...}"


@dataclass(frozen=True)
class Source:
    """One place that the context comes from."""

    kind: Literal["path", "text", "messages", "tool_results"]
    value: Any  # The path; the context itself; or the tools' names, where none stands for every tool.

    def passages(self, case: Case, trace: Trace) -> list[str]:
        if self.kind == "messages" and trace.user is not None:  # The case has only its first message.
            said = [
                one["content"] for one in [*(case.messages or ()), *trace.messages] if one["role"] == "user"
            ]
            return list(dict.fromkeys(_passages(said)))
        if self.kind == "tool_results":
            return list(_tool_results(self.value, trace))
        return list(_passages(_at_path(self.value, trace.output) if self.kind == "path" else self.value))


def sources_of(value: Any, written: Any) -> list[Source]:
    """Read `grounded_in`. In `written` its references are unresolved, which tells them from paths."""
    if isinstance(written, Reference):
        return [Source("messages" if str(written) == "$messages" else "text", to_data(value, lenient=True))]
    if isinstance(value, list | tuple) and value:
        return [source for pair in zip(value, written, strict=True) for source in sources_of(*pair)]
    if isinstance(value, str) and value.strip():
        compile_path(value)
        return [Source("path", value)]
    if isinstance(value, dict) and list(value) == ["text"]:
        return [Source("text", to_data(value["text"], lenient=True))]
    if isinstance(value, dict) and list(value) == ["tool_results"]:
        tools = cell_data(value["tool_results"])
        names = tools if isinstance(tools, list) else [tools]
        if tools is True or (names and all(isinstance(name, str) and name for name in names)):
            return [Source("tool_results", [] if tools is True else names)]
        raise NoflukeError(f"`tool_results` is {quoted(tools, 60)}", "write true, or the names of tools")
    raise NoflukeError(f"`grounded_in` is {quoted(value, 60)}", f"write a path into the output, {ELSEWHERE}")


def _at_path(path: str, output: Any) -> list[Any]:
    try:
        found = find_in_output(path, output)
    except AmbiguousJson as problem:
        raise Missing(f"output {problem}: it is {quoted(output)}") from None
    if not found and not may_match_several(path):  # `docs[*].text` matches nothing if nothing was retrieved.
        raise Missing(f"output has no {path!r} to ground the answer in: it is {quoted(output)}")
    return found


def _passages(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _passages(item)
    elif any(leaf is not None and text_of(leaf).strip() for leaf in leaves(cell_data(value))):
        yield text_of(value)


def _tool_results(names: list[str], trace: Trace) -> Iterator[str]:
    """Yield what each call returned. Its arguments are the agent's own words, so they are no evidence."""
    if trace.tool_calls is None:
        raise Ungraded(
            "the answer is to be grounded in tool results, but this agent does not report its calls"
        )
    calls = [call for call in trace.tool_calls if not names or call.name in names]
    if calls and all(call.result is None and not call.error for call in calls):
        raise Ungraded(f"the trace does not record what {calls[0].name} returned")
    for call in calls:
        if call.error:
            yield f"{call.name} failed: {call.error}"
        elif call.result is not None and not _is_echo(call, trace):
            yield f"{call.name} returned: {text_of(call.result)}"


def _is_echo(call: ToolCall, trace: Trace) -> bool:
    """Tell whether a tool hands the agent's own words back, as smolagents' `final_answer` does."""
    given = [call.args, *call.args.values()] if isinstance(call.args, dict) else [call.args]
    is_prose = isinstance(call.result, str) and " " in call.result  # Not a status, such as "closed".
    return call.result in given and (is_prose or call.result == trace.output)


def overlap(at: str, path: str, output: Any) -> bool:
    """Tell whether two paths reach the same text in the output. Equal texts in two places do not count."""
    wholes = [structured(output)]
    if isinstance(wholes[0], str):
        with suppress(AmbiguousJson):
            wholes += json_among_words(output)
    whole = [map_leaves(_distinct, one) for one in wholes]
    answer, context = (
        {id(leaf) for one in whole for leaf in leaves(find(where, one)) if isinstance(leaf, _Text)}
        for where in (at, path)
    )
    return bool(answer & context)


class _Text(str):
    """A text that is a different object from every other, even from an equal one."""

    __slots__ = ()


def _distinct(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _Text(value) if isinstance(data := structured(value), str) else map_leaves(_distinct, data)
