"""A model in memory: it answers as its folder does, and is left as it was."""

import copy
import functools
import logging
import os
from types import MethodType

import psutil
import pytest
import torch
import transformers
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from torch.nn.parallel import DistributedDataParallel

from glotgate.errors import GlotgateError
from glotgate.models.engine import EnginePlan, in_process
from glotgate.models.interface import SimilarityRequest
from glotgate.models.remembered import cache_folder
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import choices, texts
from tests.models.local.helpers import (
    QUESTION,
    ask,
    expected_logprobs,
    multimodal_gemma,
    opened,
)
from tests.support.tiny import VOCABULARY, save_checkpoint, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")
BATCH = torch.arange(30, 94).view(2, 32)


def borrowed(model, tokenizer=None, judge=None, **options):
    plan = EnginePlan(ModelSpec("unused", **options), judge)
    return in_process(model, tokenizer or tiny_tokenizer(), plan)


def evaluate(model, tokenizer=None, **options):
    with borrowed(model, tokenizer, **options) as models:
        candidate = models.candidate
        return candidate.info, candidate.ask([QUESTION, *choices(2)]), candidate.ask(texts(3))


def logprobs(model, **options):
    return list(evaluate(model, **options)[1][0].logprobs)


def identity(model):
    with borrowed(model, plain=True) as models:
        return models.candidate.info.identity


def with_lora(model=None, **options):
    options = {"target_modules": ["q_proj", "v_proj"], "r": 2, "lora_dropout": 0.2} | options
    return get_peft_model(model or tiny_model(), LoraConfig(init_lora_weights=False, **options))


def seq2seq():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "vocab_size": VOCABULARY, "init_std": 0.3}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
    return transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes))


def rwkv():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "rescale_every": 1}
    return transformers.RwkvForCausalLM(transformers.RwkvConfig(vocab_size=VOCABULARY, **sizes))


def dynamic_rope():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    return tiny_model(rope_parameters=rope, attention_dropout=0.2)


MODELS = {
    "llama": (lambda: tiny_model(attention_dropout=0.2, tie_word_embeddings=True), "packed"),
    "soft caps": (lambda: tiny_model("gemma2", head_dim=8), "packed"),
    "multimodal": (multimodal_gemma, "packed"),
    "dynamic rope": (dynamic_rope, "plain"),
    "seq2seq": (seq2seq, "plain"),
    "rescales itself": (rwkv, "plain"),
}


def state_of(model, tokenizer):
    """All that can be seen of them, and of the process, in a form that compares by value."""

    def seen(value):
        if isinstance(value, torch.Tensor):
            grad = None if value.grad is None else value.grad.tolist()
            layout = (value.data_ptr(), value.stride(), value.dtype, value.layout, value._version)
            return id(value), layout, value.requires_grad, value.tolist(), grad
        if isinstance(value, transformers.PreTrainedConfig | transformers.GenerationConfig):
            return id(value), seen(vars(value))
        if isinstance(value, dict):
            return {key: seen(each) for key, each in value.items()}
        return copy.copy(value) if isinstance(value, list | set) else value

    return {
        "modules": {name: (type(each), seen(vars(each))) for name, each in model.named_modules()},
        "tokenizer": (tokenizer.backend_tokenizer.to_str(), seen(vars(tokenizer))),
        "random": torch.get_rng_state().tolist(),
        "torch": (
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu"),
            torch.get_default_dtype(),
        ),
        "logging": (
            transformers.logging.get_verbosity(),
            transformers.logging.is_progress_bar_enabled(),
            logging.root.manager.disable,
        ),
        "environment": dict(os.environ),
    }


def in_training(model):
    """Part of the way through a step, with a frozen layer and a hook."""
    model.train()
    model.gradient_checkpointing_enable()
    model.config.use_cache = False
    model.get_output_embeddings().eval().register_forward_hook(lambda *_: None)
    model(input_ids=BATCH, labels=BATCH).loss.backward()
    return model


def truncating():
    tokenizer = tiny_tokenizer()
    tokenizer("training leaves this behind", truncation=True, max_length=4)
    return tokenizer


@pytest.fixture(autouse=True)
def talkative_transformers():
    before = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_warning()
    yield
    transformers.logging.set_verbosity(before)


