"""A check from another package. It is graded as a Python check is."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from nofluke.checks.base import Check, negated
from nofluke.checks.code import Python
from nofluke.core.config import given
from nofluke.core.parts import Workspace
from nofluke.files.plugins import plugin_method, plugins


@dataclass(kw_only=True)
class _PluginCheck(Python):
    main = "settings"
    function: Any = None
    settings: Any

    def prepare(self, workspace: Workspace) -> None:
        self.function = plugin_method("checks", self.key.removeprefix("not_" * self.negated), self.settings)
        super().prepare(workspace)

    def default_name(self) -> str:
        return self.key

    def identity(self) -> Any:
        return {**given(self), "function": self._source}


@cache
def plugin_checks() -> dict[str, type[Check]]:
    classes: list[type[Check]] = [
        type("PluginCheck", (_PluginCheck,), {"key": name}) for name in plugins("checks")
    ]
    return {cls.key: cls for plain in classes for cls in (plain, negated(plain))}
