"""Tests that need a Kubernetes cluster, and their support."""
