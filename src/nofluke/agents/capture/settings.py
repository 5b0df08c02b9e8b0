"""The settings of an agent whose model calls can be captured."""

from dataclasses import dataclass
from typing import Any

from nofluke.core.errors import NoflukeError
from nofluke.core.protocols import Agent
from nofluke.traces.prices import Price


@dataclass(kw_only=True)
class CapturableAgent(Agent):
    """An agent that finds its provider through environment variables, which nofluke can set."""

    capture: bool = False
    price: Price | None = None

    @classmethod
    def records_calls(cls, fields: dict[str, Any]) -> bool:
        return bool(fields.get("capture"))

    def check_capture(self, env: dict[str, str]) -> None:
        """Raise NoflukeError if the calls could not be forwarded. `env` is the agent's own variables."""
        if self.capture:
            from nofluke.agents.capture.upstream import check_upstreams

            check_upstreams(env)
        elif self.price is not None:
            raise NoflukeError("`price` applies to captured model calls", "add `capture: true`, or remove it")
