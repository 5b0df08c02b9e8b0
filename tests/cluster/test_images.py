import json

import pytest
from media import PNG, base64
from servers import completion

pytestmark = pytest.mark.slow
pytest_plugins = ["servers"]


def test_a_worker_sends_a_cases_image_to_the_agent_and_the_judge(project, cluster, serve):
    agent, judge = serve(completion("a cat")), serve(completion('{"reason": "so it is", "pass": true}'))
    project.write("photos/cat.png", PNG)
    suite = {"agent": agent.agent(), "judge": judge.agent(), "checks": [{"judge": {"reference": "a cat"}}]}
    suite["cases"] = [{"input": "Look.", "files": ["photos/cat.png"]}]

    run = project.run(project.write("suite.yaml", json.dumps(suite)), trials=2, dask=cluster.address)

    assert run.verdict == "passed"
    assert [request.text.count(base64(PNG)) for request in agent.requests + judge.requests] == [1] * 4
