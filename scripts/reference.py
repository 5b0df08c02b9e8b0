"""Write the manual's command reference and list of checks from the code. Run with `make docs`."""

import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import typer.main

from nofluke.checks.base import OutputCheck
from nofluke.checks.parse import CLASSES
from nofluke.cli.command import whole_app
from nofluke.core.config import field_names
from nofluke.core.data import UNSET
from nofluke.pytest_plugin import pytest_addoption

FOLDER = Path(__file__).parents[1] / "docs/reference"

COMMANDS_INTRODUCTION = """<!-- `make docs` writes this page from the commands' help texts. -->
# Commands

This page lists every command and option. `nofluke COMMAND --help` prints the same for one command, and
`nofluke --install-completion` sets up tab completion in your shell.

```sh
nofluke run suite.yaml --trials 20 --out report.html
```

[Working with runs](../guides/runs.md) explains the everyday tasks, and
[Gates](../concepts/gates.md#verdicts-and-exit-codes) lists the exit codes.

## Shared options

Several commands take these options. Each command's section names the ones that it takes. If a command gives
one of them a different meaning, the option is in that command's own table.
"""

CHECKS_INTRODUCTION = """<!-- `make docs` writes this page from the checks' fields and docstrings. -->
# Built-in checks

This page lists every built-in check. [Checks](../guides/checks.md) explains how to choose and combine them.
In a suite, write a check's key followed by its first field, or by a mapping of its fields:

```yaml
checks:
  - contains: refund
  - called: {tool: lookup_order, times: 1}
```

Every check also takes `name` and `weight`, and has a negated form such as `not_contains`. In Python, a check
is a class in `nofluke.checks`, such as `Contains` or `NotContains`. Default values are in brackets.
"""


class Parameter(NamedTuple):
    """One argument or option of a command, as the reference shows it."""

    name: str
    metavar: str
    meaning: str

    @property
    def is_option(self) -> bool:
        return self.name.startswith("-")

    @property
    def row(self) -> tuple[str, str]:
        usage = f"{self.name} {self.metavar}".strip()
        return f"`{usage}`", self.meaning


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [table_row(header), "|---" * len(header) + "|", *map(table_row, rows)]
    return "\n".join(lines) + "\n"


def table_row(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(map(table_cell, cells)) + " |"


def table_cell(text: str) -> str:
    # GitHub needs a backslash before a bar in backticks, but MkDocs would show that backslash.
    text = re.sub(r"`([^`]*)`", lambda code: f"<code>{code[1]}</code>" if "|" in code[1] else code[0], text)
    return one_line(text).replace("|", "&#124;")


def one_line(text: str) -> str:
    return " ".join(text.split())


def parameters_of(command) -> Iterator[Parameter]:
    for parameter in command.params:
        metavar = parameter.metavar or parameter.name.upper()
        meaning = parameter.help or ""
        if parameter.default not in (None, False, (), []):
            meaning += f" Default: `{parameter.default}`."
        if parameter.param_type_name == "argument":
            yield Parameter(metavar, "", meaning)
        else:
            yield Parameter(", ".join(parameter.opts), "" if parameter.is_flag else metavar, meaning)


def pytest_options() -> list[Parameter]:
    """Return the options that the plugin adds to pytest's parser."""
    options = []

    def add(name, *, metavar, help, **_):
        options.append(Parameter(name, metavar, help))

    pytest_addoption(SimpleNamespace(getgroup=lambda *_: SimpleNamespace(addoption=add)))
    return options


def shared_options(commands) -> list[Parameter]:
    """Return, for each option that several commands have, its most common definition."""
    uses = Counter(parameter for command in commands for parameter in parameters_of(command))
    shared = {}
    for parameter, count in uses.most_common():
        if parameter.is_option and count > 1:
            shared.setdefault(parameter.name, parameter)
    return sorted(shared.values())


def command_section(name: str, command, shared: list[Parameter]) -> Iterator[str]:
    parameters = list(parameters_of(command))
    yield f"## `nofluke {name}`\n"
    yield one_line(command.help) + "\n"
    if own := [parameter for parameter in parameters if parameter not in shared]:
        arguments_first = sorted(own, key=lambda parameter: parameter.is_option)
        yield table(("Argument", "Meaning"), (parameter.row for parameter in arguments_first))
    if names := [f"`{parameter.name}`" for parameter in shared if parameter in parameters]:
        yield f"[Shared options](#shared-options): {', '.join(names)}.\n"


def commands_page() -> Iterator[str]:
    commands = typer.main.get_command(whole_app()).commands
    shared = shared_options(commands.values())
    yield COMMANDS_INTRODUCTION
    yield table(("Option", "Meaning"), (parameter.row for parameter in shared))
    for name, command in commands.items():
        yield from command_section(name, command, shared)
    yield "## pytest options\n"
    yield "The [pytest plugin](../guides/pytest.md) adds these options to `pytest`.\n"
    yield table(("Option", "Meaning"), (parameter.row for parameter in pytest_options()))


def check_table(checks: dict[str, type]) -> str:
    common = field_names(OutputCheck)
    rows = []
    for key, check in checks.items():
        fields = [field_with_default(one) for one in dataclasses.fields(check) if one.name not in common]
        summary = inspect.getdoc(check).partition("\n\n")[0]
        rows.append((f"`{key}`", f"`{check.__name__}`", ", ".join(fields), summary))
    return table(("Key", "In Python", "Fields", "What it does"), rows)


def field_with_default(field: dataclasses.Field) -> str:
    if field.default in (dataclasses.MISSING, UNSET, None):
        return f"`{field.name}`"
    return f"`{field.name}` ({str(field.default).lower()})"


def checks_page() -> Iterator[str]:
    checks = {key: check for key, check in sorted(CLASSES.items()) if not check.negated}
    of_output = {key: check for key, check in checks.items() if issubclass(check, OutputCheck)}
    yield CHECKS_INTRODUCTION
    yield "## Checks of the output\n"
    yield "These also take `at`, `extract`, `of` and `in_file` to choose what they read, and `ignore_case`.\n"
    yield check_table(of_output)
    yield "## Other checks\n"
    yield check_table({key: check for key, check in checks.items() if key not in of_output})


def pages() -> dict[Path, str]:
    """Return the text of each generated page."""
    return {FOLDER / "cli.md": "\n".join(commands_page()), FOLDER / "checks.md": "\n".join(checks_page())}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
