"""Records as CSV, metrics and nccl-tests' table."""
