"""What the monitor of each suite remembers from round to round."""

import json
from typing import Any

from nofluke.store.store import Store


def memory_of(store: Store, suite: str) -> dict[str, Any]:
    rows = list(store.query("SELECT record FROM monitor WHERE suite = ?", suite))
    return json.loads(rows[0][0]) if rows else {}


def put_memory(store: Store, suite: str, memory: dict[str, Any]) -> None:
    with store.writing() as db:
        db.execute("INSERT OR REPLACE INTO monitor VALUES (?, ?)", (suite, json.dumps(memory)))
