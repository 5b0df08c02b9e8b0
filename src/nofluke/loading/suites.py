"""Reads a suite from a YAML file, a Python file or a `Suite` object, and validates it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from nofluke.core.config import validated
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import place_of
from nofluke.core.results import RunKind
from nofluke.core.suite import Suite
from nofluke.files.env_file import env_file
from nofluke.files.formats import holds_only_rows
from nofluke.files.python.loader import load_module
from nofluke.files.text import require_file, shown
from nofluke.files.yaml import read_yaml

# Other tools' formats that can be run as suites. A file that has no `cases`, but has one of the keys on
# the right, is given to the function on the left as `(contents, path)`, which returns a LoadedSuite.
SUITE_FORMATS = {
    "nofluke.features.prompt_spec.loading:to_suite": {
        "benchmarks",
        "metadata",
        "schemas",
        "generators",
        "tools",
    },
}


@dataclass
class LoadedSuite:
    """A validated suite, and where it came from."""

    suite: Suite
    path: Path | None
    written: Any  # The file's contents, which know the line of each key.
    # The rest is set only by the formats in SUITE_FORMATS.
    warnings: list[str] = field(default_factory=list)
    base: Path | None = None  # A second suite file, which supplied some of the settings.
    from_base: Any = field(default_factory=dict)  # Those settings, as written there.
    kind: RunKind | None = None  # The kind of its runs, if `path` is not enough to load it again.
    # Under any other name, an edit to a case's `meta` stops a resume but not a comparison.
    meta_fingerprint: str = "meta"

    @property
    def folder(self) -> Path:
        """Return the folder that the suite's paths are relative to."""
        file = self.base or self.path
        return file.parent if file else Path.cwd()

    @property
    def name(self) -> str:
        if self.suite.name is not None:
            return self.suite.name
        if self.path is None:
            return "suite"
        return self.path.name.partition(".")[0] or self.path.name

    def place(self, *keys: Any) -> str | None:
        """Return the file and line of a nested key, for an error message."""
        written = self.from_base if keys and keys[0] in self.from_base else self.written
        return place_of(written, keys) or (shown(self.path) if self.path else None)


Source = Suite | LoadedSuite | str | os.PathLike[str]


def load_suite(source: Source) -> LoadedSuite:
    """Load a suite. The path of a Python file may end in `:NAME`, to choose one of its suites."""
    if isinstance(source, LoadedSuite):
        return source
    if isinstance(source, Suite):
        return LoadedSuite(validated(Suite, source), None, None)
    if not isinstance(source, str | os.PathLike):
        problem = f"a {type(source).__name__} is not a suite"
        raise NoflukeError(problem, "pass a nofluke.Suite, or a file's path")
    file, _, name = os.fspath(source).partition(".py:")
    path = require_file(Path(f"{file}.py" if name else file)).absolute()
    env_file.use(path.parent)
    with placed(shown(path)):
        written = _suite_in_module(path, name) if path.suffix == ".py" else read_suite_file(path)
        if converter := other_format(written):
            converted: LoadedSuite = resolve_name(converter)(written, path)
            return converted
        if name:
            path = path.with_name(f"{path.name}:{name}")
        return LoadedSuite(validated(Suite, written), path, written)


def other_format(written: Any) -> str | None:
    """Return the entry of SUITE_FORMATS that reads these contents, or None for nofluke's own format."""
    if not isinstance(written, dict) or "cases" in written:
        return None
    return next((converter for converter, keys in SUITE_FORMATS.items() if keys & written.keys()), None)


def read_mapping(path: Path) -> Any:
    """Return the mapping in a YAML or JSON file, or None if the file holds anything else."""
    written = None if holds_only_rows(path) else read_yaml(path)
    return written if isinstance(written, dict) else None


def read_suite_file(path: Path) -> Any:
    written = read_mapping(path)
    if written is None:
        fix = "a suite is a mapping with `agent:` and `cases:`; `nofluke init` writes an example"
        raise NoflukeError("this file holds no suite", fix)
    return written


def _suite_in_module(path: Path, name: str) -> Suite:
    members = vars(load_module(path.name, path.parent))
    suites = {key: value for key, value in members.items() if isinstance(value, Suite) and name in ("", key)}
    if not suites:
        wanted = f"Suite named {name!r}" if name else "Suite"
        raise NoflukeError(f"this file has no {wanted}", "assign one at its top level")
    if len(suites) > 1:
        problem = f"this file has several suites: {', '.join(suites)}"
        raise NoflukeError(problem, f"choose one: {shown(path)}:NAME")
    return next(iter(suites.values()))
