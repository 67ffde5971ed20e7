import pytest

from nccl_sweep.components.readers.runs import load_runs


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """The records of some lines, or of one text."""
    path = tmp_path_factory.mktemp("read") / "output.txt"

    def records(lines, collective=None):
        path.write_text(lines if isinstance(lines, str) else "\n".join(lines) + "\n", newline="")
        return load_runs(path, collective)

    return records
