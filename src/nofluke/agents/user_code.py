"""Inspecting the user's own code behind a Python agent, leaving out the libraries that it uses."""

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from nofluke.core import tool_log as live
from nofluke.files.sources import LIBRARIES


def where_raised(error: BaseException) -> str:
    """Return " (file:line)" for the deepest frame of the user's own code in a traceback, or ""."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [f" ({Path(file).name}:{line})" for file, line in lines if not file.startswith((*LIBRARIES, "<"))]
    return own[-1] if own else ""


def can_reach_tools(function: Any) -> bool:
    """Tell whether the function's module, or a module of the user's that it imports, has a `@tool`.

    If so, a trial with no recorded call made no call. If not, its calls are unknown.
    """
    queue = [_module_name(getattr(function, "func", function))]
    seen: set[str] = set()
    while queue and live.modules_with_tools:
        name = queue.pop()
        module = sys.modules.get(name)
        if any(one is module or one == name for one in list(live.modules_with_tools)):
            return True
        file = getattr(module, "__file__", None) or ""
        if module is None or name in seen or (seen and (not file or file.startswith(LIBRARIES))):
            continue
        seen.add(name)
        for value in list(vars(module).values()):
            queue.extend({_module_name(member) for member in _members(value)} - seen)
    return False


def _members(value: Any) -> list[Any]:
    """Return the first items of a plain container, such as a list of tools, or else the value itself."""
    if type(value) is dict:
        return list(value.values())[:1000]
    return list(value[:1000]) if type(value) in (list, tuple) else [value]


def _module_name(value: Any) -> str:
    try:
        return str(value.__name__ if isinstance(value, ModuleType) else value.__module__)
    except Exception:  # A proxy, such as a web framework's `request`, may raise anything.
        return ""
