"""Mistakes in people's own NCCL jobs."""
