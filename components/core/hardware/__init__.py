"""What a node has, and the bandwidth that it allows."""
