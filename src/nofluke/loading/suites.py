"""A suite file, a Prompt Spec file or a Suite made in Python, to a checked Suite."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nofluke.core.config import given, validated
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like, place_of
from nofluke.core.suite import Suite
from nofluke.files.code import load_module
from nofluke.files.env_file import env_file
from nofluke.files.text import format_of, require_file, shown
from nofluke.files.yaml import read_yaml

_SPEC_KEYS = {"benchmarks", "metadata", "schemas", "generators", "tools"}


@dataclass
class LoadedSuite:
    suite: Suite
    path: Path | None
    written: Any  # As it stands in the file, for the places of its keys.
    agent_from: Path | None = None  # The suite file that gave a Prompt Spec its agent or its judge.
    borrowed: Any = field(default_factory=dict)  # The keys that came from there, as they stand in it.
    warnings: list[str] = field(default_factory=list)
    is_spec: bool = False

    @property
    def folder(self) -> Path:
        """What the suite's paths are relative to."""
        file = self.agent_from or self.path
        return file.parent if file else Path.cwd()

    @property
    def name(self) -> str:
        if self.suite.name is not None:
            return self.suite.name
        return self.path.name.partition(".")[0] or self.path.name if self.path else "suite"

    def place(self, *keys: Any) -> str | None:
        written = self.borrowed if keys and keys[0] in self.borrowed else self.written
        return place_of(written, keys) or (shown(self.path) if self.path else None)


Source = Suite | LoadedSuite | str | os.PathLike[str]


def load_suite(source: Source) -> LoadedSuite:
    if isinstance(source, LoadedSuite):
        return source
    if isinstance(source, Suite):
        return LoadedSuite(validated(Suite, source), None, None)
    if not isinstance(source, str | os.PathLike):
        raise NoflukeError(
            f"a {type(source).__name__} is not a suite", "pass a nofluke.Suite, or a file's path"
        )
    file, _, name = os.fspath(source).partition(".py:")
    path = require_file(Path(f"{file}.py" if name else file)).absolute()
    env_file.use(path.parent)
    with placed(shown(path)):
        written = _suite_in_module(path, name) if path.suffix == ".py" else _suite_in_yaml(path)
        if _is_spec(written):
            return _loaded_spec(written, path, None, {})
        return LoadedSuite(
            validated(Suite, written), path.with_name(f"{path.name}:{name}") if name else path, written
        )


def load_spec(
    source: str | os.PathLike[str],
    agent_from: str | os.PathLike[str] | None,
    evaluators: Mapping[str, Any] = {},
) -> LoadedSuite:
    """A Prompt Spec file. The suite file `agent_from` has the agent and the judge that it lacks."""
    path = require_file(Path(source)).absolute()
    env_file.use(Path(agent_from or path).parent)
    with placed(shown(path)):
        written = _mapping_in(path)
        if written is None or "cases" in written:
            fix = "one is a mapping with `benchmarks:`. For a suite with `cases:`, use `nofluke run`"
            raise NoflukeError("this file holds no Prompt Spec", fix)
        return _loaded_spec(written, path, agent_from, evaluators)


def _is_spec(written: Any) -> bool:
    return isinstance(written, dict) and "cases" not in written and bool(written.keys() & _SPEC_KEYS)


def _loaded_spec(
    written: Any, path: Path, agent_from: str | os.PathLike[str] | None, evaluators: Mapping[str, Any]
) -> LoadedSuite:
    from nofluke.features.prompt_spec.suite import suite_of

    lender, lent = (None, {}) if agent_from is None else _lent_by(agent_from)
    if _is_spec(lent):  # Its agent stands with its tools, and they with their schemas.
        shared = {key: lent[key] for key in ("agent", "tools", "generators", "schemas") if key in lent}
        written, lent = like(written, {**shared, **written}), {}
    suite, keys, warnings = suite_of(written, path, lent, lender, evaluators)
    borrowed = like(lent, {key: lent[key] for key in keys})
    return LoadedSuite(validated(Suite, suite), path, suite, lender, borrowed, warnings, is_spec=True)


def _lent_by(source: str | os.PathLike[str]) -> tuple[Path, Any]:
    """A suite's keys. It needs no cases, and no agent if it is there for its judge."""
    if ".py" in (Path(source).suffix, Path(os.fspath(source).rpartition(":")[0]).suffix):
        loaded = load_suite(source)
        assert loaded.path is not None
        return loaded.path, given(loaded.suite)
    path = require_file(Path(source)).absolute()
    with placed(shown(path)):
        written = _suite_in_yaml(path)
        if not _is_spec(written):
            validated(Suite, like(written, {"agent": None, **written}))
    return path, written


def _mapping_in(path: Path) -> Any:
    written = None if format_of(path) in (".csv", ".tsv", ".jsonl", ".xlsx") else read_yaml(path)
    return written if isinstance(written, dict) else None


def _suite_in_yaml(path: Path) -> Any:
    written = _mapping_in(path)
    if written is None:
        fix = "a suite is a mapping with `agent:` and `cases:`; `nofluke init` writes an example"
        raise NoflukeError("this file holds no suite", fix)
    return written


def _suite_in_module(path: Path, name: str) -> Suite:
    members = vars(load_module(path.name, path.parent))
    suites = {key: value for key, value in members.items() if isinstance(value, Suite) and name in ("", key)}
    if not suites:
        raise NoflukeError(
            f"this file has no Suite{f' named {name!r}' if name else ''}", "assign one at its top level"
        )
    if len(suites) > 1:
        raise NoflukeError(
            f"this file has several suites: {', '.join(suites)}", f"choose one: {shown(path)}:NAME"
        )
    return next(iter(suites.values()))
