"""Agent kinds that other packages add. A plugin's `answer` method is called like a Python agent."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from nofluke.agents.python import PythonAgent
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent
from nofluke.files.python.plugins import instantiate, plugin_class


@dataclass(kw_only=True)
class _PluginAgent(PythonAgent):
    main = "settings"
    python: Any = None
    settings: Any

    @classmethod
    def system_path(cls, fields: dict[str, Any]) -> tuple[str, ...]:
        return ()

    def prepare(self, workspace: Workspace) -> None:
        self.python = instantiate(plugin_class("agents", self.key), self.key, self.settings).answer
        super().prepare(workspace)


@cache
def plugin_agent(name: str) -> type[Agent]:
    return type("PluginAgent", (_PluginAgent,), {"key": name})
