"""Findings, cells, sizes and the other values that every layer uses."""
