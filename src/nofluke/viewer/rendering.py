"""Render the viewer's templates, which extend those of the HTML report."""

from functools import cache
from importlib.resources import files
from typing import Any

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

from nofluke.reports.pages.media import Gallery
from nofluke.reports.pages.rendering import environment


def page(template: str, status: int = 200, *, gallery: Gallery | None = None, **values: Any) -> web.Response:
    gallery = gallery or Gallery()
    text = gallery.put_in(_engine().get_template(template).render(values, gallery=gallery))
    return web.Response(status=status, text=text, content_type="text/html")


@cache
def _engine() -> Environment:
    """Return the report's template engine, with the viewer's templates, script and styles added."""
    shared = environment()
    assert shared.loader is not None
    engine = shared.overlay(
        loader=ChoiceLoader([PackageLoader("nofluke.viewer"), shared.loader]), cache_size=50
    )
    engine.globals = shared.globals | {
        name: Markup(shared.globals[name]) + Markup((files(__package__) / file).read_text(encoding="utf-8"))
        for name, file in (("script", "viewer.js"), ("style", "viewer.css"))
    }
    return engine
