"""Reading and diagnosing NCCL's logs."""
