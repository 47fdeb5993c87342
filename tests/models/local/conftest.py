import pytest

from tests.models.local.helpers import opened
from tests.support.tiny import save_checkpoint


@pytest.fixture
def path():
    """The quickest to open. `on_both_paths` is for a test that depends on how the model runs."""
    return "plain"


@pytest.fixture
def backend_of(path, tmp_path):
    """Saves a model and opens it on the `path`."""

    def build(model=None, tokenizer=None, **options):
        folder = save_checkpoint(tmp_path / "model", model, tokenizer)
        backend = opened(folder, plain=path == "plain", **options)
        assert backend.info.runtime["path"] == path
        return backend

    return build
