"""Helpers for all tests: a project folder to run nofluke in, and markers for what a test needs."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest

import nofluke

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
LIVE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
NO_DATA = "the public data sets are not in ../shared/data"
# `make test` installs these two extras, but `make test-lowest` cannot.
needs_mcp = pytest.mark.skipif(not find_spec("mcp"), reason="the `mcp` extra is not installed")
needs_providers = pytest.mark.skipif(
    not find_spec("pydantic_ai"), reason="the `providers` extra is not installed"
)


def needs_data(test):
    """Put a test in the slow tier, and skip it if the public data sets are absent."""
    return pytest.mark.slow(pytest.mark.skipif(not DATA.is_dir(), reason=NO_DATA)(test))


def needs_program(name):
    """Return a decorator that puts a test in the slow tier, and skips it if the program is not installed."""
    skip = pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")
    return lambda test: pytest.mark.slow(skip(test))


@dataclass
class Finished:
    """The exit code and output of a process."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Project:
    """A user's folder, with ways to write files in it and run nofluke on them."""

    folder: Path

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    def write_rows(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def start(self, *args):
        """Start the `nofluke` command, and return its process."""
        command = [sys.executable, "-m", "nofluke", *map(str, args)]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def finish(self, process, seconds=240):
        """Wait for a process to end, and return what it printed."""
        try:
            out, err = process.communicate(timeout=seconds)
        finally:
            process.kill()
        return Finished(process.returncode, out, err)

    def cli(self, *args):
        """Run the `nofluke` command to its end."""
        return self.finish(self.start(*args))

    def run(self, suite, **keywords):
        """Run a suite in this process, which is quicker than `cli`.

        `suite` is YAML text, a Suite or a path. Return the run, with each trial's exported row in `.rows`.
        """
        if isinstance(suite, str) and "\n" in suite:
            suite = self.write("suite.yaml", suite)
        run = nofluke.run(suite, out=self.folder / "rows.jsonl", **keywords)
        run.rows = [json.loads(line) for line in (self.folder / "rows.jsonl").read_text().splitlines()]
        return run

    def refusal(self, suite, **keywords):
        """Return the message of the error that running the suite must raise."""
        with pytest.raises(nofluke.NoflukeError) as refused:
            self.run(suite, **keywords)
        return str(refused.value)

    def trial(self, agent, *checks, **case):
        """Run one trial of one case, and return its exported row."""
        case = nofluke.Case(**({} if case.keys() & {"messages", "turns"} else {"input": "hello"}) | case)
        return self.run(nofluke.Suite(agent=agent, trials=1, checks=list(checks), cases=[case])).rows[0]


def wait_for(condition):
    """Return once `condition()` is true. The limit is generous, so that a busy machine does not reach it."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def assert_holds(now, then, path):
    """Check that a JSON document says what an earlier one did. It may have more keys, and other sentences."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), path
        for key in then.keys() - {"reason", "warnings", "gates"}:
            assert_holds(now[key], then[key], f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for position, item in enumerate(then):
            assert_holds(now[position], item, f"{path}[{position}]")
    else:
        assert now == (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then), path
