import subprocess
import sys

KILLED = """
import os
from nccl_sweep.components.model.forking import forked_pool
pool = forked_pool(1)
print(pool.submit(os.getppid).result() == os.getpid(), flush=True)
os.kill(os.getpid(), 9)
"""


def test_a_worker_ends_with_a_parent_that_is_killed():
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, timeout=60)  # it would hold the pipe
    assert (done.returncode, done.stdout) == (-9, b"True\n")
