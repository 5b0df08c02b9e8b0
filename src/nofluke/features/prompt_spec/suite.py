"""A whole Prompt Spec file to the mapping that a suite file would hold."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import KINDS
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import like, rekeyed
from nofluke.features.prompt_spec import sections
from nofluke.features.prompt_spec.cases import Tools, read_cases
from nofluke.features.prompt_spec.criteria import Criteria
from nofluke.features.prompt_spec.tools import read_tools

# Any other word before a colon is part of the name, as in Ollama's llama3:8b.
_PROVIDERS = ("openai:", "anthropic:", "google:", "bedrock:")
_SETTINGS = ("trials", "timeout", "concurrency", "seed")
_WITH_AGENT = ("agent", "variants", "fixture", "state")
_CONNECTION = ("model", "base_url", "api_key", "price", "retries", "requests_per_minute")


def suite_of(
    written: Any, path: Path, lent: Mapping[str, Any], lender: Path | None, evaluators: Mapping[str, Any]
) -> tuple[Any, set[str], list[str]]:
    """The suite, those of its keys that come from `lent` (the suite file `lender`), and the warnings."""
    reader = sections.Reader()
    file = reader.read(sections.File, [written], 0)
    own = {key: written[key] for key in (*_SETTINGS, "holdout", "gate") if key in written}
    tools: Tools | None = None
    if file.agent is not None:
        own["agent"], tools = _agent(reader, file)
    elif lent.get("agent") is None:
        fix = "add `agent: {model: NAME}`, or name a suite that has one: nofluke test SPEC --suite FILE"
        raise NoflukeError("this Prompt Spec has no agent", fix)
    else:
        reader.ignore(written, "tools", "generators")
    wanted = (*_SETTINGS, "judge", *(() if "agent" in own else _WITH_AGENT))
    borrowed = {key: lent[key] for key in wanted if lent.get(key) is not None and key not in own}
    suite = {**borrowed, **own, **_names(file)}
    judge = suite.get("judge") or _judge_like(suite["agent"])
    criteria = Criteria(reader, file, path.parent, evaluators, has_judge=judge is not None)
    suite["cases"] = read_cases(reader, file, tools, criteria)
    if criteria.asks_judge:
        suite["judge"] = judge
    else:
        suite.pop("judge", None)
    # Wordings are drawn by the run's seed, so a benchmark that asks for a fixed draw has to fix that.
    seeds = (case["meta"]["seed"] for case in suite["cases"] if case["vary"])
    suite.setdefault("seed", next((seed for seed in seeds if seed is not None), None))
    if lender and isinstance(file.gate, dict) and isinstance(file.gate.get("baseline"), str):
        baseline = os.path.relpath(path.parent / file.gate["baseline"], lender.parent)
        suite["gate"] = like(file.gate, {**file.gate, "baseline": baseline})
    return like(rekeyed(written, {"benchmarks": "cases"}), suite), set(borrowed), reader.all_warnings()


def _names(file: sections.File) -> dict[str, str]:
    given = {key: file.metadata.get(key) for key in ("name", "description")}
    return {
        key: text_of(value) for key, value in given.items() if value is not None and text_of(value).strip()
    }


def _agent(reader: sections.Reader, file: sections.File) -> tuple[Any, Tools]:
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
    """Escaped, since in a suite's agent `$input` is a reference and `${NAME}` reads the environment."""
    escaped = re.sub(r"\$(?=\{[A-Za-z_][A-Za-z0-9_]*\})", "$$", prompt)
    return f"${escaped}" if re.match(r"\$(?!\$?\{)", escaped) else escaped


def _judge_like(agent: Any) -> Any:
    """In this format the agent's model is also the judge."""
    if not isinstance(agent, dict) or "model" not in agent:
        return None
    return like(agent, {key: agent[key] for key in _CONNECTION if key in agent})
