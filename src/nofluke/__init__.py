"""Test AI agents many times over, and tell a real change from luck.

The names in `__all__` here and in `nofluke.checks` are the public API. The rest is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nofluke import checks
    from nofluke.core.case import Case
    from nofluke.core.errors import NoflukeError, Ungraded
    from nofluke.core.gate import Gate
    from nofluke.core.hints import AgentLike, CheckLike
    from nofluke.core.score import CheckResult, Score
    from nofluke.core.suite import Suite
    from nofluke.core.tool_log import tool
    from nofluke.core.trace import ToolCall, Trace
    from nofluke.core.trial import Trial, current
    from nofluke.features.ab.assignment import assign
    from nofluke.features.audit.api import Audit, audit
    from nofluke.features.calibrate.api import Calibration, calibrate
    from nofluke.features.prompt_spec.api import run_spec
    from nofluke.reports.objects import CaseSummary, CheckSummary, FinishedTrial, Intervals
    from nofluke.workflows.api import accept, arun, compare, load, regrade, run
    from nofluke.workflows.api_results import BaselineUpdate, Comparison, Run
    from nofluke.workflows.expect import expect

# Each name is imported on first use, so that an agent that only wants `@nofluke.tool` loads nothing else.
_MODULES = {
    "core.case": ["Case"],
    "core.errors": ["NoflukeError", "Ungraded"],
    "core.gate": ["Gate"],
    "core.hints": ["AgentLike", "CheckLike"],
    "core.tool_log": ["tool"],
    "core.trial": ["Trial", "current"],
    "core.score": ["CheckResult", "Score"],
    "core.suite": ["Suite"],
    "core.trace": ["ToolCall", "Trace"],
    "features.ab.assignment": ["assign"],
    "features.audit.api": ["Audit", "audit"],
    "features.calibrate.api": ["Calibration", "calibrate"],
    "features.prompt_spec.api": ["run_spec"],
    "reports.objects": ["CaseSummary", "CheckSummary", "FinishedTrial", "Intervals"],
    "workflows.api": ["accept", "arun", "compare", "load", "regrade", "run"],
    "workflows.api_results": ["BaselineUpdate", "Comparison", "Run"],
    "workflows.expect": ["expect"],
}

__all__ = ["AgentLike", "Case", "CheckLike", "Comparison", "Gate", "NoflukeError", "Run", "Score", "Suite"]
__all__ += ["ToolCall", "Trace", "Trial", "Ungraded"]
__all__ += ["BaselineUpdate", "CaseSummary", "CheckResult", "CheckSummary", "FinishedTrial", "Intervals"]
__all__ += ["accept", "arun", "assign", "checks", "compare", "current", "expect", "load", "regrade", "run"]
__all__ += ["Audit", "Calibration", "audit", "calibrate", "run_spec", "tool"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "checks":
            return import_module("nofluke.checks")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"nofluke.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'nofluke' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
