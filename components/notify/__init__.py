"""Telling the site about a result."""
