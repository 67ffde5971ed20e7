# This machine: every GPU through NCCL, or two CPU ranks through gloo where there is none.
cluster: local
launcher: local
sweep:
  collectives: [all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, sendrecv]
  step_factor: 4
  min_bytes: 16