@pytest.mark.parametrize(
    ("kind", "plain"), [*((kind, False) for kind in MODELS), ("llama", True), ("soft caps", True)]
)
def test_it_answers_as_its_folder_does_and_is_left_as_it_was(kind, plain, tmp_path):
    build, path = MODELS[kind]
    model, tokenizer = in_training(build()), truncating()
    before = state_of(model, tokenizer)
    info, scored, written = evaluate(model, tokenizer, plain=plain)
    assert state_of(model, tokenizer) == before
    assert info.runtime["path"] == ("plain" if plain else path)

    loaded = opened(save_checkpoint(tmp_path, model), plain=plain)
    assert written == ask(loaded, *texts(3))
    for ours, theirs in zip(scored, ask(loaded, QUESTION, *choices(2)), strict=True):
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)
    assert info.capabilities == loaded.info.capabilities
    assert {**info.identity, "weights": ""} == {**loaded.info.identity, "weights": ""}


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("passes", [0, 1, 3])
def test_it_is_left_as_it_was_when_a_pass_fails(error, passes):
    model, tokenizer, countdown = in_training(tiny_model()), truncating(), iter(range(passes))

    def fail(*_):
        torch.rand(1)
        if next(countdown, None) is None:
            raise error

    model.model.layers[1].register_forward_pre_hook(fail)
    before = state_of(model, tokenizer)
    with pytest.raises(error if error is KeyboardInterrupt else GlotgateError):
        evaluate(model, tokenizer)
    assert state_of(model, tokenizer) == before


@pytest.mark.parametrize("build", [MODELS["llama"][0], with_lora, dynamic_rope, seq2seq])
def test_training_goes_on_with_the_very_same_losses(build):
    def losses(between):
        model = in_training(build())
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        found = []
        for _ in range(3):
            loss = model(input_ids=BATCH, labels=BATCH).loss
            between(model)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            found.append(loss.item())
        return found

    untouched = losses(lambda model: None)
    assert losses(evaluate) == untouched
    assert len(set(untouched)) == 3


@pytest.mark.parametrize("options", [{}, {"use_dora": True}, {"modules_to_save": ["lm_head"]}])
def test_an_adapter_takes_effect_and_stays_unmerged(options):
    model, tokenizer = in_training(with_lora(**options)), tiny_tokenizer()
    before = state_of(model, tokenizer)
    info, scored, _ = evaluate(model, tokenizer)
    assert state_of(model, tokenizer) == before
    assert info.runtime["path"] == "packed"
    assert scored[0].logprobs == pytest.approx(expected_logprobs(model.eval()), abs=1e-3)
    assert scored[0].logprobs != pytest.approx(expected_logprobs(tiny_model()), abs=0.01)


def test_a_quantised_model_keeps_its_layout(tmp_path):
    pytest.importorskip("bitsandbytes")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        save_checkpoint(tmp_path, tiny_model(hidden_size=64)),
        quantization_config=transformers.BitsAndBytesConfig(load_in_4bit=True),
        device_map="cpu",
    )
    before = copy.deepcopy(model.state_dict())
    found = logprobs(model)
    assert all(torch.equal(each, before[name]) for name, each in model.state_dict().items())
    assert found == pytest.approx(expected_logprobs(model), rel=0.01)


def refuse_to_compile(graph, inputs):
    raise AssertionError("the compiled model was run")


def compiled_in_place(model):
    model.compile(backend=refuse_to_compile)
    model.model.layers[0] = torch.compile(model.model.layers[0], backend=refuse_to_compile)
    model.forward = torch.compile(model.forward, backend=refuse_to_compile)
    return model


def in_mixed_precision(model):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    # A trainer in an earlier test leaves its state behind.
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        return Accelerator(mixed_precision="bf16", cpu=True).prepare(model)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture
def process_group(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(n for n in psutil.net_if_addrs() if "lo" in n))
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("build", [tiny_model, with_lora])
def test_wrappers_change_nothing(build, process_group):
    bare = evaluate(build())
    parallel = DistributedDataParallel(build().train())
    assert evaluate(parallel) == bare
    assert evaluate(torch.compile(parallel, backend=refuse_to_compile)) == bare
    parallel(input_ids=BATCH, labels=BATCH).loss.backward()


def test_compiling_in_place_and_autocast_change_nothing():
    bare = evaluate(tiny_model())
    assert evaluate(compiled_in_place(tiny_model())) == bare
    assert evaluate(in_mixed_precision(tiny_model())) == bare
    with torch.autocast("cpu"):
        assert evaluate(tiny_model()) == bare
        assert torch.is_autocast_enabled("cpu")


