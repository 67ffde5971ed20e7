"""Renders a page as one HTML file, without the scripts, images and external files that Argo's viewer blocks."""

import functools
import operator
import re
import sys
from contextlib import suppress
from itertools import starmap

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from ...core.types.formatting import listed, printable
from ...model.forking import forked_pool
from ..document import Chart, HeatMap, Page
from ..findings import place
from . import palette

_FIGURE = Markup("<figure to be drawn>")  # no text of a user can hold it, since that is escaped


def page_html(page: Page) -> str:
    figures: list[tuple[Chart | HeatMap, str, bool]] = []

    def svg(figure: Chart | HeatMap, narrow: bool = False) -> Markup:
        figures.append((figure, f"f{len(figures)}", narrow))
        return _FIGURE

    first, *rest = _template().render(page=page, svg=svg, palette=palette, place=place, listed=listed).split(_FIGURE)
    return printable("".join([first, *map(operator.add, _drawn(figures), rest)]))


def _drawn(figures: list[tuple[Chart | HeatMap, str, bool]]) -> list[str]:
    if not figures:
        return []
    from .plots import figure_svg  # matplotlib takes half a second to import

    if len(figures) >= 6 and sys.platform == "linux":
        # A limit on processes or memory must not cost the report.
        with suppress(OSError, RuntimeError), forked_pool(len(figures) // 3) as pool:
            return list(pool.map(figure_svg, *zip(*figures, strict=True)))
    return list(starmap(figure_svg, figures))


def preload() -> None:
    """For a caller that has time to spare before it has a page."""
    _template()
    _drawn([(Chart(title="", x_axis="size", y_axis="time", lines=[]), "", False)])


@functools.cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    environment.filters["prose"] = _prose
    return environment.get_template("page.html.j2")


def _prose(text: str) -> Markup:
    """Messages put commands and keys between backticks."""
    return Markup(re.sub(r"`([^`\n]{1,200})`", r"<code>\1</code>", str(escape(text))))
