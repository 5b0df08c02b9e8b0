"""Set up the template engine. Whatever a template prints is escaped, and its control codes are spelt out."""

import base64
import hashlib
import re
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nofluke.analysis.formatting import percent, points, sentence, span
from nofluke.core.data import clip, count, text_of
from nofluke.core.media import readable, size_text
from nofluke.reports.content import overall, status_counts, title_of, why
from nofluke.reports.failures import REASONS
from nofluke.reports.pages.changes import comparison_in
from nofluke.reports.pages.diffs import file_diff, word_diff
from nofluke.reports.pages.media import files_in, texts_of
from nofluke.reports.pages.plots import price_plot, repeats_plot
from nofluke.reports.pages.steps import pretty
from nofluke.reports.pages.typography import is_code, with_code_blocks, with_quotes_isolated
from nofluke.reports.text import dollars, duration, visible
from nofluke.reports.timeline import measures

_COMMAND = re.compile(r"`([^`]+)`")


def macros(template: str) -> Any:
    """Return a template's macros, as functions."""
    return environment().get_template(template).module


@cache
def environment() -> Environment:
    engine = Environment(
        loader=PackageLoader("nofluke.reports.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    number_filters = (count, dollars, duration, percent, points, span)
    text_filters = (clip, measures, pretty, sentence, status_counts, text_of, title_of, when, why)
    functions = (comparison_in, file_diff, is_code, overall, policy, price_plot, repeats_plot, word_diff)
    engine.filters |= {function.__name__: function for function in (*number_filters, *text_filters)}
    engine.filters |= {"readable": readable, "size_text": size_text}
    engine.filters |= {"with_code_blocks": with_code_blocks, "with_quotes_isolated": with_quotes_isolated}
    engine.globals |= {"files_in": files_in, "texts_of": texts_of}
    engine.filters |= {"number": "{:,}".format, "prose": _prose, "place": _place}
    engine.globals |= {function.__name__: function for function in functions}
    engine.globals |= {"style": _asset("page.css"), "script": _asset("page.js"), "REASONS": REASONS}
    return engine


def policy(script: str) -> str:
    """Return the Content Security Policy: no script but ours, and nothing from anywhere else."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


def when(started: str) -> str:
    return f"{datetime.fromisoformat(started).astimezone():%Y-%m-%d %H:%M %Z}"


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / name).read_text(encoding="utf-8"))


def _printable(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(value, keep="\t\r\n")
    return value


def _prose(text: str) -> Markup:
    """Escape a sentence of ours, and show its commands in backticks as code."""
    pieces = _COMMAND.split(visible(clip(text, 2000)))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if at % 2 else piece for at, piece in enumerate(pieces)
    )


def _place(value: float, low: float) -> str:
    """Return a value's place on a scale from `low` to 1, as a percentage."""
    return f"{(value - low) / (1 - low):.1%}"
