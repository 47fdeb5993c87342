"""One language's text in batches, and a model's divergence on it from the approved model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from glotgate.benchmarks.preflight_sources import opening_of
from glotgate.benchmarks.preflight_text import OPENING
from glotgate.explain.shelf import Shelf
from glotgate.models.interface import Likelihood, LikelihoodRequest, Prompt
from glotgate.models.local.batching import padded
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.jobs import RateJob, Rating
from glotgate.models.local.rating import RatedText

USUAL_TOKENS = 512
# Many short texts say more than a few long ones.
TOKENS_IN_A_TEXT, CHARACTERS_IN_A_TOKEN = 64, 6
# A backward pass holds several copies of the logits of this many.
TOKENS_IN_A_BATCH = 160


def request_for(text: str) -> LikelihoodRequest:
    """The first words are only read. Attention rests on a context's first token, whose own
    prediction can diverge more than all the others together, though no user sees it."""
    opening = opening_of(text)
    if len(text) < 2 * len(opening):
        return LikelihoodRequest(text, Prompt(OPENING))
    return LikelihoodRequest(text[len(opening) :], Prompt(opening, continued=True))


@dataclass(frozen=True, eq=False)
class Batch:
    jobs: list[RateJob]

    def logprobs(self, model: Any) -> Tensor:
        """Over the vocabulary, for each token that is rated."""
        openings, device = [job.context for job in self.jobs], model.device
        inputs, causal = {}, "input_ids"
        if model.config.is_encoder_decoder:
            inputs["input_ids"], inputs["attention_mask"] = padded(openings, device)
            start, causal = (model.generation_config.decoder_start_token_id,), "decoder_input_ids"
            openings = [job.decoder_opening or start for job in self.jobs]
        pairs = list(zip(openings, [job.tokens for job in self.jobs], strict=True))
        # Padding follows the text, where a causal model cannot see it.
        inputs[causal], _ = padded([opening + tokens[:-1] for opening, tokens in pairs], device)
        rated = [(0,) * (len(opening) - 1) + (1,) * len(tokens) for opening, tokens in pairs]
        logits: Tensor = model(**inputs, use_cache=False).logits
        return logits[padded(rated, logits.device)[0].bool()].float().log_softmax(-1)

    def ratings(self, logprobs: Tensor) -> Iterator[list[Rating]]:
        tokens = torch.tensor([[token] for job in self.jobs for token in job.tokens])
        chosen = logprobs.gather(1, tokens.to(logprobs.device))[:, 0]
        for own in chosen.split([len(job.tokens) for job in self.jobs]):
            yield [Rating(logprob, 1) for logprob in own.tolist()]


class Passages:
    """`limit` counts sentences. Without it, they are taken until there are enough tokens."""

    def __init__(
        self, sentences: Sequence[str], encoder: Encoder, shelf: Shelf, limit: int | None = None
    ) -> None:
        self._shelf, self._speller = shelf, encoder.speller
        taken: list[tuple[str, RatedText]] = []
        for sentence in sentences[:limit]:
            if limit or sum(len(text.tokens) for _, text in taken) < USUAL_TOKENS:
                taken.append(_shortened(sentence, encoder))
        taken.sort(key=lambda each: -len(each[1].tokens))
        self.sentences, self.texts = [each[0] for each in taken], [each[1] for each in taken]
        self.batches = list(_batches([text.jobs[0] for text in self.texts]))

    @property
    def tokens(self) -> int:
        return sum(len(text.tokens) for text in self.texts)

    @torch.no_grad()
    def approve(self, model: Any) -> list[Likelihood]:
        """Keep this model's predictions, as those that others diverge from."""
        ratings: list[list[Rating]] = []
        for batch in self.batches:
            logprobs = batch.logprobs(model)
            self._shelf.put(batch, logprobs.clamp(min=-1e4).half())
            ratings += batch.ratings(logprobs)
        return self._likelihoods(ratings)

    @torch.no_grad()
    def measure(self, model: Any) -> tuple[float, list[Likelihood]]:
        """The exact KL in nats a token, and the likelihood of each text."""
        kl, ratings = 0.0, list[list[Rating]]()
        for batch in self.batches:
            logprobs = batch.logprobs(model)
            kl += float(self._divergence(batch, logprobs))
            ratings += batch.ratings(logprobs)
        return max(kl, 0.0), self._likelihoods(ratings)

    def backward(self, model: Any) -> None:
        for batch in self.batches:
            with torch.enable_grad():
                kl = self._divergence(batch, batch.logprobs(model))
            # It has no gradient where every changed tensor is unused, as a vision tower is.
            if kl.requires_grad:
                kl.backward()

    def _divergence(self, batch: Batch, logprobs: Tensor) -> Tensor:
        # Once they add up to 1 again, their rounding to 16 bits costs under 1e-6.
        approved = self._shelf.get(batch).to(logprobs.device).float().log_softmax(-1)
        return (approved.exp() * (approved - logprobs.clamp(min=-1e4))).sum() / self.tokens

    def _likelihoods(self, ratings: list[list[Rating]]) -> list[Likelihood]:
        return list(map(self._speller.likelihood, self.texts, ratings))


def _shortened(text: str, encoder: Encoder) -> tuple[str, RatedText]:
    text = text[: TOKENS_IN_A_TEXT * CHARACTERS_IN_A_TOKEN].strip()
    while True:
        [rated] = encoder.rated_texts([request_for(text)])
        if len(rated.jobs) == 1 and len(rated.tokens) <= TOKENS_IN_A_TEXT:
            return text, rated
        kept = text[: int(len(text) * min(0.9, TOKENS_IN_A_TEXT / len(rated.tokens)))]
        words = kept.rpartition(" ")[0].strip()
        text = words if len(words) > len(kept) / 2 else kept.strip()


def _batches(longest_first: list[RateJob]) -> Iterator[Batch]:
    while longest_first:
        first = longest_first[0]
        count = max(1, TOKENS_IN_A_BATCH // (len(first.context) + len(first.tokens)))
        yield Batch(longest_first[:count])
        longest_first = longest_first[count:]
