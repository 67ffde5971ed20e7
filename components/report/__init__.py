"""Showing a record: HTML, Markdown, CSV, Prometheus and the terminal."""
