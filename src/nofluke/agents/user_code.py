"""The user's own code behind a Python agent, as against the libraries that it uses."""

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from nofluke.core import live
from nofluke.files.sources import LIBRARIES


def where_raised(error: BaseException) -> str:
    """The deepest line of the user's own code on the way to an exception."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [f" ({Path(file).name}:{line})" for file, line in lines if not file.startswith((*LIBRARIES, "<"))]
    return own[-1] if own else ""


def can_reach_tools(function: Any) -> bool:
    """Whether the function's module, or one of the user's that it imports, has a `@tool`.

    If so, a trial with no recorded call made none. If not, its calls are unknown.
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
            members = (
                value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            )
            queue.extend({_module_name(member) for member in list(members)[:1000]} - seen)
    return False


def _module_name(value: Any) -> str:
    try:
        return str(value.__name__ if isinstance(value, ModuleType) else value.__module__)
    except Exception:  # A proxy, such as a web framework's `request`, may raise anything.
        return ""
