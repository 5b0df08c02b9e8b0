"""The Python in the manual and the examples passes mypy and pyright, and a wrong use of the API does not."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
HEADER = """
from pathlib import Path
import nofluke
from nofluke import Case, Gate, Suite, checks
"""
RIGHT = """
Suite(agent="bot.py:answer", gate={"pass_rate": 0.9}, alerts=["https://example.com"], monitor={"keep": 9})
Suite(agent=str, judge="openai:m", cases=[Case(tags="a")], checks=(checks.IsJson(), {"contains": "a"}))
Gate(pass_at_k={"k": 3, "min": 0.9}, drift={"cost": 0.2}, baseline=Path("a.json"))
checks.Called("search", times=2), checks.NotCalled("search", times={"min": 2})
checks.Called("a", times="$expected")
checks.MaxLength("$expected", weight="$meta.weight", ignore_case="$meta.loose")
checks.NotMaxCost("$meta.limit")
checks.OneOf("$expected"), checks.Command("$meta.run", timeout=3), checks.Similar("a", min="$meta.min")
checks.Calls("$expected", only="a"), checks.CalledInOrder(["a", {"tool": "b"}]), checks.Judge(scale=[1, 5])
checks.AnyOf([checks.Regex("a"), lambda context: True])
checks.Python(lambda context: context.trial.index > 0)
agent: nofluke.AgentLike = {"model": "openai:m"}
shared: list[nofluke.CheckLike] = [checks.Contains("a"), checks.NotContains("b")]
trial: nofluke.Trial = nofluke.current()
run: nofluke.Run = nofluke.run(Suite(agent=agent, checks=shared), trials="auto")
rates: list[float | None] = [run.cost, run.cases[0].pass_rate, run.checks["a"].mean, run.trials[0].score]
ranges: nofluke.Intervals | None = nofluke.load("latest", store=Path("a.db")).intervals
some: list[nofluke.FinishedTrial] = [*run.cases[0].trials, *run.trials[:2]]
grade: nofluke.CheckResult = run.trials[0].checks[0]
run.to_pandas().groupby("case")["passed"].mean()
again: nofluke.Run = nofluke.regrade(run, Suite(agent=str), baseline=run, out=["a.csv"])
saved: bool = nofluke.accept("suite.yaml", case=["a"], all=False, trials=20).saved
kappa: float | None = nofluke.calibrate(run, min_agreement=0.9).kappa
""".strip().splitlines()
WRONG = """
Suite(agent=42)
Suite(cases=[])
Suite(agent=str, trails=3)
Suite(agent=str, gate=0.9)
Suite(agent=str, checks=["is_json"])
Suite(agent=str, cases=["hello"])
Case(inptu="a")
Gate(pass_rat=0.9)
checks.Called("search", tiems=2)
checks.Called("search", times=2.5)
checks.Called("search", at="a")
checks.NotContains("a", ignorecase=True)
checks.MaxLength([1])
checks.Contians("a")
nofluke.rnu("suite.yaml")
nofluke.run("suite.yaml", trails=3)
nofluke.expect("a", 42)
nofluke.current().sead
nofluke.load().cases[0].pass_rat
nofluke.load().trials[0].status.uper()
nofluke.load().checks["a"].mean + 1
nofluke.load().to_pandas().shape.rows
nofluke.regrade("latest", trials=3)
nofluke.accept("suite.yaml", trials="many")
""".strip().splitlines()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with a file for each block of Python, each example, and each line above."""
    folder = tmp_path_factory.mktemp("typed")
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        name = re.sub(r"\W", "_", str(page.relative_to(ROOT)))
        for number, code in enumerate(PYTHON_BLOCK.findall(page.read_text())):
            (folder / f"{name}_{number}.py").write_text(code)
    for path in (ROOT / "examples").rglob("*.py"):
        is_unique = not (folder / path.name).exists()  # If so, another file may import it by its name.
        shutil.copy(path, folder / (path.name if is_unique else f"{path.parent.name}_{path.name}"))
    (folder / "right.py").write_text(HEADER + "\n".join(RIGHT))
    for number, line in enumerate(WRONG):
        (folder / f"wrong_{number}.py").write_text(HEADER + line)
    return folder


def run_module(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True
    ).stdout


def mypy_errors(folder):
    # As strict as it goes, but an example need not annotate everything.
    flags = ["--strict", "--allow-untyped-defs", "--allow-incomplete-defs", "--allow-untyped-calls"]
    printed = run_module(folder, "mypy", *flags, f"--cache-dir={ROOT / '.mypy_cache/manual'}", ".")
    return re.findall(r"^(\w+)\.py:(\d+: error: .*)", printed, re.MULTILINE)


def pyright_errors(folder):
    # With --outputjson, pyright does not ask online for its newest version.
    report = json.loads(run_module(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, "."))
    errors = [one for one in report["generalDiagnostics"] if one["severity"] == "error"]
    return [(Path(one["file"]).stem, one["message"]) for one in errors]


@pytest.mark.parametrize("errors_of", [mypy_errors, pyright_errors])
def test_only_the_wrong_uses_are_rejected(folder, errors_of):
    errors = errors_of(folder)

    assert [f"{name}: {message}" for name, message in errors if not name.startswith("wrong_")] == []
    rejected = {name for name, _ in errors}
    assert [line for number, line in enumerate(WRONG) if f"wrong_{number}" not in rejected] == []
