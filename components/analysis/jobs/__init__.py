"""A user's own job: why it hung, what it communicates, and how a replay of that went."""
