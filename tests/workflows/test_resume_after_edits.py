"""`--resume` never joins the trials of two different agents."""

import json
import sys

import pytest

FILES = {
    "bot.py": """
        import os, pathlib, nofluke, helper

        def answer(_):
            from shop import prices
            with open("log.txt", "a") as log:
                log.write("called")
            prompt = (pathlib.Path(__file__).parent / "prompts" / "system.md").read_text()
            return nofluke.Trace(prompt + helper.WORD + prices.WORD, cost=1)
    """,
    "helper.py": "from deeper import WORD",
    "deeper.py": "WORD = 'a'",
    "shop/__init__.py": "",
    "shop/prices.py": "WORD = 'b'",
    "prompts/system.md": "Be kind.",
    "log.txt": "",
    "unrelated.py": "",
    "script.py": "import deeper\nprint('{\"cost\": 1}')",
}
COMMAND = {"command": [sys.executable, "script.py"], "format": "json", "cost_at": "cost"}


def stopped_half_way(project, agent="bot.py:answer", **settings):
    for name, text in FILES.items():
        project.write(name, text)
    suite = {"agent": agent, "trials": 4, "cases": [{"input": "a", "checks": [{"not_contains": "sorry"}]}]}
    project.write("suite.yaml", json.dumps(suite | settings))
    assert project.cli("run", "suite.yaml", "--max-cost", 2).code == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "edited"),
    [
        ("bot.py:answer", "deeper.py"),
        ("bot:answer", "shop/prices.py"),
        ({"python": "bot.py:answer", "isolate": True}, "prompts/system.md"),
        (COMMAND, "deeper.py"),
    ],
)
def test_an_edited_helper_or_prompt_is_refused_until_the_edit_is_undone(project, agent, edited):
    stopped_half_way(project, agent)
    project.write(edited, "WORD = 'sorry'")

    done = project.cli("run", "--resume", "latest")

    assert done.code == 2
    assert f"the file {edited} changed" in done.err
    project.write(edited, FILES[edited])
    assert project.cli("run", "--resume", "latest").code == 0


@pytest.mark.slow
def test_the_agents_own_log_another_file_and_the_concurrency_may_change(project):
    stopped_half_way(project, concurrency=1)
    project.write("unrelated.py", "print()")
    project.write("log.txt", "")
    suite = project.folder / "suite.yaml"
    suite.write_text(suite.read_text().replace('"concurrency": 1', '"concurrency": 2'))

    assert project.cli("run", "--resume", "latest").code == 0
