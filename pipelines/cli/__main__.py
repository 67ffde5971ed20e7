"""`python -m nccl_sweep.pipelines.cli`."""

from .app import main

main()
