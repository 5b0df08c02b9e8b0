"""Writes docs/reference/cli.md from the code. Run with `make docs`."""

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path

import typer.main

from nofluke.checks.base import OutputAssertion
from nofluke.checks.parse import CLASSES
from nofluke.cli.command import whole_app
from nofluke.core.config import field_names
from nofluke.core.data import UNSET

PAGE = Path(__file__).parents[1] / "docs/reference/cli.md"
HEAD = """# Reference

Every command and check. `make docs` writes this page from the code; [Commands](commands.md) and
[Checks](../guides/checks.md) explain them.
"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(whole_app()).commands.items():
        yield from (f"\n### `nofluke {name}`\n", " ".join(command.help.split()))
        yield from ["\n| Argument | Meaning |\n|---|---|"] * bool(command.params)
        for one in command.params:
            if one.param_type_name == "argument":
                spelt = one.metavar or one.name.upper()
            else:
                spelt = ", ".join(one.opts) + ("" if one.is_flag else f" {one.metavar or one.name.upper()}")
            default = f" Default: `{one.default}`." if one.default not in (None, False, (), []) else ""
            yield f"| `{cell(spelt)}` | {cell((one.help or '') + default)} |"


def checks() -> Iterator[str]:
    yield "Each also has a `not_` form, `name` and `weight`. Those marked * take `at`, `extract`, `of`,"
    yield "`in_file` and `ignore_case`. The first field is the value under the key.\n"
    yield "| Key | In Python | Fields | What it does |\n|---|---|---|---|"
    for key, cls in CLASSES.items():
        if not cls.negated:
            own = [
                field for field in dataclasses.fields(cls) if field.name not in field_names(OutputAssertion)
            ]
            fields = ", ".join(f"`{field.name}`{default_of(field)}" for field in own)
            mark, summary = " *" * issubclass(cls, OutputAssertion), inspect.getdoc(cls).partition("\n\n")[0]
            yield f"| `{key}`{mark} | `{cls.__name__}` | {fields} | {cell(summary)} |"


def default_of(field: dataclasses.Field) -> str:
    return "" if field.default in (dataclasses.MISSING, UNSET, None) else f" ({str(field.default).lower()})"


def page() -> str:
    return "\n".join([HEAD, "## Checks\n", *checks(), "\n## Commands", *commands()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
