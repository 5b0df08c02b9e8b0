"""The examples teach suites that simple wrong answers do not pass."""

import shutil

import pytest
from support import ROOT

import nofluke


@pytest.mark.parametrize("suite", ["support/suite.yaml", "pytest/loans.eval.yaml", "chat/suite.yaml"])
def test_no_answer_that_needs_no_agent_passes(project, suite):
    folder, name = suite.split("/")
    shutil.copytree(ROOT / "examples" / folder, project.folder, dirs_exist_ok=True)

    assert nofluke.audit(name).floors == {"empty": 0, "refusal": 0, "echo": 0, "all_expected": 0}


@pytest.mark.parametrize("suite", ["support/suite.yaml", "pytest/loans.eval.yaml"])
def test_no_edit_of_a_right_answer_passes(project, suite):
    folder, name = suite.split("/")
    shutil.copytree(ROOT / "examples" / folder, project.folder, dirs_exist_ok=True)

    assert nofluke.audit(name, project.run(name, trials=2, seed=1)).fooled == {}
