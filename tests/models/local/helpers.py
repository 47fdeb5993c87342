import math
from itertools import pairwise

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import Gemma3Config, Gemma3ForConditionalGeneration, PreTrainedTokenizerFast

from glotgate.models.interface import ChoiceRequest, Decoding, Prompt, TextRequest
from glotgate.models.local.backend import open_local
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.loading import Loaded
from glotgate.models.spec import ModelSpec
from tests.models.local.solo import solo_logprob
from tests.support.tiny import SPECIAL_TOKENS, VOCABULARY, tiny_model, tiny_tokenizer

QUESTION = ChoiceRequest(Prompt("Ṣé o wà? ሰላም:"), ("bẹ́ẹ̀ni", "no"))
on_both_paths = pytest.mark.parametrize("path", ["plain", "packed"])


def opened(name, devices=("cpu",), adapter=None, **options):
    adapter = adapter and str(adapter)
    return open_local(ModelSpec(str(name), devices=devices, adapter=adapter, **options))


def ask(backend, *requests):
    answers = sorted(backend.stream(requests), key=lambda pair: pair[0])
    assert [at for at, _ in answers] == list(range(len(requests)))
    return [answer for _, answer in answers]


def logprobs(backend, request=QUESTION):
    return list(ask(backend, request)[0].logprobs)


def expected_logprobs(model, tokenizer=None, request=QUESTION):
    encode = (tokenizer or tiny_tokenizer()).encode
    context = encode(request.prompt.text)
    return [solo_logprob(model, context, encode(f" {choice}")) for choice in request.choices]


def assert_rated_as(likelihood, ratings, charge=0):
    bits = -sum(logprob for logprob, _ in ratings) / math.log(2)
    log_rank = sum(math.log2(rank) for _, rank in ratings)
    assert sum(likelihood.bits) == pytest.approx(bits + charge, rel=1e-5, abs=1e-3)
    assert likelihood.log_rank == pytest.approx(log_rank + charge, rel=1e-3)


def writing(text, *, chat=False, draft=None, **decoding):
    decoding = {"max_new_tokens": 12} | decoding
    return TextRequest(Prompt(text, chat=chat), Decoding(**decoding), draft=draft)


def encoder_of(tokenizer, **config):
    return Encoder(Loaded(tiny_model(**config), tokenizer))


def framing(tokenizer, template):
    """Make the tokenizer add special tokens, as in `<s> $A </s>`."""
    special = [(token, at) for at, token in enumerate(SPECIAL_TOKENS)]
    processor = processors.TemplateProcessing(single=template, special_tokens=special)
    tokenizer.backend_tokenizer.post_processor = processor
    return tokenizer


def sentencepiece_tokenizer():
    """Built like Llama 2's: a mark for spaces, one put before the text, and byte fallback."""
    pieces = [*SPECIAL_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ab:", "▁a", "▁b"]
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    core = Tokenizer(models.BPE(vocabulary, [("▁", "a"), ("▁", "b")], byte_fallback=True))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    core.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    core.add_special_tokens(SPECIAL_TOKENS)
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


@torch.no_grad()
def reciting(tokens):
    """A real Llama that follows each of these distinct tokens with the next."""
    assert len(set(tokens)) == len(tokens)
    model = tiny_model(num_hidden_layers=1, hidden_size=VOCABULARY)
    layer = model.model.layers[0]
    for part in (layer.self_attn.o_proj, layer.mlp.down_proj, model.lm_head):
        part.weight.zero_()
    model.model.embed_tokens.weight.copy_(torch.eye(VOCABULARY))
    for token, following in pairwise(tokens):
        model.lm_head.weight[following, token] = 1.0
    return model


def multimodal_gemma():
    text = tiny_model("gemma3_text", head_dim=8, sliding_window=6).config.to_dict()
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vision |= {"num_hidden_layers": 1, "image_size": 16, "patch_size": 8}
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    return Gemma3ForConditionalGeneration(config).eval()
