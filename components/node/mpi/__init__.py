"""The nccl-tests engine: ready binaries, started by mpirun through the agents."""
