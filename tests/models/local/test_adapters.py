import json
import shutil

import pytest
import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt
from glotgate.models.local.kept_base import KeptBase
from glotgate.models.spec import ModelSpec
from tests.models.local.helpers import (
    expected_logprobs,
    logprobs,
    multimodal_gemma,
    on_both_paths,
    opened,
)
from tests.support.tiny import VOCABULARY, save_checkpoint, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")
EMBEDDINGS = ["embed_tokens", "lm_head"]
WITH_NEW_TOKENS = ChoiceRequest(Prompt("Say <0>:"), ("<1>", "no"))


def trained(base, folder, save_embedding_layers=False, **lora):
    """Give `base` an adapter that has an effect, and save that in `folder`."""
    lora = {"target_modules": ["q_proj", "v_proj"], "r": 2} | lora
    model = get_peft_model(base, LoraConfig(**lora))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder, save_embedding_layers=save_embedding_layers)
    return model.eval()


def grown(added):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([f"<{number}>" for number in range(added)])
    return tokenizer


@pytest.mark.parametrize("base", [tiny_model, multimodal_gemma])
@on_both_paths
def test_an_adapter_takes_effect_on_a_base_with_padded_embeddings(backend_of, tmp_path, base):
    expected = expected_logprobs(trained(base(), tmp_path / "lora"))
    tiny_tokenizer().save_pretrained(tmp_path / "lora")
    backend = backend_of(base(), adapter=tmp_path / "lora")
    assert backend.info.name == "model + lora"
    assert logprobs(backend) == pytest.approx(expected, abs=1e-3)
    assert expected != pytest.approx(expected_logprobs(base()), abs=0.01)


@pytest.mark.parametrize(
    ("added", "tied", "options"),
    [
        (20, False, {"modules_to_save": EMBEDDINGS}),
        (20, True, {"save_embedding_layers": True}),
        (20, False, {"target_modules": EMBEDDINGS, "save_embedding_layers": True}),
        (20, True, {"trainable_token_indices": list(range(259, 279))}),
        # Resizing to the tokenizer shrinks a padded base.
        (2, False, {"modules_to_save": EMBEDDINGS}),
    ],
)
@pytest.mark.parametrize("path", ["packed"])
def test_an_adapter_brings_its_added_tokens(backend_of, tmp_path, added, tied, options):
    tokenizer, base = grown(added), tiny_model(tie_word_embeddings=tied)
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = trained(base, tmp_path / "lora", **options)
    tokenizer.save_pretrained(tmp_path / "lora")
    backend = backend_of(tiny_model(tie_word_embeddings=tied), adapter=tmp_path / "lora")
    expected = expected_logprobs(model, tokenizer, WITH_NEW_TOKENS)
    assert logprobs(backend, WITH_NEW_TOKENS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("variant", ["use_dora", "use_rslora"])
@on_both_paths
def test_variants_of_lora_take_effect(backend_of, tmp_path, variant):
    expected = expected_logprobs(trained(tiny_model(), tmp_path / "lora", **{variant: True}))
    assert logprobs(backend_of(adapter=tmp_path / "lora")) == pytest.approx(expected, abs=1e-3)


def test_an_adapter_may_replace_the_tokenizer_and_the_embeddings(backend_of, tmp_path):
    tokenizer = tiny_tokenizer([("n", "o"), ("Ġ", "no")])
    model = trained(tiny_model(), tmp_path / "lora", modules_to_save=EMBEDDINGS)
    tokenizer.save_pretrained(tmp_path / "lora")
    backend = backend_of(tiny_model(eos_token_id=70), adapter=tmp_path / "lora")
    assert logprobs(backend) == pytest.approx(expected_logprobs(model, tokenizer), abs=1e-3)
    assert backend.info.identity["end_tokens"] == "</s> <|end|>"


def test_an_adapter_given_as_the_model_finds_its_base(tiny_checkpoint, tmp_path):
    base = tiny_model()
    base.name_or_path = str(shutil.copytree(tiny_checkpoint, tmp_path / "base"))
    trained(base, tmp_path / "lora")
    both = opened(tmp_path / "base", adapter=tmp_path / "lora", plain=True)
    assert opened(tmp_path / "lora", plain=True).info == both.info
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(GlotgateError, match="Pass the base model as --model and lora as --adapter"):
        opened(tmp_path / "lora")
    with pytest.raises(GlotgateError, match="is itself an adapter"):
        opened(tmp_path / "lora", adapter=tmp_path / "lora")
    trained(tiny_model(), tmp_path / "nameless")
    with pytest.raises(GlotgateError, match="does not name its base"):
        opened(tmp_path / "nameless")


def test_an_adapter_that_would_write_into_a_kept_base_is_loaded_whole(tiny_checkpoint, tmp_path):
    trained(tiny_model(), tmp_path, modules_to_save=EMBEDDINGS)
    assert KeptBase().adapted(ModelSpec(str(tiny_checkpoint), adapter=str(tmp_path))) is None


def test_an_adapter_beside_whole_weights_is_ambiguous(tmp_path):
    trained(tiny_model(), save_checkpoint(tmp_path))
    with pytest.raises(GlotgateError, match="both a whole model and an adapter"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("trained_on", "message"),
    [
        ({"num_hidden_layers": 1}, "it lacks .*layers.1"),
        ({"num_hidden_layers": 3}, "layers.2.* would have no effect"),
        ({"hidden_size": 16}, "size mismatch"),
    ],
)
def test_an_adapter_for_another_base_is_refused(tiny_checkpoint, tmp_path, trained_on, message):
    trained(tiny_model(**trained_on), tmp_path)
    with pytest.raises(GlotgateError, match=f"does not fit this model: .*{message}"):
        opened(tiny_checkpoint, adapter=tmp_path)


def test_new_tokens_with_random_embeddings_are_refused(tiny_checkpoint, tmp_path):
    trained(tiny_model(vocab_size=VOCABULARY + 8), tmp_path, modules_to_save=["embed_tokens"])
    with pytest.raises(GlotgateError, match="adds 8 tokens but does not hold their embeddings"):
        opened(tiny_checkpoint, adapter=tmp_path)


def test_an_adapter_that_is_not_lora_is_refused(tiny_checkpoint, tmp_path):
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    get_peft_model(tiny_model(), config).save_pretrained(tmp_path)
    with pytest.raises(GlotgateError, match="not a plain LoRA adapter"):
        opened(tiny_checkpoint, adapter=tmp_path)


def test_an_adapters_identity_is_its_weights_and_settings(tiny_checkpoint, tmp_path):
    def identity(**changes):
        file = tmp_path / "adapter_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        return opened(tiny_checkpoint, adapter=tmp_path, plain=True).info.identity["adapter"]

    trained(tiny_model(), tmp_path)
    first = identity(target_modules=["q_proj", "v_proj"])
    assert identity(target_modules=["v_proj", "q_proj"], base_model_name_or_path="moved") == first
    assert identity(lora_alpha=99) != first
    trained(tiny_model(seed=1), tmp_path)
    assert identity() != first
