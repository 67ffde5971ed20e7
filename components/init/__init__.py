"""A configuration from a manifest or a live cluster."""
