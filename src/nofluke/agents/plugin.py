"""A kind of agent from another package. It is called as a Python agent is."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from nofluke.agents.python import PythonAgent
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent
from nofluke.files.plugins import instantiate, plugin_class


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
