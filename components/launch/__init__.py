"""Starting the agents, on this machine or on Kubernetes, and following them."""
