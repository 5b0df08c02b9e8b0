import shutil

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def test_a_simulated_user_has_the_same_conversations_on_a_cluster(project, cluster):
    shutil.copytree(ROOT / "examples/support", project.folder, dirs_exist_ok=True)

    def conversations(**flags):
        rows = project.run("suite.yaml", variant="hasty", trials=3, **flags).rows
        return [(row["status"], row["trace"]["messages"], row["trace"]["user"]["ended"]) for row in rows]

    assert conversations(dask=cluster.address) == conversations()
