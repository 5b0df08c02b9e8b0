import json

from nofluke.features.monitor.memory import load_memory, save_memory
from nofluke.store.store import Store

RELEASED = {
    "evidence": {"baseline": "b", "pools": {}, "fallen": ["c1"], "checks": {}},
    "incident": {"id": "0a1b2c3d4e", "since": 10.0, "told": 20.0, "severity": "critical", "kinds": ["gate"]},
    "outbox": [{"document": {"event": "started"}, "delivered_to": ["a"]}],
}


def test_the_released_memory_is_read_and_written_back_with_the_same_keys(tmp_path):
    with Store(tmp_path / "runs.db", create=True) as store:
        with store.writing() as db:
            db.execute("INSERT INTO monitor VALUES ('suite.yaml', ?)", [json.dumps(RELEASED)])

        memory = load_memory(store, "suite.yaml")
        save_memory(store, "suite.yaml", memory)

        ((record,),) = store.query("SELECT record FROM monitor")
    assert (memory.incident.since, memory.incident.last_alert) == (10, 20)
    assert json.loads(record) == RELEASED
