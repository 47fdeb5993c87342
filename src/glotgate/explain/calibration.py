"""Text for llama-imatrix or llm-compressor, in which each language has a like part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

TOKENS_IN_A_LANGUAGE = 16384


def calibration_text(sentences: Mapping[str, Sequence[str]], tokenizer: Any) -> str:
    """The languages take turns, so that a tool which reads only the start still sees them all."""
    turns = zip_longest(*(_enough(own, tokenizer) for own in sentences.values()))
    return "".join(f"{' '.join(line.split())}\n" for turn in turns for line in turn if line)


def _enough(sentences: Sequence[str], tokenizer: Any) -> Iterator[str]:
    tokens = 0
    for sentence in sentences:
        if tokens >= TOKENS_IN_A_LANGUAGE:
            return
        tokens += len(tokenizer.tokenize(sentence))
        yield sentence
