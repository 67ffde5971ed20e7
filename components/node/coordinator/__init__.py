"""Node 0's means of running work on the agents."""
