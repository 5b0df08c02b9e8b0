"""What the monitor stores about a suite between rounds. The keys written here are a stored format."""

import json
from dataclasses import dataclass, field
from typing import Any

from nofluke.features.monitor.delivery import PendingAlert
from nofluke.features.monitor.incidents import Incident
from nofluke.store.store import Store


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
        memory.incident = Incident(
            saved["id"], saved["since"], saved["told"], saved["severity"], saved["kinds"]
        )
    return memory


def save_memory(store: Store, suite: str, memory: Memory) -> None:
    outbox = [{"document": alert.document, "delivered_to": alert.delivered_to} for alert in memory.outbox]
    stored: dict[str, Any] = {"evidence": memory.evidence, "incident": None, "outbox": outbox}
    if incident := memory.incident:
        stored["incident"] = {
            "id": incident.id,
            "since": incident.since,
            "told": incident.last_alert,
            "severity": incident.severity,
            "kinds": incident.kinds,
        }
    with store.writing() as db:
        db.execute("INSERT OR REPLACE INTO monitor VALUES (?, ?)", (suite, json.dumps(stored)))
