"""Judging measurements: ceilings, history, regressions, comparison and tuning."""
