"""Loads a Prompt Spec file as a suite, with the agent and judge of another suite if it lacks its own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import KINDS
from nofluke.core.config import given, validated
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import like, rekeyed
from nofluke.core.parts import Workspace
from nofluke.core.results import RunKind
from nofluke.core.suite import Suite
from nofluke.features.prompt_spec import sections
from nofluke.features.prompt_spec.cases import Tools, read_cases
from nofluke.features.prompt_spec.criteria import Criteria
from nofluke.features.prompt_spec.tools import read_tools
from nofluke.files.env_file import env_file
from nofluke.files.text import require_file, shown
from nofluke.loading.run_kinds import RunHandler
from nofluke.loading.suites import LoadedSuite, load_suite, other_format, read_mapping, read_suite_file

FilePath = str | os.PathLike[str]

# Any other word before a colon is part of the name, as in Ollama's llama3:8b.
_PROVIDERS = ("openai:", "anthropic:", "google:", "bedrock:")
_SETTINGS = ("trials", "timeout", "concurrency", "seed")
_WITH_AGENT = ("agent", "variants", "fixture", "state")
_CONNECTION = ("model", "base_url", "api_key", "price", "retries", "requests_per_minute")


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
    reader = sections.Reader()
    file = reader.read(sections.File, [written], 0)
    own = {key: written[key] for key in (*_SETTINGS, "holdout", "gate") if key in written}
    tools: Tools | None = None
    if file.agent is not None:
        own["agent"], tools = _agent(reader, file)
    elif base_keys.get("agent") is None:
        fix = "add `agent: {model: NAME}`, or name a suite that has one: nofluke test SPEC --suite FILE"
        raise NoflukeError("this Prompt Spec has no agent", fix)
    else:
        reader.ignore(written, "tools", "generators")
    wanted = (*_SETTINGS, "judge", *(() if "agent" in own else _WITH_AGENT))
    from_base = {key: base_keys[key] for key in wanted if base_keys.get(key) is not None and key not in own}
    suite = {**from_base, **own, **_names(file)}
    judge = suite.pop("judge", None) or _judge_like(suite["agent"])
    criteria = Criteria(reader, file, Workspace(path.parent), evaluators, has_judge=judge is not None)
    suite["cases"] = read_cases(reader, file, tools, criteria)
    if criteria.asks_judge:
        suite["judge"] = judge
    # The run's seed picks random variations, so a benchmark's own seed has to become the run's.
    seeds = (case["meta"]["seed"] for case in suite["cases"] if case["vary"])
    suite.setdefault("seed", next((seed for seed in seeds if seed is not None), None))
    if base_path and isinstance(file.gate, dict) and isinstance(file.gate.get("baseline"), str):
        baseline = os.path.relpath(path.parent / file.gate["baseline"], base_path.parent)
        suite["gate"] = like(file.gate, {**file.gate, "baseline": baseline})
    suite = like(rekeyed(written, {"benchmarks": "cases"}), suite)
    # Each case's `meta` carries the agent's tools, so an edit to it must not make it a different case.
    loaded = LoadedSuite(
        validated(Suite, suite), path, suite, reader.all_warnings(), meta_fingerprint="tools"
    )
    if base_path:
        loaded.base, loaded.from_base = base_path, like(base_keys, from_base)
        loaded.kind = RunKind("prompt_spec", str(base_path))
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


def _names(file: sections.File) -> dict[str, str]:
    values = {key: file.metadata.get(key) for key in ("name", "description")}
    return {key: text_of(one) for key, one in values.items() if one is not None and text_of(one).strip()}


def _agent(reader: sections.Reader, file: sections.File) -> tuple[Any, Tools]:
    """Return the `agent` section as the settings of a model agent, and the file's tools."""
    if isinstance(file.agent, dict) and file.agent.keys() & (KINDS.keys() - {"model"}):
        fix = "put this agent in a suite file, and name that with --suite"
        raise NoflukeError("a Prompt Spec's own agent is always a model", fix, file.place("agent"))
    section = reader.read(sections.AgentSection, file.written, "agent")
    tools, model = read_tools(reader, file), section.model.strip()
    agent: dict[str, Any] = {"model": model if model.startswith(_PROVIDERS) else f"openai:{model}"}
    if section.systemPrompt is not None:
        agent["system"] = _escaped_prompt(section.systemPrompt)
    if section.maxSteps is not None:
        agent["max_steps"] = section.maxSteps
    if section.temperature is not None:
        agent["settings"] = {"temperature": section.temperature}
    choice, choices = section.toolChoice, ("auto", "none", "required")
    if not isinstance(choice, dict) and choice not in choices:
        problem = f"there is no toolChoice {text_of(choice)!r}"
        raise NoflukeError(problem, suggest(text_of(choice), choices), section.place("toolChoice"))
    if choice != "none":
        agent["tools"] = "$meta.tools"  # Each benchmark has its own tools, and its own seed for them.
    if choice not in ("auto", "none"):  # A model that must call a tool at every step could never answer.
        reader.ignore(section.written, "toolChoice")
    return like(section.written, agent), tools


def _escaped_prompt(prompt: str) -> str:
    """Escape each `$`, since an agent reads `$input` as a reference and `${NAME}` as a variable."""
    escaped = re.sub(r"\$(?=\{[A-Za-z_][A-Za-z0-9_]*\})", "$$", prompt)
    return f"${escaped}" if re.match(r"\$(?!\$?\{)", escaped) else escaped


def _judge_like(agent: Any) -> Any:
    """Return a judge with the agent's model, which is the default in this format."""
    if not isinstance(agent, dict) or "model" not in agent:
        return None
    return like(agent, {key: agent[key] for key in _CONNECTION if key in agent})
