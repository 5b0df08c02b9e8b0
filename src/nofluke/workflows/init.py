"""A first suite, and on request a CI workflow."""

import json
from importlib.resources import files
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.files.text import shown
from nofluke.files.yaml import read_yaml
from nofluke.loading.schema import suite_schema
from nofluke.workflows.github import Workflow, workflow_for

SUITE, AGENT, SCHEMA = "nofluke.yaml", "agent.py", "nofluke.schema.json"


def write_starter(folder: Path, *, github: bool) -> tuple[list[Path], Workflow | None]:
    """Never overwrites. A suite that is there already gets just the workflow."""
    workflow = workflow_for(folder / SUITE) if github else None
    texts = {} if workflow and (folder / SUITE).exists() else _starter(folder)
    texts |= {workflow.path: workflow.text} if workflow else {}
    try:
        for path in texts:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise NoflukeError(
            f"cannot write {error.filename}: {error.strerror}", "name another folder"
        ) from None
    return list(texts), workflow


def names_baseline(suite: Path) -> bool:
    match read_yaml(suite):
        case {"gate": {"baseline": str()}}:
            return True
    return False


def _starter(folder: Path) -> dict[Path, str]:
    """The simulated agent steps aside for a user's own agent.py."""
    if (folder / SUITE).exists():
        raise NoflukeError(f"{shown(folder / SUITE)} already exists", "move it, or name another folder")
    agent = "simulated_agent.py" if (folder / AGENT).exists() else AGENT
    starter = files(__package__) / "starter"
    schema = (
        {} if (folder / SCHEMA).exists() else {folder / SCHEMA: json.dumps(suite_schema(), indent=2) + "\n"}
    )
    return {
        folder / agent: (starter / f"{AGENT}.txt").read_text(encoding="utf-8"),
        folder / SUITE: (starter / SUITE).read_text(encoding="utf-8").replace(AGENT, agent),
        **schema,
    }
