"""Stored runs, baselines and regressions."""
