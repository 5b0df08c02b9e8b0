"""Reading one tool call, under any of the spellings that agents and transcripts use."""

import re
from typing import Any

from nofluke.core.data import parse_json, quoted, structured, text_of, to_data
from nofluke.core.trace import ToolCall
from nofluke.traces.blocks import text_of_blocks

_NAME_KEYS = ("name", "tool", "tool_name", "toolName")
_ARGS_KEYS = ("args", "arguments", "input", "parameters", "params", "tool_input")
_RESULT_KEYS = ("result", "output", "response")
_FLAG_KEYS = ("is_error", "isError")
# The start of a result that reports a failure. A text such as "Error rate: 2%" does not match.
_ERROR_TEXT = re.compile(
    r"\s*(error(?!\w|[ -](rates?|counts?|budgets?|logs?|bars?|codes|messages|handling|tracking|free)\b)"
    r"|an error occurred|(?-i:[\w.]{1,80}(Error|Exception)):|traceback \(most recent|mcp error"
    r"|tool (call |execution )?(error|failed)|<tool_use_error>)",
    re.I,
)

# Stored as `invalid_args` when the arguments are unknown, so that no check on them can pass.
NOT_RECORDED = "(arguments not recorded)"


class BadTranscript(ValueError):
    """Data that should describe what an agent did cannot be read."""


def read_call(written: Any) -> ToolCall:
    """Read a call written as a name, as `{tool, args, result, error}`, or as `{function: {...}}`."""
    if isinstance(written, str):
        return ToolCall(written)
    fields = written
    for key in ("function", "custom"):
        if isinstance(written, dict) and isinstance(written.get(key), dict):
            fields = {**written, **written[key]}
    name = first_at(fields, *_NAME_KEYS) if isinstance(fields, dict) else None
    if not isinstance(name, str) or not name:
        raise BadTranscript(f"a tool call has no name: {quoted(written)}")
    call = ToolCall(name, id=text_of(fields["id"]) if fields.get("id") else None)
    if fields.get("type") in ("custom", "custom_tool_call"):  # Its input is free text, not JSON.
        call.args = {"input": fields.get("input")}
    else:
        set_args(call, first_at(fields, *_ARGS_KEYS))
    set_result(call, first_at(fields, *_RESULT_KEYS))
    flag = first_at(fields, *_FLAG_KEYS)
    if fields.get("error"):
        call.error = text_of(fields["error"])
    elif flag in (False, "false"):
        call.error = None
    elif flag is not None or fields.get("status") in ("error", "failed"):
        call.error = call.error or text_of(call.result or "the tool failed")
    return call


def set_args(call: ToolCall, args: Any) -> None:
    """Set a call's arguments, parsing them if they are JSON text."""
    if isinstance(args, str) and args.strip():
        try:
            call.args = to_data(parse_json(args))
        except ValueError:
            call.args, call.invalid_args = None, args
    elif not isinstance(args, str | None):
        call.args = args


def set_result(call: ToolCall, result: Any) -> None:
    """Set a call's result, and its error if the result reads like one. Most formats have no error flag."""
    call.result = result
    if isinstance(result, str) and _ERROR_TEXT.match(result):
        call.error = result
    elif isinstance(fields := structured(result), dict):
        flag = first_at(fields, *_FLAG_KEYS)  # As in an MCP result.
        if flag is True:
            content = fields.get("content")
            message = text_of_blocks(content) if isinstance(content, list) else content
            call.error = text_of(message or fields.get("error") or "the tool failed")
        elif flag is not False and fields.get("error"):
            call.error = text_of(fields["error"])
        elif fields.get("status") == "error" and (message := first_at(fields, "error_message", "message")):
            call.error = text_of(message)


def object_at(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return the object under the first of these keys that is present, or an empty one."""
    found = first_at(data, *keys)
    return found if isinstance(found, dict) else {}


def objects_at(data: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    """Return the list of objects under the first of these keys that is present, or an empty one."""
    found = first_at(data, *keys) or []
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise BadTranscript(f"{keys[0]} should be a list of objects, but is {quoted(found, 60)}")
    return found


def first_at(data: dict[str, Any], *keys: str) -> Any:
    """Return the value under the first of these keys that is present, or None."""
    return next((data[key] for key in keys if key in data), None)
