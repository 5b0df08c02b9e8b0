"""Checks and agents from another package, which pip really installs."""

import subprocess
import sys

import pytest
from support import ROOT

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, EXAMPLE], check=True)
    return target


@pytest.fixture
def run(project, installed, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed))
    suite = (EXAMPLE / "suite.yaml").read_text()
    return lambda old="", new="": project.cli("run", project.write("suite.yaml", suite.replace(old, new)))


@pytest.mark.slow
def test_a_suite_names_them_as_it_names_ours(project, run):
    failed = run("times: 2", "times: 3")

    assert (run().code, failed.code) == (0, 1)
    assert "max_words: 6 words, and 4 are allowed" in failed.out
    assert "max_words" in project.cli("schema").json["definitions"]["check"]["properties"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("times", "tmes", "suite.yaml:2: `parrot` has no setting 'tmes'\n  fix: did you mean times?"),
        ("expected: 4", "expected: many", "max_words should be a whole number, but is 'many'"),
        ("- max_words", "- max_wrods", "did you mean max_words?"),
    ],
)
def test_their_settings_are_checked_before_any_call(run, old, new, message):
    refused = run(old, new)

    assert refused.code == 2
    assert message in refused.err
