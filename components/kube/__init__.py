"""The Kubernetes API client, and nodes."""
