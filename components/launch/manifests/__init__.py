"""A launch's Kubernetes objects, as pure functions."""
