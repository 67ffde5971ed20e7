"""The output and options of nccl-tests."""
