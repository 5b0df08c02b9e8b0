"""The template engine. Whatever a template prints is escaped, and its control codes are spelt out."""

import base64
import hashlib
import re
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nofluke.analysis.percent import percent, points, sentence
from nofluke.analysis.summary import has_recovered, state_of
from nofluke.core.data import clip, count, text_of
from nofluke.reports.checks import comparison_check_rows, run_check_rows
from nofluke.reports.comparisons import left_out
from nofluke.reports.failures import REASONS
from nofluke.reports.headlines import judge_facts, overall, shift_facts, title_of
from nofluke.reports.pages.changes import comparison_in
from nofluke.reports.pages.plots import price_plot, repeats_plot
from nofluke.reports.pages.steps import marked, pretty
from nofluke.reports.terminal import why
from nofluke.reports.text import dollars, duration, visible

_COMMAND = re.compile(r"`([^`]+)`")


def render(template: str, **values: Any) -> Markup:
    return Markup(environment().get_template(template).render(values))


def macros(template: str) -> Any:
    """A template's macros, as functions."""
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
    named = (
        percent,
        points,
        sentence,
        state_of,
        has_recovered,
        clip,
        count,
        text_of,
        title_of,
        pretty,
        dollars,
        duration,
    )
    engine.filters["why"] = why
    engine.filters |= {function.__name__: function for function in named}
    engine.filters |= {"number": "{:,}".format, "prose": _prose, "span": _span, "when": when, "place": _place}
    engine.globals |= {"style": _asset("page.css"), "script": _asset("page.js"), "policy": policy}
    engine.globals |= {
        function.__name__: function
        for function in (comparison_in, judge_facts, marked, overall, price_plot, repeats_plot, shift_facts)
    }
    engine.globals |= {
        function.__name__: function for function in (comparison_check_rows, left_out, run_check_rows)
    }
    engine.globals["REASONS"] = REASONS
    return engine


def policy(script: str) -> str:
    """The Content Security Policy: no script but ours, and nothing from anywhere else."""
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
    """One of our sentences, whose commands stand in backticks."""
    pieces = _COMMAND.split(visible(clip(text, 2000)))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if at % 2 else piece for at, piece in enumerate(pieces)
    )


def _span(bounds: tuple[float, float], *, signed: bool = False) -> str:
    return " to ".join(f"{bound * 100:+.1f}" if signed else percent(bound) for bound in bounds)


def _place(value: float, low: float) -> str:
    """On a scale from `low` to 1."""
    return f"{(value - low) / (1 - low):.1%}"
