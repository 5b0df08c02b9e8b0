"""Turns the benchmarks of a Prompt Spec into cases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import like, rekeyed
from nofluke.features.prompt_spec import sections
from nofluke.features.prompt_spec.conditions import conditions_of
from nofluke.features.prompt_spec.criteria import Criteria

Tools = Mapping[str, dict[str, Any]]


def read_cases(reader: sections.Reader, file: sections.File, tools: Tools | None, criteria: Criteria) -> Any:
    """Return a case for each benchmark. `tools` is None if the agent has its own."""
    if not file.benchmarks:
        fix = "add `benchmarks:`, each with a `name` and `messages`"
        raise NoflukeError("this Prompt Spec has no benchmarks", fix, file.place("benchmarks"))
    benchmarks = _by_id(reader.each(sections.Benchmark, file, "benchmarks"))
    conditions = conditions_of(benchmarks)
    cases = []
    for case_id, benchmark in benchmarks.items():
        meta: dict[str, Any] = {"name": benchmark.name or case_id, "seed": benchmark.seed}
        if tools is None:
            reader.ignore(benchmark.written, "tools")
        else:
            meta["tools"] = _tools_of(benchmark, tools)
        case = {
            "id": case_id,
            "description": benchmark.description,
            **_conversation(reader, benchmark),
            "when": conditions.get(case_id),
            "holdout": benchmark.holdout,
            "meta": meta,
            "checks": criteria.checks_of(benchmark, None if tools is None else meta["tools"]),
        }
        cases.append(like(rekeyed(benchmark.written, {"runCondition": "when"}), case))
    return like(file.written["benchmarks"], cases)


def _by_id(benchmarks: list[sections.Benchmark]) -> dict[str, sections.Benchmark]:
    by_id: dict[str, sections.Benchmark] = {}
    for benchmark in benchmarks:
        case_id = (benchmark.id or benchmark.name or "").strip()
        if not case_id:
            raise NoflukeError("this benchmark has no name", "add `name:` or `id:`", benchmark.place())
        if case_id in by_id:
            problem = f"duplicate benchmark {case_id!r}, first at {by_id[case_id].place()}"
            raise NoflukeError(problem, "give each an `id` of its own", benchmark.place())
        by_id[case_id] = benchmark
    return by_id


def _tools_of(benchmark: sections.Benchmark, tools: Tools) -> list[dict[str, Any]]:
    """Return the tools that a benchmark offers, seeded with the benchmark's seed."""
    for index, name in enumerate(benchmark.tools or ()):
        if name not in tools:
            place = benchmark.place("tools", index)
            raise NoflukeError(f"no tool is named {name!r}", suggest(name, tools), place)
    names = tools if benchmark.tools is None else dict.fromkeys(benchmark.tools)
    return [{**tools[name], "python": replace(tools[name]["python"], seed=benchmark.seed)} for name in names]


def _conversation(reader: sections.Reader, benchmark: sections.Benchmark) -> dict[str, Any]:
    """Return the keys of a case that hold the benchmark's messages and their variations."""
    messages = reader.each(sections.MessageSection, benchmark, "messages")
    asked = next((message for message in reversed(messages) if message.role == "user"), None)
    for message in messages:
        if message.variations and message is not asked:
            problem = "only the last user message can have variations"
            fix = "move them there, or write a benchmark for each"
            raise NoflukeError(problem, fix, message.place("variations"))
    variations = [*_variations(reader, benchmark), *(_variations(reader, asked) if asked else ())]
    if asked is None and variations:
        messages.append(asked := sections.MessageSection(role="user"))
    if asked is None:
        fix = "add `messages: [{role: user, content: TEXT}]`"
        raise NoflukeError("this benchmark has no user message", fix, benchmark.place("messages"))
    if asked.content is None and variations:
        asked.content = variations.pop(0)
    for message in messages:
        if message.content is None and not message.tool_calls:
            raise NoflukeError("this message has no content", "add `content:`", message.place())
    strategy = asked.variationStrategy or benchmark.variationStrategy
    varied = {"variations": variations, "vary": "random" if strategy == "random" else None}
    if len(messages) == 1:
        return {"input": asked.content, **varied}
    return {"messages": [_as_sent(message) for message in messages], **varied}


def _variations(reader: sections.Reader, section: sections.Benchmark | sections.MessageSection) -> list[str]:
    texts = list(section.variations)
    for index, variation in enumerate(texts):
        if not isinstance(variation, str):
            texts[index] = reader.read(sections.Variation, section.written["variations"], index).content
    return texts


def _as_sent(message: sections.MessageSection) -> dict[str, Any]:
    of_tools = {"tool_calls": message.tool_calls, "tool_call_id": message.tool_call_id}
    return {"role": message.role, "content": message.content} | {k: v for k, v in of_tools.items() if v}
