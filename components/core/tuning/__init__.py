"""Whether one setting is faster than another."""
