"""Choices and likelihoods, from whichever log-probabilities a server gives."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from rapidfuzz.distance import Indel

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, ChoiceAnswer, Likelihood, Prompt
from glotgate.models.layout import as_answer
from glotgate.models.pieces import UNKNOWN, Piece, likelihood_of, pieces_of_bytes

# What vLLM writes for minus infinity. llama.cpp writes the lowest float.
IMPOSSIBLE = -9999.0
UNKNOWN_TOKEN = re.compile(r"<unk>|\[UNK\]")
AFTER_PLAIN_PROMPTS = frozenset({Capability.CHOICES, Capability.LIKELIHOOD})
IN_CHATS = frozenset({Capability.CHAT_CHOICES, Capability.CHAT_LIKELIHOOD})
TOO_FEW = "it returned too few log-probabilities"
PROBE_OPENING = "The opposite of hot is"
PROBE_ENDINGS = (" cold", " not very warm at all", " a")
# Well above what half precision and batching do to a log-probability.
ROUNDING = 0.25


class UnscorableError(GlotgateError):
    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why

    def __str__(self) -> str:
        return (
            f"Choices and likelihoods cannot be scored on this server: {self.why}. "
            "For choices, run with --answers generated, which reads them from generated text."
        )


@dataclass(frozen=True)
class ScoredToken:
    logprob: float
    # Bytes are exact. Text is as the server prints it, which may hide part of a character.
    spelling: bytes | str = ""
    rank: float | None = None


# The exact text that some endings follow, and each one's tokens.
ScoredEndings = tuple[str, list[list[ScoredToken]]]


class Scorer:
    """Subclasses get the log-probabilities. This one is for a server that gives none."""

    capabilities: frozenset[Capability] = frozenset()
    why_none = ""

    async def choices(self, prompt: Prompt, endings: Sequence[str]) -> ScoredEndings:
        """Score each ending from one point: before any token that spans the boundary."""
        raise UnscorableError(self.why_none)

    async def rate(self, prompt: Prompt | None, text: str, *, disjoint: bool) -> list[ScoredToken]:
        """Score a text after the tokens that the prompt has by itself, with spellings and ranks."""
        raise UnscorableError(self.why_none)

    async def choose(self, choices: tuple[str, ...], prompt: Prompt) -> ChoiceAnswer:
        self._require_scorable(prompt)
        endings = tuple(as_answer(prompt, choice) for choice in choices)
        context, scored = await self.choices(prompt, endings)
        return ChoiceAnswer(context, endings, tuple(sum(_logprobs(each)) for each in scored))

    def scores_after(self, prompt: Prompt | None) -> bool:
        if prompt is None:
            return Capability.BARE_LIKELIHOOD in self.capabilities
        return (IN_CHATS if prompt.chat else AFTER_PLAIN_PROMPTS) <= self.capabilities

    async def likelihood(
        self, text: str, prompt: Prompt | None, *, disjoint: bool = False
    ) -> Likelihood:
        self._require_scorable(prompt)
        joined = as_answer(prompt, text) if prompt else text
        tokens = await self.rate(prompt, joined, disjoint=disjoint) if text else []
        log_rank = None
        if Capability.RANKS in self.capabilities:
            if not all(token.rank for token in tokens):
                raise UnscorableError("it left out a token's rank")
            log_rank = math.fsum(math.log2(token.rank or 1) for token in tokens)
        return likelihood_of(text, _pieces(text, tokens), log_rank)

    def _require_scorable(self, prompt: Prompt | None) -> None:
        if not self.scores_after(prompt):
            in_chat = "in chat mode it gives no log-probabilities of a prompt"
            bare = "the token that a text with no prompt should follow is unknown"
            raise UnscorableError(self.why_none or (in_chat if prompt else bare))


def shared_start(sequences: Iterable[Sequence[object]]) -> int:
    """How many items all of these begin with."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def _logprobs(tokens: Sequence[ScoredToken]) -> list[float]:
    if not all(math.isfinite(token.logprob) and token.logprob > IMPOSSIBLE for token in tokens):
        raise GlotgateError(
            "The server's log-probabilities are NaN or infinite, so no score would mean anything. "
            "Check the served weights and their dtype."
        )
    if any(token.logprob > ROUNDING for token in tokens):
        raise GlotgateError(
            "The server's log-probabilities are above 0, so no score would mean anything. "
            "Check that it is not set to give logits in their place."
        )
    return [token.logprob for token in tokens]


def _pieces(text: str, tokens: Sequence[ScoredToken]) -> list[Piece]:
    bits = [-logprob / math.log(2) for logprob in _logprobs(tokens)]
    exact = [token.spelling for token in tokens if isinstance(token.spelling, bytes)]
    if len(exact) == len(tokens):
        return pieces_of_bytes(zip(exact, bits, strict=True))
    return _respelled(text, [str(token.spelling) for token in tokens], bits)


def _respelled(text: str, printed: Sequence[str], bits: Sequence[float]) -> list[Piece]:
    """Spell each token with its stretch of the text, so that a server's printing costs nothing.

    A token of unknown extent is left empty, and so joins the next.
    """
    if not UNKNOWN_TOKEN.search(text):
        printed = [UNKNOWN_TOKEN.sub(UNKNOWN, token) for token in printed]
    places = _places_in(text, "".join(printed))
    ends = [places.get(end, 0) for end in accumulate(map(len, printed))]
    pieces, start = [], 0
    for token, end, own_bits in zip(printed, [*ends[:-1], len(text)], bits, strict=True):
        pieces.append(Piece(UNKNOWN if UNKNOWN in token else text[start:end], own_bits))
        start = max(start, end)
    return pieces


def _places_in(text: str, spelled: str) -> dict[int, int]:
    """From offsets in what the tokens spell to offsets in the text.

    The two differ by the joining space, by what the tokenizer normalises, and by the mark that
    some servers write for part of a character.
    """
    if spelled.endswith(text):
        blocks = [(len(spelled) - len(text), 0, len(text))]
    else:
        found = Indel.opcodes(spelled, text).as_matching_blocks()
        blocks = [(block.a, block.b, block.size) for block in found if block.size]
    return {old + at: new + at for old, new, size in blocks for at in range(size + 1)}
