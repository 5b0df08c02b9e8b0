"""The user's own modules: found before a library of the same name, and seen again once edited."""

import subprocess
import sys

import pytest

SUITE = """
    agent: {agent}
    trials: 2
    cases: [{{input: a, checks: [{{equals: hi}}, {{regex: h.}}]}}]
"""


@pytest.mark.slow
@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("folder", [".", "evals"])
def test_a_module_beside_the_agent_comes_before_a_library_that_keeps_its_own(project, folder, isolate):
    project.write(f"{folder}/secrets.py", "FIRST = 'h'")  # We have imported these two,
    project.write(f"{folder}/typer.py", "SECOND = 'i'")
    project.write(f"{folder}/statistics/__init__.py", "")  # and may import this one later.
    project.write(f"{folder}/statistics/words.py", "from secrets import FIRST")
    project.write(
        f"{folder}/bot.py",
        """
        import statistics.words

        def answer(_):
            import numpy.random  # It needs Python's own `secrets`.
            from typer import SECOND
            return statistics.words.FIRST + SECOND
        """,
    )
    agent = f"{{python: 'bot.py:answer', isolate: {str(isolate).lower()}}}"

    done = project.cli("run", project.write(f"{folder}/suite.yaml", SUITE.format(agent=agent)))

    assert done.code == 0, done.out + done.err


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["queue:answer", "queue.py:answer", "shop/bot.py:answer"])
def test_a_module_with_a_librarys_name_and_its_package_can_still_use_that_library(project, agent):
    bot = "import queue\ndef answer(_): return queue.Queue and 'hi'"
    project.write("queue.py" if "queue" in agent else "shop/bot.py", bot)
    project.write("shop/__init__.py", "")
    project.write("shop/queue.py", "")

    done = project.cli("run", project.write("suite.yaml", SUITE.format(agent=agent)))

    assert done.code == 0, done.out + done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "bot", "helper"),
    [
        ("bot.py:answer", "from helper import WORD\ndef answer(_): return WORD", "helper.py"),
        ("bot:answer", "def answer(_):\n    import helper\n    return helper.WORD", "helper.py"),
        ("bot.py:answer", "from shop import words\ndef answer(_): return words.WORD", "shop/words.py"),
    ],
)
def test_a_notebook_sees_an_edited_helper(project, agent, bot, helper):
    project.write("bot.py", bot)
    project.write("shop/__init__.py", "")
    project.write("suite.yaml", SUITE.format(agent=agent))
    notebook = f"""
        import pathlib, nofluke

        for word in ("hi", "ho", "hi"):
            pathlib.Path({helper!r}).write_text(f"WORD = {{word!r}}")
            print(nofluke.run("suite.yaml").verdict)
    """

    done = subprocess.run(
        [sys.executable, project.write("cells.py", notebook)], capture_output=True, text=True
    )

    assert done.stdout.split() == ["passed", "failed", "passed"], done.stderr


def test_module_state_lasts_from_run_to_run_while_nothing_is_edited(project):
    project.write("helper.py", "CALLS = []")
    project.write(
        "bot.py", "import helper\ndef answer(_): return helper.CALLS.append(1) or len(helper.CALLS)"
    )
    suite = "agent: bot.py:answer\ntrials: 1\ncases: [{input: a, checks: [{equals: 2}]}]"

    assert [project.run(suite).verdict for _ in range(2)] == ["failed", "passed"]
