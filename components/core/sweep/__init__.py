"""The cells of a sweep, their pacing, and curves."""
