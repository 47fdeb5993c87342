import pytest
import torch

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt, SimilarityRequest
from glotgate.models.local.devices import placements
from glotgate.models.spec import ModelSpec
from tests.models.local.helpers import (
    ask,
    expected_logprobs,
    logprobs,
    on_both_paths,
    opened,
    writing,
)
from tests.models.local.test_adapters import EMBEDDINGS, trained
from tests.models.local.test_architectures import (
    PATHS,
    assert_runs_as_it_does_alone,
    build,
)
from tests.models.local.test_bertscore import PAIRS, save_encoder
from tests.models.packed.reference import chosen_runner
from tests.support.tiny import save_checkpoint, tiny_model

pytestmark = pytest.mark.gpu
GPU = ("cuda:0",)
MIB = 2**20


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """128 MiB of weights, nearly all of them embeddings."""
    return save_checkpoint(tmp_path_factory.mktemp("large"), tiny_model(vocab_size=2**19))


def test_every_visible_gpu_gets_a_replica(tiny_checkpoint):
    expected = [(f"cuda:{index}",) for index in range(torch.cuda.device_count())]
    assert placements(ModelSpec(str(tiny_checkpoint))) == expected


def test_a_gpu_keeps_the_checkpoints_dtype(tmp_path):
    backend = opened(save_checkpoint(tmp_path, tiny_model().bfloat16()), GPU)
    assert backend.info.identity["dtype"] == "bfloat16"
    assert logprobs(backend) == pytest.approx(expected_logprobs(tiny_model()), rel=0.05)


@on_both_paths
def test_float32_answers_equal_the_cpus_under_another_cache_key(backend_of, tiny_checkpoint, path):
    gpu, cpu = backend_of(devices=GPU), opened(tiny_checkpoint, plain=path == "plain")
    texts = [writing(text) for text in ("a", "ሰላም ለዓለም። " * 20, "شنو سميتك؟")]
    assert logprobs(gpu) == pytest.approx(logprobs(cpu), abs=1e-3)
    assert ask(gpu, *texts) == ask(cpu, *texts)
    assert gpu.info.identity == cpu.info.identity
    assert gpu.info.cache_key != cpu.info.cache_key


@pytest.mark.parametrize("name", PATHS)
def test_each_architecture_keeps_its_path(name):
    assert_runs_as_it_does_alone(build(name).cuda(), PATHS[name])
    chosen_runner(build(name).to("cuda", torch.bfloat16), PATHS[name])


@on_both_paths
def test_an_adapter_takes_effect(backend_of, tmp_path):
    base = tiny_model()
    base.resize_token_embeddings(280, mean_resizing=False)
    model = trained(base, tmp_path / "lora", modules_to_save=EMBEDDINGS)
    backend = backend_of(devices=GPU, adapter=tmp_path / "lora")
    backend.rest()
    assert logprobs(backend) == pytest.approx(expected_logprobs(model), abs=1e-3)


def test_bertscore_equals_the_cpus(tmp_path):
    requests = [SimilarityRequest(*pair, 2) for pair in PAIRS]
    gpu, cpu = (opened(save_encoder(tmp_path), on, encoder=True) for on in (GPU, ("cpu",)))
    gpu.rest()
    found, expected = ([each.f1 for each in ask(backend, *requests)] for backend in (gpu, cpu))
    assert found == pytest.approx(expected, abs=1e-4)


def test_resting_frees_the_gpu_and_the_next_request_wakes_the_model(large, path):
    backend = opened(large, GPU, plain=path == "plain")
    before, awake = logprobs(backend), torch.cuda.memory_allocated()
    backend.rest()
    assert torch.cuda.memory_allocated() <= awake - 128 * MIB
    assert logprobs(backend) == pytest.approx(before, abs=1e-4)
    backend.close()
    assert torch.cuda.memory_allocated() <= awake - 128 * MIB


def test_a_model_that_does_not_fit_in_what_is_free_is_refused(large, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _device: (100 * MIB, 1000 * MIB))
    with pytest.raises(GlotgateError, match=r"needs 0\.1 GiB for its weights"):
        opened(large, GPU)


def test_really_running_out_of_memory_shrinks_the_batch(large, path):
    backend = opened(large, GPU, plain=path == "plain")
    requests = [ChoiceRequest(Prompt(f"{number}:"), ("a long answer",)) for number in range(64)]
    expected = [answer.logprobs[0] for answer in ask(backend, *requests)]
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats()["num_ooms"]
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 256 * MIB) / total)
    try:
        found = [answer.logprobs[0] for answer in ask(backend, *requests)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_sharded_model_answers_and_rests(large, path):
    expected = logprobs(opened(large))
    backend = opened(large, ("cuda:0", "cuda:1"), plain=path == "plain")
    assert torch.cuda.memory_allocated(1) >= 64 * MIB
    backend.rest()
    assert logprobs(backend) == pytest.approx(expected, abs=1e-3)
