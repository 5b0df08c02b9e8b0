import pytest
from workflows.accept.team import BOT, Team


@pytest.fixture
def team(project, monkeypatch):
    """A team with three cases, and no baseline yet."""
    monkeypatch.setenv("CALLS", str(project.folder / "calls.log"))
    project.write("bot.py", BOT)
    return Team(project, [{"id": f"c{number}", "input": f"q{number}"} for number in range(3)])
