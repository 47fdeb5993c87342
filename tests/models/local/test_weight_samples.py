import pytest
import torch
from transformers import AutoModelForCausalLM

from bench.round_weights import save_rounded
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.reading import with_tensors
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.file_identity import file_identity
from glotgate.models.local.identity import memory_identity
from glotgate.models.spec import ModelSpec
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer


def rounding(folder):
    return file_identity(find_checkpoint(ModelSpec(str(folder)))).get("rounding")


def tensors(folder):
    return with_tensors(Declaration(format="transformers"), ModelSpec(str(folder))).tensors


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("bits", [3, 4, 6, 8])
def test_rounded_floats_show_their_bits(tiny_checkpoint, tmp_path, bits, dtype):
    save_rounded(str(tiny_checkpoint), bits, str(tmp_path), dtype)
    assert rounding(tmp_path) == f"about {bits} bits"
    in_memory = memory_identity(AutoModelForCausalLM.from_pretrained(tmp_path))
    assert in_memory["rounding"] == f"about {bits} bits"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_float_type_alone_is_no_rounding(tmp_path, dtype):
    assert rounding(save_checkpoint(tmp_path, tiny_model().to(dtype))) is None


def test_the_same_weights_are_known_in_shards_and_in_bfloat16(tiny_checkpoint, tmp_path):
    tiny_model().to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="20KB")
    tiny_tokenizer().save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert tensors(tmp_path) == tensors(tiny_checkpoint) is not None


def test_a_light_training_of_one_norm_is_not_the_same_weights(tiny_checkpoint, tmp_path):
    model = tiny_model()
    model.model.norm.weight.data *= 1.01
    assert tensors(save_checkpoint(tmp_path, model)) != tensors(tiny_checkpoint)
