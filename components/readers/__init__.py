"""Other programs' files: nccl-tests output, logs and manifests."""
