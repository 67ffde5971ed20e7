"""Pages as HTML, Markdown and terminal text."""
