"""Reads a skill's `evals/evals.json`, and turns each eval into a case."""

import os
from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

from nofluke.core import limits
from nofluke.core.data import count, quoted, text_of
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import LocatedMap
from nofluke.files.attachments import is_media, quoted_file
from nofluke.files.json import read_json
from nofluke.files.text import read_text, shown

_LISTS = ("expectations", "assertions")
_KEYS = ("prompt", "expected_output", "files", *_LISTS)
_INSTRUCTIONS = ("SKILL.md", "references", "scripts")


@dataclass
class Evals:
    cases: list[LocatedMap] = field(default_factory=list)
    ids: dict[str, Any] = field(default_factory=dict)  # Each eval's own `id`, by the id of its case.
    warnings: list[str] = field(default_factory=list)


def read_evals(path: Path, *, has_folder: bool) -> Evals:
    """Read the evals. If the agent has no folder to find their files in, the text is added to the prompt."""
    written = read_json(path)
    entries = written.get("evals") if isinstance(written, dict) else written
    if not isinstance(entries, list):
        fix = 'write {"evals": [{"id": 1, "prompt": "...", "expectations": ["..."]}]}'
        raise NoflukeError("this file holds no list of evals", fix, shown(path))
    evals, inputs = Evals(), _Inputs(path)
    for number, entry in enumerate(entries, 1):
        own_id = entry.get("id") if isinstance(entry, dict) else None
        own_id = number if own_id is None else own_id
        case = LocatedMap()
        case.file = f"{shown(path)}, eval {text_of(own_id)}"
        with placed(case.file):
            case |= _case(entry, own_id)
            if case["id"] in evals.ids:
                fix = "give each its own `id` and `name`"
                raise NoflukeError(f"two evals are called {case['id']!r}", fix)
            inputs.give(case, entry.get("files") or [], has_folder)
        evals.cases.append(case)
        evals.ids[case["id"]] = own_id
    evals.warnings = inputs.warnings()
    return evals


def _case(entry: Any, own_id: Any) -> dict[str, Any]:
    """Return an eval as a case. Its other keys, such as `trap`, may give the answer away and are dropped."""
    if not isinstance(entry, dict):
        fix = 'write {"prompt": "...", "expectations": [...]}'
        raise NoflukeError(f"the eval is {quoted(entry, 60)}", fix)
    for key in entry.keys() - _KEYS:
        close = get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.85)
        if close and close[0] not in entry:
            raise NoflukeError(f"unknown key {key!r}", f"did you mean {close[0]}?")
    if not _is_text(entry.get("prompt")):
        raise NoflukeError("the eval has no prompt", 'add "prompt", with the text to give the agent')
    name, category = entry.get("name"), entry.get("category")
    # A leading `$` is doubled, so that it is not read as a reference.
    checklist = {"checklist": [f"${item}" if item.startswith("$") else item for item in _checklist(entry)]}
    return {
        "id": str(name).strip() if _is_text(name) else f"eval-{text_of(own_id).strip()}",
        "input": entry["prompt"],
        "tags": [category] if _is_text(category) else [],
        "holdout": False,
        "checks": [{"judge": checklist, "name": "expectations"}],
    }


def _checklist(entry: dict[str, Any]) -> list[str]:
    """Return the statements that the judge must find true of the answer."""
    items = []
    for key in _LISTS:
        listed = entry.get(key) or []
        for item in listed if isinstance(listed, list) else [listed]:
            text = item.get("text") if isinstance(item, dict) else item
            if not _is_text(text):
                fix = 'write a statement, or {"text": STATEMENT}'
                raise NoflukeError(f"one of `{key}` is {quoted(item, 60)}", fix)
            items.append(str(text).strip())
    if items:
        return list(dict.fromkeys(items))
    if not _is_text(entry.get("expected_output")):
        fix = "add `expectations` or `expected_output`"
        raise NoflukeError("the eval has nothing to judge, so it could never fail", fix)
    return [f"The response fits this description: {entry['expected_output'].strip()}"]


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


class _Inputs:
    """Gives each case its eval's `files`. Both runs get them, so the skill's instructions are left out."""

    def __init__(self, evals_file: Path) -> None:
        self._evals_file, self._root = evals_file, evals_file.parents[1]
        self._missing: dict[str, None] = {}
        self._instructions: dict[str, None] = {}
        self._lacking = 0  # How many evals name a missing file.

    def give(self, case: dict[str, Any], written: Any, has_folder: bool) -> None:
        names = [written] if isinstance(written, str) else written
        if not isinstance(names, list) or not all(map(_is_text, names)):
            raise NoflukeError(f"`files` is {quoted(written, 60)}", "write a list of paths in the skill")
        prompt = case["input"]
        found = {name: self._find(name) for name in (str(PurePosixPath(name)) for name in names)}
        self._missing |= {name: None for name, path in found.items() if path is None}
        self._lacking += None in found.values()
        inputs = {}
        for name, path in found.items():
            if path and name.split("/")[0] in _INSTRUCTIONS and path.name not in prompt:
                self._instructions[name] = None
            elif path:
                inputs[name] = path
        uses = Counter(path.name for path in inputs.values())
        # A file goes at the top of the folder, unless the prompt gives its path or its name is shared.
        files = {name if name in prompt or uses[at.name] > 1 else at.name: at for name, at in inputs.items()}
        if not has_folder:
            media = {name: path for name, path in files.items() if is_media(path)}
            # Text is made part of the prompt, since an Agentbase agent takes no `files`.
            case["input"] += "".join(_attached(name, at) for name, at in files.items() if name not in media)
            case |= {"files": media} if media else {}
        elif files:
            case["files"] = files
            if unnamed := [name for name in files if name not in prompt]:
                case["input"] += f"\n\nInput files, in the working folder: {', '.join(unnamed)}"

    def _find(self, name: str) -> Path | None:
        """Return an input file's path, or None if it is missing. Refuse one that the agent must not see."""
        places = (folder / name for folder in (self._root, self._evals_file.parent))
        path = next(filter(os.path.exists, places), None)
        if path is None:
            return None
        homes = (self._root.resolve(), self._evals_file.parent.resolve())
        is_inside = any(map(path.resolve().is_relative_to, homes))
        if name.startswith("/") or ".." in name.split("/") or not is_inside:
            raise NoflukeError(f"the file {name} is not a path inside the skill", "move it to evals/files")
        if self._evals_file.resolve().is_relative_to(path.resolve()):
            raise NoflukeError(f"{name} would show the agent the evals", "list only the files that it needs")
        return path

    def warnings(self) -> list[str]:
        warnings = []
        if self._missing:
            warnings.append(
                f"the skill lacks files that are named in {count(self._lacking, 'eval')}, "
                f"so they are left out: {', '.join(self._missing)}"
            )
        if self._instructions:
            warnings.append(
                "these `files` are the skill's own instructions, so they are not handed over as input: "
                + ", ".join(self._instructions)
            )
        return warnings


def _attached(name: str, path: Path) -> str:
    try:
        return quoted_file(name, read_text(path, limits.YAML_CHARS))
    except NoflukeError as error:
        problem = f"this agent has no folder, and {name} cannot be sent as text: {error.problem}"
        raise NoflukeError(problem, "use a command or python agent") from None
