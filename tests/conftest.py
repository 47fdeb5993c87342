import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tiny models meet the same shapes again and again, so oneDNN may keep its usual number of kernels.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "1024")
os.environ.setdefault("LRU_CACHE_CAPACITY", "1024")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("real benchmark data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """The folder of a small random Llama with a byte-level tokenizer."""
    from tests.support.tiny import save_checkpoint

    return save_checkpoint(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    from tests.support.hub import serving

    with serving() as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield hub


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    # A numbered folder would cost a listing of all the earlier ones.
    folder = tempfile.mkdtemp(prefix="cache", dir=tmp_path_factory.getbasetemp())
    monkeypatch.setenv("GLOTGATE_CACHE", folder)


@pytest.fixture(autouse=True)
def only_built_in_metrics():
    """A project's own metrics stay registered for as long as the process lives."""
    from glotgate.metrics import registry

    yield
    for name in list(registry.USER_METRICS):
        del registry.METRICS[name], registry._COUNTERS[name], registry.USER_METRICS[name]


def pytest_runtest_setup(item):
    # Each full collection would search millions of imported objects, and find no garbage there.
    gc.collect()
    gc.freeze()
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
