"""The table of row formats is the only place that knows them."""

import sys

import pytest

import nofluke.files
from nofluke.files.formats import ROW_FORMATS, RowFormat

READER = """
def read_pairs(path, query):
    for number, line in enumerate(path.read_text().splitlines(), 1):
        yield number, dict(pair.split("=") for pair in line.split())
"""


@pytest.fixture
def pairs_format(project, monkeypatch):
    """Add a format as a contributor would: one module, and one line in the table."""
    project.write("added/pairs.py", READER)
    monkeypatch.setattr(nofluke.files, "__path__", [*nofluke.files.__path__, str(project.folder / "added")])
    monkeypatch.setitem(ROW_FORMATS, ".pairs", RowFormat("pairs:read_pairs", is_table=True))
    yield
    sys.modules.pop("nofluke.files.pairs", None)


def test_a_new_format_holds_cases_recordings_and_outcomes(project, pairs_format):
    project.write("cases.pairs", "id=a input=hi expected=yes\n")
    project.write("answers.pairs", "case=a output=yes\ncase=a output=no\n")
    project.write("outcomes.pairs", "case=a passed=true\ncase=a passed=false\n")
    suite = nofluke.Suite(
        agent={"recorded": "answers.pairs"}, checks=[{"equals": "$expected"}], cases=[{"file": "cases.pairs"}]
    )

    assert nofluke.run(suite).pass_rate == 0.5
    assert nofluke.compare("outcomes.pairs", "outcomes.pairs").to_dict()["before"]["pass_rate"] == 0.5


def test_an_unknown_extension_is_told_every_format(project, pairs_format):
    project.write("cases.txt", "hi")

    message = project.refusal(nofluke.Suite(agent=str, checks=[{"equals": 1}], cases=[{"file": "cases.txt"}]))

    assert all(extension in message for extension in ROW_FORMATS)
