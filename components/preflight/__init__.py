"""Checks: facts in, findings out. They run on node 0 too, so standard library only."""
