"""What travels between the launcher, node 0 and the agents."""
