import shutil

import pytest
from support import ROOT


@pytest.fixture
def suite(project):
    shutil.copytree(ROOT / "examples/rag", project.folder, dirs_exist_ok=True)
    return project.folder / "suite.yaml"


def test_the_example_passes(project, suite):
    run = project.run(suite, seed=1)

    assert (run.verdict, run.pass_rate) == ("passed", 1)


def test_an_invented_sentence_fails_it_and_is_quoted(project, suite):
    run = project.run(suite, seed=1, variant="inventive")

    assert run.verdict == "failed"
    assert all("also gets a free helmet" in row["reason"] for row in run.rows if row["status"] != "passed")


@pytest.mark.slow
def test_a_retriever_that_ranks_backwards_fails_it(project, suite):
    project.write("app.py", (project.folder / "app.py").read_text().replace("-relevance(", "relevance("))

    run = project.run(suite, seed=1)

    assert run.verdict == "failed"
    assert run.rows[0]["reason"].startswith("retrieved: recall@2 is 0")
