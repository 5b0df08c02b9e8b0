"""Test AI agents many times over, and tell a real change from luck.

The names in `__all__` here and in `nofluke.checks` are the public API. The rest is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nofluke import checks
    from nofluke.core.case import Case
    from nofluke.core.errors import NoflukeError, Ungraded
    from nofluke.core.live import current, tool
    from nofluke.core.score import Score
    from nofluke.core.suite import Suite
    from nofluke.core.trace import ToolCall, Trace
    from nofluke.features.ab.assignment import assign
    from nofluke.features.prompt_spec.api import run_spec
    from nofluke.workflows.api import Comparison, Run, arun, compare, run
    from nofluke.workflows.expect import expect

__all__ = [
    "Case",
    "Comparison",
    "NoflukeError",
    "Run",
    "Score",
    "Suite",
    "ToolCall",
    "Trace",
    "Ungraded",
    "arun",
    "assign",
    "checks",
    "compare",
    "current",
    "expect",
    "run",
    "run_spec",
    "tool",
]

# Loaded on first use: an agent in production that only wants `@nofluke.tool` pays for nothing else.
_HOMES = {
    "Case": "core.case",
    "NoflukeError": "core.errors",
    "Comparison": "workflows.api",
    "compare": "workflows.api",
    "Run": "workflows.api",
    "Score": "core.score",
    "Suite": "core.suite",
    "ToolCall": "core.trace",
    "Trace": "core.trace",
    "Ungraded": "core.errors",
    "arun": "workflows.api",
    "assign": "features.ab.assignment",
    "current": "core.live",
    "expect": "workflows.expect",
    "run": "workflows.api",
    "run_spec": "features.prompt_spec.api",
    "tool": "core.live",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "checks":
            return import_module("nofluke.checks")
        if name not in _HOMES:
            raise AttributeError(f"module 'nofluke' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"nofluke.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
