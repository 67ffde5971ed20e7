"""Which settings to recommend."""
