"""Renders a page as one HTML file, without the scripts, images and external files that Argo's viewer blocks."""

import re
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ...core.types.formatting import listed, printable
from ..document import Chart, HeatMap, Page
from ..findings import place
from . import palette


def page_html(page: Page) -> str:
    serials = count()

    def svg(figure: Chart | HeatMap, narrow: bool = False) -> Markup:
        from .plots import figure_svg  # matplotlib takes half a second to import, and many pages have no plot

        return Markup(figure_svg(figure, f"f{next(serials)}", narrow))

    environment = Environment(
        loader=PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    environment.filters["prose"] = _prose
    template = environment.get_template("page.html.j2")
    return printable(template.render(page=page, svg=svg, palette=palette, place=place, listed=listed))


def _prose(text: str) -> Markup:
    """Messages put commands and keys between backticks."""
    return Markup(re.sub(r"`([^`\n]{1,200})`", r"<code>\1</code>", str(escape(text))))
