from contextlib import ExitStack, closing

import pytest

from glotgate.models.endpoint import client, rate_limit
from glotgate.models.endpoint.backend import open_endpoint
from glotgate.models.spec import ModelSpec
from tests.support.fake_server import FakeServer


@pytest.fixture(autouse=True)
def no_key_and_short_waits(monkeypatch):
    monkeypatch.delenv("GLOTGATE_API_KEY", raising=False)
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(rate_limit, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def server():
    with FakeServer() as fake:
        yield fake


@pytest.fixture
def connect(server):
    """Opens the fake server, and forgets the calls that opening made."""
    with ExitStack() as stack:

        def open_backend(**settings):
            spec = ModelSpec(**{"name": server.name, "endpoint": server.url} | settings)
            backend = stack.enter_context(closing(open_endpoint(spec)))
            server.calls.clear()
            return backend

        yield open_backend
