"""A stand-in for faulty hardware: on local rank 1, one element of every 4 KiB all-reduce comes out wrong."""

import os

if os.environ.get("LOCAL_RANK") == "1":
    import torch.distributed as dist

    healthy = dist.all_reduce

    def faulty(tensor):
        healthy(tensor)
        if tensor.nbytes == 4096:
            tensor[700] += 1

    dist.all_reduce = faulty
