"""Builds the GitHub Actions workflow that runs a suite and gates it on its baseline."""

import json
import re
import shlex
import sys
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from nofluke.core.errors import NoflukeError
from nofluke.features.init.extras import extras_for
from nofluke.files.text import shown
from nofluke.files.yaml import read_yaml

_FILE = ".github/workflows/nofluke.yml"
_BASELINE = "nofluke.baseline.json"
_PLAIN_URL = re.compile(r"https://[\w.:/~+-]+")  # With no user name or token in it.


class Workflow(NamedTuple):
    path: Path
    text: str
    baseline: Path | None  # The file that it passes to --baseline. None if the suite names its own.
    knows_source: bool  # Whether it knows where to install nofluke from.


def workflow_for(suite: Path) -> Workflow:
    """Return the workflow for a suite, which need not exist yet. It belongs at the repository's root."""
    folder = suite.parent.resolve()
    root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
    inside = folder.relative_to(root)
    if "${{" in str(inside) or not str(inside).isprintable():
        raise NoflukeError(f"a workflow cannot name the folder {str(inside)!r}", "choose a plainer name")
    if (root / _FILE).exists():
        raise NoflukeError(f"{shown(root / _FILE)} already exists", "move it, or leave out --github")
    written = read_yaml(suite) if suite.exists() else None
    extras = extras_for(written, folder, root) if isinstance(written, dict) else []
    has_baseline, source = _names_baseline(written), _install_source()
    start = "./" if str(inside).startswith("-") else ""  # So that the path is not read as a flag.
    command = ["nofluke", "run", start + (inside / suite.name).as_posix()]
    if not has_baseline:
        command += ["--baseline", start + (inside / _BASELINE).as_posix()]
    values = {
        "PYTHON": f"{sys.version_info.major}.{sys.version_info.minor}",
        "SOURCE": json.dumps(source) if source else "${{ vars.NOFLUKE_SOURCE }}",
        "EXTRAS": json.dumps(f"[{','.join(extras)}]" if extras else ""),
        "FOLDER": json.dumps(inside.as_posix(), ensure_ascii=False),
        "COMMAND": shlex.join(command),
    }
    template = (files(__package__) / "starter" / "github.yml").read_text(encoding="utf-8")
    text = re.sub("%([A-Z]+)%", lambda match: values[match[1]], template)
    baseline = None if has_baseline else suite.parent / _BASELINE
    return Workflow(root / _FILE, text, baseline, source is not None)


def _names_baseline(suite: object) -> bool:
    match suite:
        case {"gate": {"baseline": str(name)}}:
            return bool(name)
    return False


def _install_source() -> str | None:
    """Return the git URL and commit that nofluke was installed from, if a CI runner could fetch it too."""
    match json.loads(distribution("nofluke").read_text("direct_url.json") or "null"):
        case {"url": str(url), "vcs_info": {"vcs": "git", "commit_id": commit}, **rest} if not rest:
            return f"git+{url}@{commit}" if _PLAIN_URL.fullmatch(url) else None
    return None
