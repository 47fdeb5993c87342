"""A tiny random Llama, written as a GGUF file the way llama.cpp's converter would write it."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import gguf
import pytest

needs_llama_server = pytest.mark.skipif(
    not shutil.which("llama-server"), reason="needs llama.cpp's llama-server on PATH"
)

WINDOW = 512
# The last two end, and start, within a character.
MERGES = [("Ġ", "a"), ("Ċ", "Ċ"), ("h", "e"), ("Ġ", "á"), ("Ī", "°")]
TEMPLATE = (
    "{{ strftime_now('%d %b %Y') }}\n"
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% if thinks %}<think>\n{% endif %}{% endif %}"
)


class Pair(NamedTuple):
    checkpoint: Path
    gguf: Path


def tiny_pair(folder, *, adds_bos=True, template=TEMPLATE, edit=None, **options):
    """One model in both formats. `edit` may change it before it is saved."""
    from tests.support.tiny import save_checkpoint, tiny_model

    model, tokenizer = tiny_model(max_position_embeddings=WINDOW), _tokenizer(template, adds_bos)
    if edit:
        edit(model)
    checkpoint = save_checkpoint(folder / "tiny", model, tokenizer)
    return Pair(checkpoint, _save_gguf(folder / "tiny.gguf", model, tokenizer, **options))


def recurrent_pair(folder):
    import torch
    from transformers import MambaConfig, MambaForCausalLM

    from tests.support.tiny import save_checkpoint

    torch.manual_seed(0)
    tokenizer = _tokenizer(TEMPLATE, adds_bos=True)
    sizes = {"hidden_size": 32, "state_size": 8, "num_hidden_layers": 2, "initializer_range": 0.3}
    config = MambaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
    model = MambaForCausalLM(config)
    writer = gguf.GGUFWriter(folder / "tiny.gguf", "mamba")
    writer.add_context_length(WINDOW)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_ssm_conv_kernel(config.conv_kernel)
    writer.add_ssm_inner_size(config.intermediate_size)
    writer.add_ssm_state_size(config.state_size)
    writer.add_ssm_time_step_rank(config.time_step_rank)
    writer.add_layer_norm_rms_eps(config.layer_norm_epsilon)
    _add_tokenizer(writer, tokenizer, config.vocab_size, "gpt-2")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MAMBA, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        weights = -tensor.exp() if name.endswith("A_log") else tensor.squeeze()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), weights.numpy())
    _finish(writer)
    return Pair(save_checkpoint(folder / "tiny", model, tokenizer), folder / "tiny.gguf")


def _tokenizer(template, adds_bos):
    from tokenizers.pre_tokenizers import ByteLevel
    from tokenizers.processors import TemplateProcessing

    from tests.support.tiny import tiny_tokenizer

    tokenizer = tiny_tokenizer(MERGES)
    tokenizer.chat_template = template
    core = tokenizer.backend_tokenizer
    # All of llama.cpp's tokenizers split a text into words first.
    core.pre_tokenizer = ByteLevel(add_prefix_space=False)
    if adds_bos:
        core.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def _save_gguf(path, model, tokenizer, *, family="gpt-2", top_k=None, **writer_options):
    config = model.config
    writer = gguf.GGUFWriter(path, "llama", **writer_options)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if top_k:
        writer.add_sampling_top_k(top_k)
    _add_tokenizer(writer, tokenizer, config.vocab_size, family)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        weights = tensor.numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring pairs, where transformers pairs the two halves.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    _finish(writer)
    return path


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, tokenizer, size, family):
    texts = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = [
        gguf.TokenType.CONTROL if at in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL
        for at in range(len(texts))
    ]
    padding = range(len(texts), size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family)
    writer.add_token_list(texts + [f"[PAD{at}]" for at in padding])
    writer.add_token_types(kinds + [gguf.TokenType.UNUSED for _ in padding])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges(list(map(" ".join, merges)))
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)
