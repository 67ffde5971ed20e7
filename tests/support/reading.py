"""Reading a page back, as a browser or a Markdown viewer would."""

import io
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from rich.console import Console


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._texts = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.lasttag != "style":
            self._texts.append(data)


def viewed(markdown):
    """With raw HTML allowed, so that any that slips through shows as a tag."""
    return Parsed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def printed(function, *arguments):
    console = Console(file=io.StringIO(), width=200, force_terminal=False)
    function(*arguments, console=console)
    return console.file.getvalue()


def blocks_of(page, title):
    return next(section.blocks for section in page.sections if section.title == title)
