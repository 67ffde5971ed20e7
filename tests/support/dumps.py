"""Flight-recorder dumps, written by hand in torch's format."""

import pickle

FRAMES = [
    {"name": "all_reduce", "filename": "/opt/lib/site-packages/torch/distributed/distributed_c10d.py", "line": 2900},
    {"name": "step", "filename": "train.py", "line": 42},
]


def write_dump(folder, rank, groups, calls, start_ns=10**18, backend="nccl", timeout_s=600):
    """Each call is its group, its operation, its elements and its state or whether it has completed.

    An operation that starts with `+` is in a batch with the one before.
    """
    entries, counts = [], {}
    for index, (group, operation, elements, done) in enumerate(calls):
        is_new, operation = not operation.startswith("+"), operation.lstrip("+")
        is_p2p = operation.startswith(("send", "recv"))
        counts[group, is_p2p] = counts.get((group, is_p2p), 0) + is_new
        entries.append(
            {
                "record_id": index,
                "process_group": (group, "default_pg" if group == "0" else "undefined"),
                "collective_seq_id": counts.get((group, False), 0),
                "p2p_seq_id": counts.get((group, True), 0),
                "is_p2p": is_p2p,
                "profiling_name": f"{backend}:{operation}",
                "input_sizes": [[elements]],
                "output_sizes": [[elements]],
                "input_dtypes": ["BFloat16"],
                "output_dtypes": ["BFloat16"],
                "state": {True: "completed" if backend == "nccl" else "scheduled", False: "scheduled"}.get(done, done),
                "retired": done is True,
                "time_created_ns": start_ns + index * 10**6,
                "timeout_ms": timeout_s * 1000,
                "frames": [dict(frame) for frame in FRAMES],
            }
        )
    config = {name: {"name": name, "ranks": str(list(ranks))} for name, ranks in groups.items() if rank in ranks}
    (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps({"pg_config": config, "entries": entries}, 2))
