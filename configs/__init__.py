"""Presets and the machine table."""
