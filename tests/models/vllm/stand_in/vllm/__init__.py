"""A stand-in for the part of vLLM 0.36 that glotgate calls. It computes with transformers.

It keeps vLLM's defaults, refusals and forms of output, and takes no argument that vLLM lacks.
"""

import os
from types import SimpleNamespace

import torch
from transformers import AutoModelForCausalLM

from vllm.engine import LLMEngine

LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)


class LLM:
    # Each set of arguments that it was given, and each engine, for tests to read.
    launched = []  # noqa: RUF012

    def __init__(self, model, **arguments):
        self.llm_engine = _engine(model, **arguments)
        self.launched.append(SimpleNamespace(arguments=arguments, engine=self.llm_engine))


def _engine(
    folder,
    *,
    dtype="auto",
    hf_overrides=None,
    max_model_len=None,
    max_logprobs=20,
    logprobs_mode="raw_logprobs",
    generation_config="auto",
    trust_remote_code=False,
    enable_lora=False,
    max_lora_rank=16,
    enable_sleep_mode=False,
    # These choose files, devices and memory, and have no counterpart here.
    runner="auto",
    config_format="auto",
    load_format="auto",
    skip_tokenizer_init=False,
    language_model_only=False,
    device_ids=None,
    tensor_parallel_size=1,
    gpu_memory_utilization=None,
):
    if logprobs_mode != "raw_logprobs" or max_lora_rank not in LORA_RANKS:
        raise ValueError("Invalid logprobs_mode or max_lora_rank")
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype="bfloat16" if dtype == "auto" else dtype, trust_remote_code=trust_remote_code
    )
    if callable(hf_overrides):
        hf_overrides(model.config)
    else:
        model.config.update(hf_overrides or {})
    # A multimodal model's language model is built from the inner config alone.
    if getattr(model.config.get_text_config(), "head_dtype", None) == "float32":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.float())
        model.lm_head.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
    window = model.config.get_text_config().max_position_embeddings
    longest = window if max_model_len in (None, -1) else max_model_len
    if longest > window and os.environ.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") != "1":
        raise ValueError(f"max_model_len ({longest}) is greater than the derived ({window})")
    config = SimpleNamespace(
        max_model_len=longest,
        max_logprobs=max_logprobs,
        max_lora_rank=max_lora_rank if enable_lora else None,
        enable_sleep_mode=enable_sleep_mode,
        quantization=None,
    )
    return LLMEngine(model, config)
