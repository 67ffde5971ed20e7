"""Judging a run without earlier runs."""
