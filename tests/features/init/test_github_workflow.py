import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import needs_program

from nofluke.features.init.project import write_starter

WORKFLOW = ".github/workflows/nofluke.yml"


def step(project, name):
    steps = YAML().load(project.folder / WORKFLOW)["jobs"]["nofluke"]["steps"]
    return next(step for step in steps if step.get("name", "").startswith(name))


def run_step(project, name, **variables):
    """As a runner would, with the project's own `bin` first on the path."""
    path = os.pathsep.join(
        [str(project.folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    command = ["bash", "-e", "-c", step(project, name)["run"]]
    return subprocess.run(
        command,
        env={**os.environ, **step(project, name).get("env", {}), "PATH": path, **variables},
        capture_output=True,
        text=True,
    )


@needs_program("actionlint")
def test_the_workflow_passes_actionlint(project):
    project.cli("init", "--github")

    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)

    assert (linted.returncode, linted.stdout) == (0, "")


@pytest.mark.slow
def test_its_step_gates_on_the_baseline_and_leaves_what_is_uploaded(project):
    (project.folder / ".git").mkdir()
    advice = project.cli("init", "bob's evals", "--github").out
    for command in (line for line in advice.splitlines() if line.startswith("  nofluke")):
        subprocess.run(f"{sys.executable} -m {command}", shell=True, capture_output=True)
    agent = project.folder / "bob's evals/agent.py"
    agent.write_text(agent.read_text().replace("< 0.02", "< 1"))

    ran = run_step(project, "Run")

    assert ran.returncode == 1
    assert "Worse than" in ran.stdout
    kept = {path.name for path in Path(step(project, "Keep")["with"]["path"]).iterdir()}
    assert {"report.html", "junit.xml", "runs.db"} <= kept
    assert step(project, "Keep")["if"] == "always()"


@pytest.mark.slow
def test_it_never_asks_pypi_for_nofluke(project):
    project.cli("init", "--github")
    project.write("bin/pip", '#!/bin/sh\necho "pip $*"\n').chmod(0o755)

    unset, url, folder = (
        run_step(project, "Install", NOFLUKE_SOURCE=source)
        for source in ("", "git+https://example.com/nofluke@abc", "nofluke")
    )

    assert (unset.returncode, "pip" in unset.stdout) == (2, False)
    assert url.stdout == "pip install nofluke @ git+https://example.com/nofluke@abc\n"
    assert folder.stdout == "pip install ./nofluke\n"


@pytest.mark.parametrize(
    ("suite", "extras"),
    [
        ("agent: {model: 'openai:a'}\ncases: [{input: {model: 'bmw:i3'}}]", ""),
        ("agent: {model: 'openai:a'}\nvariants: {b: {model: 'google:b', mcp: [a]}}", "[mcp,providers]"),
        ("agent: {recorded: a.xlsx}\njudge: {model: 'anthropic:a'}", "[providers,xlsx]"),
        (
            "agent: bot.py:answer\nchecks: [{any_of: [{similar: {to: a, by: embedding}}]}]",
            "[embeddings,otel]",
        ),
    ],
)
def test_it_installs_the_extras_that_the_suite_needs(project, suite, extras):
    project.write("nofluke.yaml", suite)
    project.write("bot.py", "from opentelemetry import trace")
    project.write("bin/pip", '#!/bin/sh\necho "pip $*"\n').chmod(0o755)
    write_starter(project.folder, github=True)

    url, folder = (
        run_step(project, "Install", NOFLUKE_SOURCE=one).stdout for one in ("https://a.test/n", "n")
    )

    assert (url, folder) == (
        f"pip install nofluke{extras} @ https://a.test/n\n",
        f"pip install ./n{extras}\n",
    )


@pytest.mark.parametrize(("is_package", "last"), [(True, "pip install . in evals"), (False, "httpx>=1")])
def test_it_installs_a_project_that_has_only_a_pyproject(project, is_package, last):
    (project.folder / ".git").mkdir()
    project.write("evals/pyproject.toml", '[project]\nname = "a"\ndependencies = ["httpx>=1"]\n')
    pip = '#!/bin/sh\necho "pip $* in ${PWD##*/}"\n'
    pip += f"case $2 in .) exit {int(not is_package)};; -r) cat $3; esac"
    project.write("bin/pip", pip).chmod(0o755)
    write_starter(project.folder / "evals", github=True)

    ran = run_step(project, "Install", NOFLUKE_SOURCE="n", RUNNER_TEMP=str(project.folder))

    assert (ran.returncode, ran.stdout.splitlines()[-1]) == (0, last)


@pytest.mark.slow
def test_a_suite_that_is_there_keeps_its_own_baseline_and_nothing_is_overwritten(project):
    suite = project.write("nofluke.yaml", "gate: {baseline: main.json}\n")

    assert "nofluke accept nofluke.yaml\n" in project.cli("init", "--github").out
    assert "--baseline" not in step(project, "Run")["run"]
    assert suite.read_text() == "gate: {baseline: main.json}\n"
    assert "nofluke.yml already exists" in project.cli("init", "--github").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://example.com/nofluke.git", "git+https://example.com/nofluke.git@abc"),
        ("https://token@example.com/nofluke.git", "${{ vars.NOFLUKE_SOURCE }}"),
    ],
)
def test_it_installs_the_commit_that_wrote_it_but_repeats_no_token(project, monkeypatch, url, source):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    project.write("site/nofluke-0.1.dist-info/direct_url.json", json.dumps(origin))

    project.cli("init", "--github")

    assert step(project, "Install")["env"]["NOFLUKE_SOURCE"] == source
