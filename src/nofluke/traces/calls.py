"""Tool calls as agents and transcripts write them."""

import re
from typing import Any

from nofluke.core.data import parse_json, quoted, structured, text_of, to_data
from nofluke.core.trace import ToolCall
from nofluke.traces.blocks import text_of_blocks

_NAME_KEYS = ("name", "tool", "tool_name", "toolName")
_ARGS_KEYS = ("args", "arguments", "input", "parameters", "params", "tool_input")
_RESULT_KEYS = ("result", "output", "response")
_FLAG_KEYS = ("is_error", "isError")
# How a result begins that reports a failure. "Error rate: 2%" and its like are about errors.
_SAYS_FAILED = re.compile(
    r"\s*(error(?!\w|[ -](rates?|counts?|budgets?|logs?|bars?|codes|messages|handling|tracking|free)\b)"
    r"|an error occurred|(?-i:[\w.]{1,80}(Error|Exception)):|traceback \(most recent|mcp error"
    r"|tool (call |execution )?(error|failed)|<tool_use_error>)",
    re.I,
)

# Stands as `invalid_args`, so that no check on arguments can pass for want of them.
NOT_RECORDED = "(arguments not recorded)"


class BadTranscript(ValueError):
    """Data that should describe what an agent did, and does not."""


def read_call(written: Any) -> ToolCall:
    """A name, `{tool, args, result, error}` under their usual spellings, or OpenAI's `{function}`."""
    if isinstance(written, str):
        return ToolCall(written)
    fields = written
    for key in ("function", "custom"):
        if isinstance(written, dict) and isinstance(written.get(key), dict):
            fields = {**written, **written[key]}
    name = _first(fields, _NAME_KEYS) if isinstance(fields, dict) else None
    if not isinstance(name, str) or not name:
        raise BadTranscript(f"a tool call has no name: {quoted(written)}")
    call = ToolCall(name, id=text_of(fields["id"]) if fields.get("id") else None)
    if fields.get("type") in ("custom", "custom_tool_call"):  # Its input is free text, not JSON.
        call.args = {"input": fields.get("input")}
    else:
        set_args(call, _first(fields, _ARGS_KEYS))
    set_result(call, _first(fields, _RESULT_KEYS))
    if fields.get("error"):
        call.error = text_of(fields["error"])
    elif (flag := _first(fields, _FLAG_KEYS)) is not None or fields.get("status") in ("error", "failed"):
        call.error = (
            None if flag in (False, "false") else call.error or text_of(call.result or "the tool failed")
        )
    return call


def set_args(call: ToolCall, args: Any) -> None:
    if isinstance(args, str) and args.strip():
        try:
            call.args = to_data(parse_json(args))
        except ValueError:
            call.args, call.invalid_args = None, args
    elif not isinstance(args, str | None):
        call.args = args


def set_result(call: ToolCall, result: Any) -> None:
    """Most transcripts have no flag for a failed tool, so the usual ways of saying so count as one."""
    call.result = result
    if isinstance(result, str) and _SAYS_FAILED.match(result):
        call.error = result
    elif isinstance(fields := structured(result), dict):
        flag = _first(fields, _FLAG_KEYS)  # MCP's.
        if flag is True:
            content = fields.get("content")
            said = text_of_blocks(content) if isinstance(content, list) else content
            call.error = text_of(said or fields.get("error") or "the tool failed")
        elif flag is not False and fields.get("error"):
            call.error = text_of(fields["error"])
        elif fields.get("status") == "error" and (said := _first(fields, ("error_message", "message"))):
            call.error = text_of(said)


def object_at(holder: dict[str, Any], *spellings: str) -> dict[str, Any]:
    """Return the object under the first of these keys that is there, or an empty one."""
    found = _first(holder, spellings)
    return found if isinstance(found, dict) else {}


def objects_at(holder: dict[str, Any], *spellings: str) -> list[dict[str, Any]]:
    """Return the list of objects under the first of these keys that is there, or an empty one."""
    found = _first(holder, spellings) or []
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise BadTranscript(f"{spellings[0]} should be a list of objects, but is {quoted(found, 60)}")
    return found


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)
