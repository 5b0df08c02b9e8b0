"""Writes the files of a new project: a suite, a simulated agent, an editor schema and a CI workflow."""

import json
from importlib.resources import files
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.features.init.github import Workflow, workflow_for
from nofluke.files.text import shown
from nofluke.loading.schema import suite_schema

SUITE, AGENT, SCHEMA = "nofluke.yaml", "agent.py", "nofluke.schema.json"


def write_starter(folder: Path, *, github: bool) -> tuple[list[Path], Workflow | None]:
    """Write the files, overwriting none, and return their paths. An existing suite gets only the workflow."""
    workflow = workflow_for(folder / SUITE) if github else None
    texts = {} if workflow and (folder / SUITE).exists() else _starter_files(folder)
    if workflow:
        texts[workflow.path] = workflow.text
    try:
        for path in texts:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        problem = f"cannot write {error.filename}: {error.strerror}"
        raise NoflukeError(problem, "name another folder") from None
    return list(texts), workflow


def _starter_files(folder: Path) -> dict[Path, str]:
    if (folder / SUITE).exists():
        raise NoflukeError(f"{shown(folder / SUITE)} already exists", "move it, or name another folder")
    agent = "simulated_agent.py" if (folder / AGENT).exists() else AGENT
    starter = files(__package__) / "starter"
    texts = {
        folder / agent: (starter / f"{AGENT}.txt").read_text(encoding="utf-8"),
        folder / SUITE: (starter / SUITE).read_text(encoding="utf-8").replace(AGENT, agent),
    }
    if not (folder / SCHEMA).exists():
        texts[folder / SCHEMA] = json.dumps(suite_schema(), indent=2) + "\n"
    return texts
