"""A new kind of agent is one file and one line, and every part of nofluke then knows it."""

import pytest
from extending import extend_package

PHRASEBOOK = '''
    """The `phrasebook` agent, which looks its answers up in a file."""

    import json
    from dataclasses import dataclass
    from typing import Any, ClassVar

    from nofluke.core.protocols import Agent, FieldRole


    @dataclass(kw_only=True)
    class PhrasebookAgent(Agent):
        """Answers from a JSON file, after its `greeting`."""

        key = main = "phrasebook"
        field_roles: ClassVar = {"phrasebook": FieldRole.PATH}
        phrasebook: str
        greeting: str = ""

        def prepare(self, workspace):
            self._phrases = json.loads((workspace.folder / self.phrasebook).read_text())

        async def answer(self, context):
            context.trace.output = self.greeting + self._phrases[context.case.input]
'''


@pytest.fixture
def extended(project, tmp_path, monkeypatch):
    extend_package(
        tmp_path / "site",
        monkeypatch,
        file="agents/phrasebook.py",
        source=PHRASEBOOK,
        table="agents/kinds.py",
        after='"recorded":',
        line='    "phrasebook": "nofluke.agents.phrasebook:PhrasebookAgent",',
    )
    project.write("evals/phrases.json", '{"tea": "chai", "milk": "doodh"}')
    project.write(
        "evals/suite.yaml",
        """
        agent: {phrasebook: phrases.json, greeting: "> "}
        checks: [{equals: $expected}]
        cases:
          - {id: tea, input: tea, expected: "> chai"}
          - {id: milk, input: milk, expected: "> leche"}
        """,
    )
    return project


@pytest.mark.slow
def test_a_new_kind_runs_and_is_copied_with_its_paths_and_is_in_the_schema(extended):
    run = extended.cli("run", "evals/suite.yaml", "--trials", "1", "--name", "first")
    kept = extended.cli("keep", "first", "milk", "--to", "kept.yaml")

    assert "1 passed, 1 failed" in run.out
    assert "'> doodh', expected '> leche'" in run.out
    assert kept.code == 0, kept.err
    assert "phrasebook: evals/phrases.json" in (extended.folder / "kept.yaml").read_text()
    assert "Answers from a JSON file" in extended.cli("schema").out