def test_a_hook_that_changes_the_model_is_part_of_it():
    model = tiny_model()
    model.model.norm.register_forward_hook(lambda module, inputs, output: -output)
    assert logprobs(model) == pytest.approx(expected_logprobs(model), abs=1e-3)


@pytest.mark.parametrize("build", [tiny_model, with_lora, lambda: tiny_model().bfloat16()])
def test_the_identity_is_the_tensors_and_changes_with_one_step(build):
    model = build()
    first = identity(model)
    assert identity(in_training(model)) == identity(build()) == first
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert [key for key, value in identity(model).items() if first[key] != value] == ["weights"]


def test_the_identity_sees_one_bit_and_an_adapter_that_is_switched_off():
    model = with_lora()
    first = identity(model)
    with model.disable_adapter():
        assert identity(model)["adapter"] != first["adapter"]
        assert logprobs(model) == pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)
    model.lm_head.weight.data.view(torch.int32)[-1, -1] ^= 1
    assert identity(model)["weights"] != first["weights"]


def test_it_has_no_path_for_a_name_no_cache_and_no_engine(tiny_checkpoint):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_checkpoint)
    children = set(psutil.Process().children())
    with borrowed(model) as models:
        assert len(models.candidate.ask(choices(600))) == 600
        assert models.candidate.ask([]) == []
        assert set(psutil.Process().children()) <= children
    assert (models.candidate.info.name, models.judge) == ("tiny (in memory)", None)
    assert models.candidate.info.cache_key is None
    assert not list(cache_folder().iterdir())
    with pytest.raises(GlotgateError, match="had ended"):
        models.candidate.ask(texts(1))


def test_encoders_share_an_engine_that_starts_when_one_is_needed(tiny_checkpoint):
    children = set(psutil.Process().children())
    with borrowed(tiny_model(seed=1), devices=("cpu",)) as models:
        assert set(psutil.Process().children()) <= children
        for _ in range(2):
            encoder = models.encoder(str(tiny_checkpoint))
            assert encoder.ask([SimilarityRequest("salam", "salam", 1)])[0].f1 == pytest.approx(1)
        assert len(set(psutil.Process().children()) - children) == 1
    assert set(psutil.Process().children()) <= children


@pytest.mark.parametrize("kind", ["llama", "multimodal", "seq2seq"])
def test_closures_over_the_live_model_are_run_on_the_twin(kind):
    def wrapped(forward):
        return functools.wraps(forward)(lambda *given, **named: forward(*given, **named))

    model = MODELS[kind][0]().train()
    bare = evaluate(model)
    for module in model.modules():
        module.forward = wrapped(wrapped(module.forward))
    assert evaluate(model) == bare


def patched():
    """As a notebook's global would, a list hides the original."""
    model = tiny_model()
    hidden = [model.forward]
    model.forward = MethodType(lambda _, **inputs: hidden[0](**inputs), model)
    return model


def prompt_tuned():
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    return get_peft_model(tiny_model(), config)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda: {"weights": 1}, {}, "is a dict. Pass a transformers model"),
        (lambda: torch.nn.Linear(1, 1), {}, "Linear, which cannot continue a text"),
        (lambda: tiny_model().model, {}, "LlamaModel, which cannot continue a text"),
        (lambda: tiny_model().to("meta"), {}, "sharded, offloaded or not loaded"),
        (patched, {}, "forward method .* was replaced"),
        (prompt_tuned, {}, "not a plain LoRA adapter"),
        (lambda: tiny_model(vocab_size=100), {}, "259 tokens, and the model 100 embeddings"),
        (lambda: tiny_model(vocab_size=1000), {}, "259 tokens, and the model 1000 embeddings"),
        (tiny_model, {"dtype": "bfloat16"}, "dtype cannot be bfloat16"),
        (tiny_model, {"adapter": "lora"}, "adapter cannot be set"),
    ],
)
def test_what_cannot_be_borrowed_is_refused(build, options, message):
    with pytest.raises(GlotgateError, match=message), borrowed(build(), **options):
        pass


@pytest.mark.parametrize("tokenizer", [None, "gpt2"])
def test_a_missing_tokenizer_is_refused(tokenizer):
    plan = EnginePlan(ModelSpec("unused"))
    with (
        pytest.raises(GlotgateError, match="needs its tokenizer"),
        in_process(tiny_model(), tokenizer, plan),
    ):
        pass
