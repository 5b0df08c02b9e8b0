"""List what the user docs show and a program may rely on, one fact a line. `make promises` records it."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer.main
from _pytest.config.argparsing import Parser

import nofluke
from nofluke import checks, pytest_plugin
from nofluke.cli.command import whole_app
from nofluke.core.config import field_names
from nofluke.loading.schema import suite_schema
from nofluke.pytest_plugin.marker import Marker
from nofluke.workflows.api import Keywords

RECORDED = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]

# Users only read these classes, so their attributes are promised and their constructors are not.
READ_ONLY = {
    nofluke.Run: "id verdict reason pass_rate runs to_dict to_pandas "
    "variant intervals cost user_cost cases trials checks",
    nofluke.CaseSummary: " ".join(field_names(nofluke.CaseSummary)),
    nofluke.CheckSummary: "name pass_rate mean intervals",
    nofluke.FinishedTrial: " ".join([*field_names(nofluke.FinishedTrial), "passed output cost"]),
    nofluke.CheckResult: "check status passed value reason",
    nofluke.Intervals: "these_cases similar_cases",
    nofluke.BaselineUpdate: "saved reason calls changes warnings to_dict",
    nofluke.Comparison: "verdict reason p regressed improved to_dict",
    nofluke.Trial: "id index seed folder fixture",
    checks.CheckContext: "output trace case trial",
}
# How many of a class's fields the docs let users pass by position. For any other class it is one.
POSITIONAL = {nofluke.ToolCall: 4, checks.CalledBefore: 2}
NOT_SHOWN = {"ToolCall.id", "ToolCall.invalid_args", "ToolCall.after", "tool.function", "NOFLUKE_OWNER"}


def _parameters(title, function):
    is_class = inspect.isclass(function)
    by_position = POSITIONAL.get(function, 1) if is_class else float("inf")
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind is one.VAR_KEYWORD or f"{function.__name__}.{one.name}" in NOT_SHOWN:
            continue
        is_keyword = one.kind is one.KEYWORD_ONLY or position >= by_position
        place = "by keyword" if is_keyword else f"at {position}"
        is_required = one.default is one.empty and one.kind is not one.VAR_POSITIONAL
        yield f"{title}({one.name}) {place}" + (", required" if is_required else "")


def _check_class(title, cls):
    """The options that a check inherits are listed once, under its base class."""
    base = checks.OutputCheck if issubclass(cls, checks.OutputCheck) else checks.Check
    inherited = [] if cls is base else [f"{title}({name})" for name in field_names(base)]
    if inherited:
        yield f"{title} takes the options of {base.__name__}"
    yield from (line for line in _parameters(title, cls) if line.split()[0] not in inherited)


def _python():
    yield from (f"nofluke.run(**{keyword})" for keyword in Keywords.__annotations__)
    for module in (nofluke, checks):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            yield title
            if value in READ_ONLY:
                yield from (f"{title}.{one}" for one in READ_ONLY[value].split() if hasattr(value, one))
            elif module is checks:
                if not value.negated:
                    yield from _check_class(title, value)
            elif inspect.isfunction(value) or dataclasses.is_dataclass(value):
                yield from _parameters(title, value)


def _commands():
    for name, command in typer.main.get_command(whole_app()).commands.items():
        yield f"nofluke {name}"
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        for one in command.params:
            spellings = [f"argument {arguments.index(one) + 1}"] if one in arguments else one.opts
            yield from (
                f"nofluke {name} {spelt}" + (", required" if one.required else "") for spelt in spellings
            )


def _pytest():
    yield from (f"pytest.mark.nofluke({name})" for name in field_names(Marker))
    parser = Parser(_ispytest=True)
    pytest_plugin.pytest_addoption(parser)
    yield from (f"pytest {name}" for option in parser.getgroup("nofluke").options for name in option.names())


def _environment():
    """The variables that the manual lists and the source names. The rest belong to libraries."""
    listed = re.findall(r"`([A-Z][A-Z_]*[A-Z])`", (ROOT / "docs/reference/environment.md").read_text())
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    yield from (f"environment {name}" for name in listed if name in source and name not in NOT_SHOWN)


def _suite_keys(schema, path):
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        if not key.startswith("not_"):
            yield from _suite_keys(inner, f"{path}.{key}")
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
        *_pytest(),
        *_environment(),
        *(key for path, part in parts.items() for key in _suite_keys(part, path)),
    }


if __name__ == "__main__":
    RECORDED.write_text(
        "".join(f"{line}\n" for line in sorted(surface() | {*RECORDED.read_text().splitlines()}))
    )
