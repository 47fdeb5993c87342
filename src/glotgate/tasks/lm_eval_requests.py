"""Answering lm-eval's requests with one of our models."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glotgate.errors import GlotgateError, some
from glotgate.models.interface import (
    WHOLE_DISTRIBUTION,
    AnswerT,
    Decoding,
    Likelihood,
    LikelihoodRequest,
    Model,
    PastWindowError,
    Prompt,
    Request,
    TextRequest,
    Turn,
)
from glotgate.tasks.item_ids import seed_of

# Opens a context that holds a chat's messages, since only the engine has the model's template.
_CHAT = "\0chat:"
# Settings for generating, with the values at which they change nothing.
_NEUTRAL = {
    **dict.fromkeys(("num_beams", "repetition_penalty", "num_return_sequences"), 1),
    **dict.fromkeys(("min_new_tokens", "no_repeat_ngram_size"), 0),
    **dict.fromkeys(("frequency_penalty", "presence_penalty"), 0),
}
# These do nothing with one beam.
_OF_BEAMS = ("length_penalty", "early_stopping")


def as_chat(messages: Sequence[Mapping[str, str]], add_generation_prompt: bool = True) -> str:
    """What lm-eval takes for a rendered chat."""
    turns = [[message["role"], message["content"]] for message in messages]
    # With `gen_prefix`, the last message is one to go on with.
    role, opening = ("assistant", "") if add_generation_prompt else turns.pop()
    if role != "assistant" or not turns or turns[-1][0] != "user":
        raise GlotgateError(
            "This task's chat does not end with a user's message. Run it without a chat template."
        )
    return _CHAT + json.dumps([turns, opening], ensure_ascii=False)


def prompt_of(context: str) -> Prompt:
    if _CHAT not in context:
        return Prompt(context)
    try:
        turns, opening = json.loads(context.removeprefix(_CHAT))
    except ValueError:
        raise GlotgateError(
            "This task adds its own text to a rendered chat. Run it without a chat template."
        ) from None
    *history, last = (Turn(*turn) for turn in turns)
    return Prompt(last.content, chat=True, history=tuple(history), reply_opening=opening)


def likelihood_request(arguments: Sequence[str]) -> LikelihoodRequest:
    """Of a context and its continuation, or of a text by itself."""
    context, text = ("", *arguments)[-2:]
    prompt = prompt_of(context)
    # As in lm-eval, white space at the join is scored with the continuation.
    before = prompt.reply_opening if prompt.chat else context
    kept = before.rstrip()
    text = before[len(kept) :] + text
    if prompt.chat:
        return LikelihoodRequest(text, replace(prompt, reply_opening=kept))
    if kept:
        return LikelihoodRequest(text, Prompt(kept, continued=True))
    return LikelihoodRequest(text, disjoint=True)


def ask(model: Model, requests: Sequence[Request[AnswerT]]) -> list[AnswerT]:
    """lm-eval would cut off a long prompt's start, and with it the instruction or the template."""
    try:
        return model.ask(requests)
    except PastWindowError as error:
        raise GlotgateError(
            f"{error} The shots of an lm-eval task count as its prompt, so try fewer of them."
        ) from error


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
            seed = seed_of(instance.doc_id, instance.idx, repeats[id(instance)])
            decoding = replace(decoding, seed=seed)
            repeats[id(instance)] += 1
        requests.append(TextRequest(prompt_of(context), decoding))
    return requests


def _decoding(given: dict[str, Any]) -> Decoding:
    from lm_eval.models.utils import normalize_gen_kwargs

    settings: dict[str, Any] = dict(normalize_gen_kwargs(given))
    samples = settings.pop("do_sample")
    temperature = float(settings.pop("temperature", 1.0)) if samples else 0.0
    stop = tuple(filter(None, settings.pop("until")))
    truncation = _truncation(settings) if temperature else ()
    decoding = Decoding(
        settings.pop("max_gen_toks"), stop, temperature=temperature, truncation=truncation
    )
    known = {"temperature", *WHOLE_DISTRIBUTION, *_OF_BEAMS}
    changed = [name for name, value in settings.items() if value not in (_NEUTRAL.get(name), None)]
    if others := [name for name in changed if name not in known]:
        raise GlotgateError(
            f"This task generates with {some(others)}, which glotgate's engine does not have. "
            "Include it in a task of your own that leaves that out of `generation_kwargs`."
        )
    return decoding


def _truncation(settings: Mapping[str, Any]) -> tuple[tuple[str, float], ...]:
    found = []
    for name, whole in WHOLE_DISTRIBUTION.items():
        # vLLM's tasks have -1 for no limit.
        if (value := settings.get(name)) in (None, whole, -1):
            continue
        most = math.inf if name == "top_k" else 1
        if type(value) not in (int, type(whole)) or not 0 < value <= most:
            raise GlotgateError(f"This task samples with {name} = {value!r}, which is impossible.")
        found.append((name, value))
    return tuple(found)
