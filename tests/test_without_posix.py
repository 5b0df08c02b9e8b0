"""Every command, in a Python that lacks what Windows lacks."""

import json
import re
import shutil
from urllib.request import HTTPCookieProcessor, build_opener

import pytest
from servers import completion
from support import ROOT

pytest_plugins = ["servers"]

HIDE = """
import os, signal, sys
import asyncio, subprocess  # On Windows these have other means, which cannot be had here.

for module in "fcntl grp pty pwd resource termios tty".split():
    sys.modules[module] = None
for name in "fork forkpty killpg setsid setpgid getpgid getpgrp getuid geteuid register_at_fork".split():
    delattr(os, name)
for name in "SIGKILL SIGHUP SIGQUIT SIGALRM SIGUSR1 SIGUSR2 SIGSTOP SIGCONT alarm setitimer".split():
    delattr(signal, name)
"""
CASES = "trials: 2\ncases: [{id: a, input: Hi, checks: [{contains: 'yes'}]}]\n"
# In the order in which they build on each other, with the exit code of each.
WORKING = [
    ("init new", 0),
    ("run s.yaml --name first --out report.html", 1),
    ("show", 1),
    ("history", 0),
    ("baseline --out b.json", 0),
    ("accept s.yaml --baseline accepted.json", 0),
    ("regrade first", 1),
    ("audit s.yaml first", 0),
    ("compare first latest", 3),
    ("keep first a --to kept.yaml", 0),
    ("run human.yaml", 3),
    ("label --out labels.csv", 0),
    ("calibrate judged.csv", 0),
    ("test spec.yaml", 0),
    ("skill skill/release-notes --suite skill/suite.yaml --seed 1", 0),
    ("optimize optimize/suite.yaml --rounds 1 --trials 2 --seed 1", 1),
    ("ab events.csv --metric bought", 0),
    ("prune --keep 1", 0),
    ("schema", 0),
]
REFUSED = [
    "bisect s.yaml --good HEAD~",
    "run s.yaml --against HEAD",
    "monitor s.yaml --once",
    "run command.yaml",
    "run check.yaml",
    "run isolated.yaml",
]


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.write("hide/sitecustomize.py", HIDE).parent))
    project.write("bot.py", "def answer(_): return 'no'")
    project.write("s.yaml", f"agent: bot.py:answer\n{CASES}")
    return project


def test_no_command_is_left_out(project):
    tried = {words.split()[0] for words in [*dict(WORKING), *REFUSED, "view"]}

    assert tried == set(re.findall(r"^  ([a-z]+)  ", project.cli("--help").out, re.M))


@pytest.mark.slow
def test_the_commands_that_need_no_posix_work(project, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(completion("Be brief.")).url)
    for example in ("skill", "optimize"):
        shutil.copytree(ROOT / "examples" / example, project.folder / example)
    project.write("human.yaml", "agent: bot.py:answer\ncases: [{input: Hi, checks: [{human: Is it kind}]}]")
    project.write("judged.csv", "human,judge\n" + "pass,pass\nfail,fail\n" * 30)
    project.write("events.csv", "arm,bought\n" + "control,1\ncontrol,0\nnew,1\nnew,0\n" * 50)
    spec = {"agent": {"model": "gpt-4o", "systemPrompt": "Help."}}
    benchmark = {"name": "a", "messages": [{"role": "user", "content": "Hi"}]}
    criteria = [{"key": "brief", "type": "custom", "evaluator": "grade.py:grade"}]
    project.write("grade.py", "def grade(*_): return True")
    project.write(
        "spec.yaml", json.dumps(spec | {"benchmarks": [benchmark | {"evaluationCriteria": criteria}]})
    )

    for words, code in WORKING:
        done = project.cli(*words.split())
        assert done.code == code, f"{words}\n{done.out}{done.err}"
    assert "input: Hi" in (project.folder / "kept.yaml").read_text()
    assert not list(project.folder.glob(".*.lock"))


@pytest.mark.slow
def test_the_viewer_serves(project):
    project.cli("run", "s.yaml")
    process = project.start("view")
    try:
        address = next(word for word in process.stdout.readline().split() if word.startswith("http://"))
        with build_opener(HTTPCookieProcessor).open(address) as page:
            assert page.status == 200
    finally:
        process.terminate()
        project.finish(process)


@pytest.mark.slow
@pytest.mark.parametrize("words", REFUSED)
def test_the_rest_say_that_they_need_posix(project, words):
    project.write("command.yaml", f"agent: {{command: [cat]}}\n{CASES}")
    project.write("check.yaml", f"agent: bot.py:answer\nchecks: [{{command: [cat]}}]\n{CASES}")
    project.write("isolated.yaml", f"agent: {{python: 'bot.py:answer', isolate: true}}\n{CASES}")

    done = project.cli(*words.split())

    assert (done.code, "POSIX" in done.err) == (2, True), done.err
