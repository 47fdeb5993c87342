import pytest

import glotgate
from tests.plugin.conftest import new_project, server  # noqa: F401
from tests.support.direct import without_engine


@pytest.fixture
def served(new_project, server, monkeypatch):  # noqa: F811
    """Evaluates what the server now does, from inside the project."""
    monkeypatch.chdir(new_project.folder)

    def evaluate(**options):
        with without_engine(server):
            return glotgate.evaluate(server.name, endpoint=server.url, data="data", **options)

    return evaluate
