"""Clusters or configurations side by side."""
