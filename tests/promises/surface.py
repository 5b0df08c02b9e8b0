"""Everything that a user's program may rely on, one fact a line. `make promises` records additions."""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import nofluke
from nofluke.cli.command import whole_app
from nofluke.loading.schema import suite_schema
from nofluke.workflows.api import Keywords

RECORDED = Path(__file__).with_name("surface.txt")


def _parameters(name, function):
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if not one.name.startswith("_"):
            place = "by keyword" if one.kind in (one.KEYWORD_ONLY, one.VAR_KEYWORD) else f"at {position}"
            needed = one.default is one.empty and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
            yield f"{name}({one.name}) {place}{', required' * needed}"


def _python():
    yield from (f"nofluke.run(**{keyword})" for keyword in Keywords.__annotations__)
    for module in (nofluke, nofluke.checks):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            yield title
            if name in ("Run", "Comparison"):
                yield from (f"{title}.{member}" for member in vars(value) if not member.startswith("_"))
            elif inspect.isfunction(value) or (
                dataclasses.is_dataclass(value) and not name.startswith("Not")
            ):
                yield from _parameters(title, value)


def _commands():
    for name, command in typer.main.get_command(whole_app()).commands.items():
        yield f"nofluke {name}"
        for one in command.params:
            spellings = one.opts if one.param_type_name == "option" else [one.name.upper()]
            yield from (f"nofluke {name} {spelt}{', required' * one.required}" for spelt in spellings)


def _suite_keys(schema, path):
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from () if key.startswith("not_") else _suite_keys(inner, f"{path}.{key}")
    inside = [schema.get(word) for word in ("items", "additionalProperties", "then", "else")]
    for inner in [*inside, *schema.get("anyOf", [])]:
        if isinstance(inner, dict):
            kind = inner["required"][0] if path == "agent" and "required" in inner else None
            yield from _suite_keys(inner, f"agent[{kind}]" if kind else path)


def surface():
    schema = suite_schema()
    parts = {"suite": schema, **schema["definitions"]}
    return {
        *_python(),
        *_commands(),
        *(key for path, part in parts.items() for key in _suite_keys(part, path)),
    }


if __name__ == "__main__":
    RECORDED.write_text(
        "".join(f"{line}\n" for line in sorted(surface() | {*RECORDED.read_text().splitlines()}))
    )
