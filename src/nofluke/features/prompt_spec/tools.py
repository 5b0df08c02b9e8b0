"""Reads `tools`: simulated tools, whose results are filled-in templates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from nofluke.agents.shapes import shape_of
from nofluke.core.data import UNSET, digest, quoted, text_of, to_data
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import place_of
from nofluke.core.parts import Workspace
from nofluke.core.references import child_of, map_leaves
from nofluke.core.trial import current
from nofluke.features.prompt_spec import sections
from nofluke.features.prompt_spec.generators import SLOT, Generator, read_generator

_BY_TYPE = {"number": 1, "integer": 1, "boolean": True, "null": None}


@dataclass(frozen=True)
class SimulatedTool:
    """A tool that fills in its template. Within a trial, the same call always gets the same result.

    The field names go into fingerprints, so they must not change.
    """

    name: str
    template: Any
    generators: dict[str, Generator]
    seed: int | None = None  # The benchmark's seed, which replaces the trial's.

    def __call__(self, /, **args: Any) -> Any:
        trial = current()
        seed = trial.seed if self.seed is None else [self.seed, trial.index]

        def value_of(slot: str) -> Any:
            root, _, path = slot.strip().partition(".")
            if root == "generators":
                return self.generators[path].draw(Random(digest([seed, self.name, args, path])))
            value: Any = args
            for step in path.split(".") if path else ():
                value = child_of(value, step)
                if value is UNSET:
                    return None
            return value

        def filled(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            if alone := SLOT.fullmatch(value):  # A slot on its own keeps its value's type, such as a number.
                return value_of(alone[1])
            return SLOT.sub(lambda slot: "" if (got := value_of(slot[1])) is None else text_of(got), value)

        return map_leaves(filled, self.template)


def read_tools(reader: sections.Reader, file: sections.File) -> dict[str, dict[str, Any]]:
    """Return each tool by name, in the form that a `model` agent takes."""
    generators = {name: read_generator(reader, file.written["generators"], name) for name in file.generators}
    workspace, tools = Workspace(Path()), {}
    for name in file.tools:
        tool = reader.read(sections.ToolSection, file.written["tools"], name)
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            fix = "use only ASCII letters, digits, _, . and -"
            raise NoflukeError(f"a tool cannot be named {name!r}", fix, file.place("tools", name))
        parameters = {"type": "object", **(schema_of(tool, "inputSchema", file) or {"properties": {}})}
        with placed(tool.place("inputSchema")):
            parameters = shape_of(parameters, "`inputSchema`", workspace).schema
        output = schema_of(tool, "outputSchema", file)
        generate = None if tool.generate is None else reader.read(sections.Generate, tool.written, "generate")
        if generate is None or generate.template is UNSET:
            template, used = _stand_in(output or {"properties": {"ok": {"type": "boolean"}}}, "result"), []
            reader.warnings.append(
                f"the tool {name} has no `generate.template`, so it always returns {quoted(template, 80)}"
            )
        else:
            template = generate.template
            used = list(_generators_in(generate.written, "template", generators, parameters))
        simulated = SimulatedTool(name, to_data(template), {key: generators[key] for key in used})
        tools[name] = {
            "name": name,
            "description": tool.description,
            "parameters": parameters,
            "python": simulated,
        }
    return tools


def schema_of(section: sections.Section, key: str, file: sections.File) -> dict[str, Any] | None:
    """Return the JSON Schema under `key`, which is either written there or named from `schemas`."""
    schema = getattr(section, key)
    if isinstance(schema, str):
        if schema not in file.schemas:
            fix = suggest(schema, file.schemas)
            raise NoflukeError(f"no schema is named {schema!r}", fix, section.place(key))
        schema = file.schemas[schema]
    if not isinstance(schema, dict | None):
        fix = "write a JSON Schema, or the name of one in `schemas`"
        raise NoflukeError(f"`{key}` is {quoted(schema, 60)}", fix, section.place(key))
    return schema


def _generators_in(
    container: Any, key: Any, generators: dict[str, Generator], parameters: dict[str, Any]
) -> Iterator[str]:
    """Yield the generators that a template uses, and refuse a slot that could never be filled."""
    value = container[key]
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        for inner in keys:
            yield from _generators_in(value, inner, generators, parameters)
    if not isinstance(value, str):
        return
    for slot in SLOT.finditer(value):
        root, _, path = slot[1].strip().partition(".")
        argument, arguments = path.partition(".")[0], parameters.get("properties")
        with placed(place_of(container, [key])):
            if root == "generators":
                if path not in generators:
                    raise NoflukeError(f"no generator is named {path!r}", suggest(path, generators))
                yield path
            elif root != "input" or not re.fullmatch(r"[\w.-]*", path):
                fix = "write {{generators.NAME}} or {{input.ARGUMENT}}"
                raise NoflukeError(f"a template cannot hold {slot[0]}", fix)
            elif argument and arguments and argument not in arguments:
                raise NoflukeError(f"the tool has no argument {argument!r}", suggest(argument, arguments))


def _stand_in(schema: Any, name: str) -> Any:
    """Return a simple value that fits a schema."""
    if not isinstance(schema, dict):
        return name
    for key in ("const", "default"):
        if key in schema:
            return schema[key]
    for key in ("examples", "enum"):
        if isinstance(schema.get(key), list) and schema[key]:
            return schema[key][0]
    if isinstance(properties := schema.get("properties"), dict):
        return {key: _stand_in(inner, key) for key, inner in properties.items()}
    kind = str(schema.get("type"))
    if kind == "array":
        return [_stand_in(schema.get("items"), name)]
    return {} if kind == "object" else _BY_TYPE.get(kind, f"example {name}")
