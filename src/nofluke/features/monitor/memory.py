"""What the monitor stores about a suite between rounds. The keys written here are a stored format."""

import json
from dataclasses import dataclass, field
from typing import Any

from nofluke.features.monitor.delivery import PendingAlert
from nofluke.features.monitor.incidents import Incident
from nofluke.store.store import Store

# The field of an Incident that each stored key holds.
_INCIDENT = {"id": "id", "since": "since", "told": "last_alert", "severity": "severity", "kinds": "kinds"}


@dataclass
class Memory:
    evidence: dict[str, Any] = field(default_factory=dict)  # From `RoundEvidence.to_stored`.
    incident: Incident | None = None
    outbox: list[PendingAlert] = field(default_factory=list)


def load_memory(store: Store, suite: str) -> Memory:
    rows = list(store.query("SELECT record FROM monitor WHERE suite = ?", suite))
    stored = json.loads(rows[0][0]) if rows else {}
    outbox = [PendingAlert(alert["document"], alert["delivered_to"]) for alert in stored.get("outbox", [])]
    memory = Memory(stored.get("evidence", {}), None, outbox)
    if saved := stored.get("incident"):
        memory.incident = Incident(**{name: saved[key] for key, name in _INCIDENT.items()})
    return memory


def save_memory(store: Store, suite: str, memory: Memory) -> None:
    outbox = [{"document": alert.document, "delivered_to": alert.delivered_to} for alert in memory.outbox]
    incident = memory.incident and {key: getattr(memory.incident, name) for key, name in _INCIDENT.items()}
    stored = {"evidence": memory.evidence, "incident": incident, "outbox": outbox}
    with store.writing() as db:
        db.execute("INSERT OR REPLACE INTO monitor VALUES (?, ?)", (suite, json.dumps(stored)))
