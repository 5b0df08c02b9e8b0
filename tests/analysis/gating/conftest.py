"""A simulated agent whose answer says, for each check, whether to pass it."""

from dataclasses import dataclass

import pytest

import nofluke
from nofluke import Case, Suite
from nofluke.store.store import store_path
from nofluke.workflows.baselines.save_run import save_baseline


@dataclass
class Team:
    """A project with a baseline. A case is given as the share of its trials that get each field right."""

    project: object

    def suite(self, rates, checks=("a", "b"), gate=None, **keys):
        async def answer(question):
            index, shares = nofluke.current().index, by_question[question]
            if not _is_right(index, shares.get("alive", 1)):
                raise RuntimeError("crashed")
            right = {name: _is_right(index, shares.get(name, 1)) for name in "abc"}
            return right | {"value": shares.get("value", 1)}

        questions = {case: shares.get("question", case) for case, shares in rates.items()}
        by_question = {questions[case]: shares for case, shares in rates.items()}
        written = [
            {"equals": True, "at": one, "name": one} if isinstance(one, str) else one for one in checks
        ]
        cases = [Case(id=case, input=question) for case, question in questions.items()]
        gate = {"baseline": "base.json"} | (gate or {})
        return Suite(**{"trials": 20} | keys, agent=answer, checks=written, cases=cases, gate=gate)

    def run(self, *suite, options=None, **keys):
        return self.project.run(self.suite(*suite, **keys), **options or {})

    def save(self, *suite, **keys):
        run = self.run(*suite, **keys)
        save_baseline(run.id, store_path(None), self.project.folder / "base.json")
        return run


def _is_right(index, share):
    """Spread the failures evenly over the trials."""
    return int((index + 1) * share) > int(index * share)


@pytest.fixture
def team(project):
    return Team(project)
