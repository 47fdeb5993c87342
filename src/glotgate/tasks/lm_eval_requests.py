"""Answering lm-eval's requests with one of our models."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glotgate.errors import GlotgateError, some
from glotgate.hashing import fingerprint
from glotgate.models.interface import (
    Decoding,
    Likelihood,
    LikelihoodRequest,
    Prompt,
    TextRequest,
    Turn,
)

# Opens a context that holds a chat's messages, since only the engine has the model's template.
_CHAT = "\0chat:"
# Settings for generating, with the values at which they change nothing.
_NEUTRAL = {"num_beams": 1, "repetition_penalty": 1, "min_new_tokens": 0, "no_repeat_ngram_size": 0}
_OF_SAMPLING = {"top_p": 1, "top_k": 0, "min_p": 0}


def as_chat(messages: Sequence[Mapping[str, str]], add_generation_prompt: bool = True) -> str:
    """What lm-eval takes for a rendered chat."""
    if not add_generation_prompt or messages[-1]["role"] != "user":
        raise GlotgateError(
            "This task opens the assistant's reply for it, with `gen_prefix`, which glotgate "
            "cannot do in a chat. Run it without a chat template."
        )
    turns = [[message["role"], message["content"]] for message in messages]
    return _CHAT + json.dumps(turns, ensure_ascii=False)


def prompt_of(context: str) -> Prompt:
    if _CHAT not in context:
        return Prompt(context)
    try:
        *history, last = (Turn(*turn) for turn in json.loads(context.removeprefix(_CHAT)))
    except ValueError:
        raise GlotgateError(
            "This task adds its own text to a rendered chat. Run it without a chat template."
        ) from None
    return Prompt(last.content, chat=True, history=tuple(history))


def likelihood_request(arguments: Sequence[str]) -> LikelihoodRequest:
    """Of a context and its continuation, or of a text by itself."""
    context, text = ("", *arguments)[-2:]
    prompt = prompt_of(context)
    if prompt.chat:
        return LikelihoodRequest(text, prompt)
    # As in lm-eval, white space at the join is scored with the continuation.
    kept = context.rstrip()
    return LikelihoodRequest(
        context[len(kept) :] + text, Prompt(kept, continued=True) if kept else None
    )


def result_of(request_type: str, likelihood: Likelihood) -> float | tuple[float, bool]:
    """The log-probability and, for a continuation, whether the model would have written it."""
    logprob = -math.fsum(likelihood.bits) * math.log(2)
    return (logprob, likelihood.log_rank == 0) if request_type == "loglikelihood" else logprob


def text_requests(instances: Sequence[Any]) -> list[TextRequest]:
    """An instance is there once for each of its repeats, which are sampled apart."""
    requests, repeats = [], Counter[int]()
    for instance in instances:
        context, settings = instance.args
        decoding = _decoding(settings)
        if decoding.temperature:
            seed = fingerprint(instance.doc_id, instance.idx, repeats[id(instance)], length=7)
            decoding = replace(decoding, seed=int(seed, 16))
            repeats[id(instance)] += 1
        requests.append(TextRequest(prompt_of(context), decoding))
    return requests


def _decoding(given: dict[str, Any]) -> Decoding:
    from lm_eval.models.utils import normalize_gen_kwargs

    settings: dict[str, Any] = dict(normalize_gen_kwargs(given))
    samples = settings.pop("do_sample")
    temperature = float(settings.pop("temperature", 1.0)) if samples else 0.0
    stop = tuple(filter(None, settings.pop("until")))
    decoding = Decoding(settings.pop("max_gen_toks"), stop, temperature=temperature)
    idle = {"temperature", *(() if temperature else _OF_SAMPLING)}
    neutral = _NEUTRAL | _OF_SAMPLING
    if others := [
        k for k, v in settings.items() if k not in idle and v not in (neutral.get(k), None)
    ]:
        raise GlotgateError(
            f"This task generates with {some(others)}, which glotgate's engine does not have. "
            "Include it in a task of your own that leaves that out of `generation_kwargs`."
        )
    return decoding
