"""Reads a prompt setting, which is text or `{file: PATH}`, and checks its placeholders."""

import re
from typing import Any

from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace
from nofluke.files.text import read_text

PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w .-]*?)\s*\}\}")
_MEANT_AS_ONE = re.compile(r"\{\{\s*\$?(?:input|output|expected|meta)\b[^{}]*\}\}")


def refuse_unreadable_placeholders(prompt: str) -> None:
    """Refuse a placeholder such as `{{input[0]}}`, which would otherwise be sent unfilled."""
    for written in _MEANT_AS_ONE.findall(prompt):
        if not PLACEHOLDER.fullmatch(written):
            fix = "write only names and positions, with dots between them, such as {{input.items.0}}"
            raise NoflukeError(f"`prompt` has {quoted(written, 60)}, which cannot be filled", fix)


def prompt_text(written: Any, setting: str, workspace: Workspace) -> str | None:
    """Return the text of a prompt setting, reading its file if it names one."""
    if written is None or isinstance(written, str):
        return written
    if not isinstance(written, dict) or list(written) != ["file"]:
        raise NoflukeError(f"`{setting}` is {quoted(written, 60)}", "give text in quotes, or {file: PATH}")
    path = workspace.note_file(workspace.folder / str(written["file"]))
    return workspace.once(("text", path), lambda: read_text(path))
