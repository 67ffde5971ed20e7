"""A page as one HTML file. Argo's viewer blocks scripts, data: images and anything from elsewhere, so it has none."""

import re
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ...core.types.formatting import listed, printable
from .. import document, palette
from ..document import Chart, HeatMap, Page
from ..folding import place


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
    environment.tests["a"] = lambda block, kind: isinstance(block, getattr(document, kind))
    environment.filters["prose"] = _prose
    template = environment.get_template("page.html.j2")
    return printable(template.render(page=page, svg=svg, palette=palette, place=place, listed=listed))


def _prose(text: str) -> Markup:
    """Messages put commands and keys between backticks."""
    return Markup(re.sub(r"`([^`\n]{1,200})`", r"<code>\1</code>", str(escape(text))))
