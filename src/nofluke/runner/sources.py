"""Records the files behind a run's agent and checks, so that an edited agent cannot resume the run."""

import os
from collections.abc import Iterator
from pathlib import Path

from nofluke.core.parts import Template
from nofluke.core.plan import Plan
from nofluke.core.protocols import Agent, FieldRole
from nofluke.core.results import RunRecord
from nofluke.files.python.loader import code_files
from nofluke.files.sources import CODE, files_used_by, hash_of, is_code


class Sources:
    """The code and prompt files of a plan, as they are before its first trial."""

    def __init__(self, plan: Plan) -> None:
        workspace = plan.workspace
        self._folder = workspace.folder
        # A command's script is among the files read. One inside `sh -c` is only in the command's words.
        scripts = [path for path in workspace.files_read() if path.suffix in CODE]
        agent = plan.cases[0].agent
        found = files_used_by([*code_files(workspace), *scripts], self._folder, _command_of(agent))
        # These have fingerprints of their own, and a suite's gate or concurrency may change.
        settings = {plan.path, *workspace.data_files}
        self._hashes = {path: now for path, now in found.items() if is_code(path) or path not in settings}

    def code(self) -> dict[str, str]:
        """Return the hash of each code file, by its path from the suite's folder."""
        return {self._name(path): then for path, then in self._hashes.items() if is_code(path)}

    def unchanged(self) -> dict[str, str]:
        """Return the hash of each file that the first trial left alone. The rest are the agent's output."""
        return {self._name(path): then for path, then in self._hashes.items() if hash_of(path) == then}

    def _name(self, path: Path) -> str:
        try:
            return os.path.relpath(path, self._folder)
        except ValueError:  # On another drive.
            return str(path)


def _command_of(agent: Agent | Template[Agent] | None) -> str:
    """Return the agent's command line as text, or "" if its kind runs none."""
    if agent is None:
        return ""
    kind, fields = (agent.cls, agent.fields) if isinstance(agent, Template) else (type(agent), vars(agent))
    return str(fields[kind.main]) if kind.field_roles.get(kind.main) is FieldRole.COMMAND else ""


def edited_files(run: RunRecord, plan: Plan, *, only_code: bool) -> Iterator[str]:
    """Yield the files that have changed since the run started."""
    for name, then in sorted(run.sources.items()):
        path = Path(os.path.normpath(plan.workspace.folder / name))
        if (is_code(path) or not only_code) and hash_of(path) != then:
            yield name
