import json
from itertools import count

import pytest
from servers import completion

pytest_plugins = ["servers"]
pytestmark = pytest.mark.slow


def test_workers_record_and_replay_each_trials_own_calls(project, cluster, serve):
    numbers = count()
    server = serve(lambda _: completion(f"sent {next(numbers)}"))
    case = {"id": "a", "input": "Hi", "variations": ["Hello", "Hey"], "vary": "random"}
    keys = {"agent": server.agent(), "trials": 6, "cases": [case], "checks": [{"contains": "sent"}]}
    suite = project.write("suite.yaml", json.dumps(keys))
    first = project.run(suite, dask=cluster.address)

    again = project.run(suite, dask=cluster.address, replay=first)

    assert [row["output"] for row in again.rows] == [row["output"] for row in first.rows]
    assert (again.to_dict()["replay"]["replayed"], len(server.requests)) == (6, 6)
