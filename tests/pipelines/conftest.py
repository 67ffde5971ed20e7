import pytest

from tests.pipelines.receiver import receiver


@pytest.fixture
def notified(monkeypatch):
    """A server at the addresses that the site's Secret would hold."""
    with receiver() as server:
        for name, value in server.secret.items():
            monkeypatch.setenv(name, value)
        yield server
