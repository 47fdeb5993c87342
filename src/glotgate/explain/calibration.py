"""Text for llama-imatrix or llm-compressor, in which each language has a like part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import regex
import torch
from transformers import GenerationConfig

from glotgate.models.local.loading import Loaded

TOKENS_IN_A_LANGUAGE = 16384
# For a language in which the approved model has to write it.
WRITTEN_TEXTS, OPENING_TOKENS, WRITTEN_TOKENS = 24, 8, 64


def calibration_text(sentences: Mapping[str, Sequence[str]], tokenizer: Any) -> str:
    """The languages take turns, so that a tool which reads only the start still sees them all."""
    turns = zip_longest(*(_enough(own, tokenizer) for own in sentences.values()))
    return "".join(f"{' '.join(line.split())}\n" for turn in turns for line in turn if line)


@torch.no_grad()
def written_by(loaded: Loaded, sentences: Sequence[str]) -> list[str]:
    """How the model goes on from the sentences' first words, without those words."""
    model: Any = loaded.model
    encoded = loaded.tokenizer(list(sentences[:WRITTEN_TEXTS]))["input_ids"]
    length = min(OPENING_TOKENS, *map(len, encoded))
    openings = torch.tensor([ids[:length] for ids in encoded], device=model.device)
    # A model that ended its turn at once would leave no text.
    lengths = {"min_new_tokens": WRITTEN_TOKENS, "max_new_tokens": WRITTEN_TOKENS}
    sampling = GenerationConfig(
        do_sample=True, temperature=1.0, pad_token_id=0, num_beams=1, **lengths
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        outputs = model.generate(openings, sampling, attention_mask=torch.ones_like(openings))
    written = outputs if model.config.is_encoder_decoder else outputs[:, length:]
    texts = loaded.tokenizer.batch_decode(written, skip_special_tokens=True)
    tidied = (" ".join(text.replace("\N{REPLACEMENT CHARACTER}", "").split()) for text in texts)
    # A server may refuse control characters.
    return [kept for text in tidied if (kept := regex.sub(r"\p{Cc}", "", text).strip())]


def _enough(sentences: Sequence[str], tokenizer: Any) -> Iterator[str]:
    tokens = 0
    for sentence in sentences:
        if tokens >= TOKENS_IN_A_LANGUAGE:
            return
        tokens += len(tokenizer.tokenize(sentence))
        yield sentence
