"""A support desk's suite, with a simulated agent that counts its calls, and the ways to edit it."""

import json
import shutil
import subprocess
from dataclasses import dataclass, field

from support import Project

import nofluke
from nofluke.reports.accepted import accepted_document
from nofluke.runner.schedule import Watcher
from nofluke.workflows.baselines.accept import Accept
from nofluke.workflows.options import Options

BOT = """
    import os
    from pathlib import Path

    import nofluke

    def _note(what):
        with Path(os.environ["CALLS"]).open("a") as file:
            file.write(what + "\\n")

    async def answer(question):
        _note("agent")
        trial, mood = nofluke.current(), os.environ.get("MOOD", "")
        if question in os.environ.get("CRASH", "").split():
            raise ConnectionError("the database is down")
        if trial.folder:
            (trial.folder / "reply.txt").write_text(f"{mood}{trial.index % 4}")
        if "flaky" in question and trial.index % 4 == 0:
            return nofluke.Trace("no", cost=0.01)
        call = nofluke.ToolCall("look_up", {"text": question}, os.environ.get("FOUND", "nothing"))
        return nofluke.Trace(f"{mood}yes to {question}", tool_calls=[call], cost=0.01)

    async def judge(prompt):
        _note("judge")
        return "PASS" if "yes" in prompt else "FAIL"

    async def strict_judge(prompt):
        _note("judge")
        return "FAIL" if "q1" in prompt else "PASS"
"""


@dataclass
class Team:
    project: Project
    cases: list[dict] = field(default_factory=list)
    keys: dict = field(default_factory=dict)

    @property
    def file(self):
        return self.project.folder / "base.json"

    @property
    def entries(self):
        return {entry["id"]: entry for entry in json.loads(self.file.read_text())["cases"]}

    @property
    def traces(self):
        return {path.name: path.read_bytes() for path in self.project.folder.glob("base.traces/*")}

    def write(self):
        usual = {"name": "desk", "agent": {"python": "bot.py:answer"}, "trials": 4}
        usual |= {"checks": [{"contains": "yes"}], "gate": {"baseline": "base.json"}}
        self.project.write("suite.yaml", json.dumps(usual | self.keys | {"cases": self.cases}))

    def calls(self, kind="agent"):
        """Return the number of calls since this was last asked."""
        log = self.project.folder / "calls.log"
        lines = log.read_text().split() if log.exists() else []
        log.write_text("".join(f"{line}\n" for line in lines if line != kind))
        return lines.count(kind)

    def accept(self, *, everything=False, traces=False, **flags):
        """Accept in this process, which is quicker than the command. Return what `--json` prints."""
        self.write()
        self.calls(), self.calls("judge")
        accepting = Accept("suite.yaml", Options(**flags), everything=everything, traces=traces)
        done = accepting.estimate() if flags.get("dry_run") else accepting.carry_out(Watcher())
        assert self.calls() == (0 if done.dry_run else done.calls)
        return accepted_document(done)

    def run(self, **flags):
        self.write()
        return nofluke.run("suite.yaml", **flags)

    def forget_runs(self):
        shutil.rmtree(self.project.folder / ".nofluke", ignore_errors=True)


def changes(done):
    return {change["id"]: change["change"] for change in done["changes"]}


def git(folder, *words, check=True):
    settings = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *settings, *words], cwd=folder, check=check, capture_output=True, text=True)
