"""Text in the layouts of nccl-tests, from made-up times. None of it is a measurement."""

import json

HEADER = """\
#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)"""
FOOTER = ["# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 12.5 ", "#"]
SIZES = (1024, 1 << 20, 1 << 30)


def opening(hosts=("a", "a", "b", "b"), graph=0):
    settings = f"step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: {graph}"
    return [
        f"# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 {settings}",
        "#",
        "# Using devices",
        *(
            f"#  Rank {rank:2} Group  0 Pid   {100 + rank} on {host:>10} device  0 [0000:1b:00] NVIDIA H100"
            for rank, host in enumerate(hosts)
        ),
        *HEADER.splitlines(),
    ]


def figures(size, time_us, factor=1.5, wrong=0):
    time = f"{time_us:7.1f}" if time_us >= 10000 else f"{time_us:7.2f}"
    algbw = size / time_us / 1e3
    return f"  {time}  {algbw:6.2f}  {algbw * factor:6.2f}  {wrong:>6}"


def preamble(size, columns="     sum      -1", parts=1):
    return f"{size:12}  {size // 4 // parts:12}     float{columns}"


def row(size, columns="     sum      -1", parts=1, factor=1.5, wrong=(0, 0)):
    time_us = 20 + size / 5e4
    return preamble(size, columns, parts) + "".join(figures(size, time_us, factor, one) for one in wrong)


def run(hosts=("a", "a", "b", "b"), **columns):
    return [*opening(hosts), *(row(size, **columns) for size in SIZES), *FOOTER]


def document(environment=()):
    """As -J writes it."""
    half = {"time": 40.5, "alg_bw": 25.89, "bus_bw": 38.83, "nwrong": 0.0}
    result = {
        "count": 262144,
        "type": "float",
        "redop": "sum",
        "root": "    -1",
        "out_of_place": half,
        "in_place": half,
    }
    devices = [{"rank": rank, "group": 0, "hostname": host, "device_info": "H100"} for rank, host in enumerate("ab")]
    return json.dumps(
        {
            "version": 3,
            "start_time": "2026-01-02 03:04:05",
            "args": ["/opt/reduce_perf/all_reduce_perf", "-g", "2"],
            "env": list(environment),
            "nccl_version": 22809,
            "config": {"nthreads": 1, "ngpus": 2, "iterations": 20, "graph": 0, "devices": devices},
            "results": [{"size": size, **result} for size in (1 << 20, 2 << 20)],
            "out_of_bounds": {"count": 0, "okay": "true"},
            "average_bus_bandwidth": {"bandwidth": 38.83, "okay": "unchecked"},
        }
    )
