import shutil

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def test_a_classifier_has_the_same_results_on_a_cluster(project, cluster):
    shutil.copytree(ROOT / "examples/classifier", project.folder, dirs_exist_ok=True)

    def classification(**flags):
        return project.run("suite.yaml", seed=1, trials=2, **flags).to_dict()["classification"]

    assert classification(dask=cluster.address) == classification()
