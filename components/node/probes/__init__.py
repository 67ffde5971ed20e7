"""Reading a node's state without changing it."""
