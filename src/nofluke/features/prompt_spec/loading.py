"""Loads a Prompt Spec file as a suite, with the agent and judge of another suite if it lacks its own."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nofluke.core.config import given, validated
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like
from nofluke.core.results import RunKind
from nofluke.core.suite import Suite
from nofluke.features.prompt_spec.suite import suite_of
from nofluke.files.env_file import env_file
from nofluke.files.text import require_file, shown
from nofluke.loading.run_kinds import RunHandler
from nofluke.loading.suites import LoadedSuite, load_suite, other_format, read_mapping, read_suite_file

FilePath = str | os.PathLike[str]


class PromptSpecRun(RunHandler):
    """A run of `nofluke test SPEC --suite FILE`. `RunKind.path` is that suite file."""

    def suite(self, path: Path, kind_path: Path | None) -> LoadedSuite:
        return load_spec(path, kind_path)


def load_spec(source: FilePath, base: FilePath | None, evaluators: Mapping[str, Any] = {}) -> LoadedSuite:
    """Read a Prompt Spec file. The suite file `base` supplies the agent and the judge that it lacks."""
    path = require_file(Path(source)).absolute()
    env_file.use(Path(base or path).parent)
    with placed(shown(path)):
        written = read_mapping(path)
        if written is None or "cases" in written:
            fix = "one is a mapping with `benchmarks:`. For a suite with `cases:`, use `nofluke run`"
            raise NoflukeError("this file holds no Prompt Spec", fix)
        return to_suite(written, path, base, evaluators)


def to_suite(
    written: Any, path: Path, base: FilePath | None = None, evaluators: Mapping[str, Any] = {}
) -> LoadedSuite:
    """Convert the contents of a Prompt Spec file. `SUITE_FORMATS` in loading/suites.py names this."""
    base_path, base_keys = (None, {}) if base is None else _read_base(base)
    if other_format(base_keys):
        # The base is a Prompt Spec too. Its agent needs its tools, and they need their schemas.
        shared = {
            key: base_keys[key] for key in ("agent", "tools", "generators", "schemas") if key in base_keys
        }
        written, base_keys = like(written, {**shared, **written}), {}
    suite, borrowed, warnings = suite_of(written, path, base_keys, base_path, evaluators)
    # Each case's `meta` carries the agent's tools, so an edit to it must not make it a different case.
    loaded = LoadedSuite(validated(Suite, suite), path, suite, warnings=warnings, meta_fingerprint="tools")
    if base_path:
        loaded.base, loaded.kind = base_path, RunKind("prompt_spec", str(base_path))
        loaded.from_base = like(base_keys, {key: base_keys[key] for key in borrowed})
    return loaded


def _read_base(source: FilePath) -> tuple[Path, Any]:
    """Return a suite's path and keys. It needs no cases, and no agent if it only supplies the judge."""
    if ".py" in (Path(source).suffix, Path(os.fspath(source).rpartition(":")[0]).suffix):
        loaded = load_suite(source)
        assert loaded.path is not None
        return loaded.path, given(loaded.suite)
    path = require_file(Path(source)).absolute()
    with placed(shown(path)):
        written = read_suite_file(path)
        if not other_format(written):
            validated(Suite, like(written, {"agent": None, **written}))
    return path, written
