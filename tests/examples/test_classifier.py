import shutil

import pytest
from support import ROOT


def run_with(project, forgets):
    shutil.copytree(ROOT / "examples/classifier", project.folder, dirs_exist_ok=True)
    suite = (project.folder / "suite.yaml").read_text()
    return project.run(suite.replace("forgets: []", f"forgets: {forgets}"), seed=1).to_dict()


def test_the_example_passes_although_it_makes_mistakes(project):
    run = run_with(project, "[]")

    assert run["verdict"] == "passed"
    assert list(run["classification"]["classes"]) == ["account", "billing", "cards", "fraud"]
    assert 0.8 <= run["classification"]["classes"]["fraud"]["recall"]["value"] < 1


def test_the_class_gate_catches_a_fall_that_the_pass_rate_allows(project):
    run = run_with(project, "[someone, scam]")

    missed = [gate["reason"] for gate in run["gates"] if gate["verdict"] != "passed"]
    assert run["verdict"] == "failed"
    assert len(missed) == 1
    assert missed[0].startswith("the recall of class fraud is")


@pytest.mark.slow
def test_the_guide_shows_what_the_example_prints(project):
    page = (ROOT / "docs/guides/classifiers.md").read_text()
    shown = page.partition("suite.yaml --seed 1\n")[2].partition("```")[0]

    out = project.cli("run", ROOT / "examples/classifier/suite.yaml", "--seed", 1).out

    assert "Confusion" in shown
    assert shown in out
