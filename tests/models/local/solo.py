"""The slowest right answers: one sequence at a time, with no padding and no cache."""

import torch

from glotgate.models.local.logits import next_tokens


@torch.inference_mode()
def _logits(model, context, tokens, decoder_opening=()):
    if model.config.is_encoder_decoder:
        opening = decoder_opening or [model.config.decoder_start_token_id]
        ids = torch.tensor([[*opening, *tokens]])
        output = model(torch.tensor([context]), decoder_input_ids=ids, use_cache=False)
        return output.logits[0, len(opening) - 1 :]
    ids = torch.tensor([[*context, *tokens]], device=model.device)
    return model(ids, use_cache=False).logits[0, len(context) - 1 :]


def solo_logprob(model, context, continuation):
    logprobs = _logits(model, context, continuation[:-1]).log_softmax(-1)
    return sum(logprobs[at, token].item() for at, token in enumerate(continuation))


def solo_scores(model, job):
    scores = {each: solo_logprob(model, job.context, each) for each in set(job.continuations)}
    return [scores[each] for each in job.continuations]


def solo_ratings(model, context, tokens, decoder_opening=()):
    """Each token's log-probability and rank."""
    logits = _logits(model, context, tokens[:-1], decoder_opening)
    return [
        (row.log_softmax(-1)[token].item(), row.argsort(descending=True).tolist().index(token) + 1)
        for row, token in zip(logits, tokens, strict=True)
    ]


def solo_tokens(model, job):
    tokens = []
    while len(tokens) < job.max_new_tokens and not (tokens and job.is_finished(tokens)):
        logits = _logits(model, job.prompt, tokens, job.decoder_opening)[-1:]
        tokens += next_tokens(logits, {0: (job, tokens)})
    return tokens
