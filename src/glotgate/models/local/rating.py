"""A text whose likelihood is wanted: the jobs that rate its tokens, and what they add up to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from glotgate.models.interface import Likelihood
from glotgate.models.local.jobs import RateJob, Rating, Tokens
from glotgate.models.local.vocabulary import BROKEN, Vocabulary
from glotgate.models.pieces import UNKNOWN, Piece, likelihood_of

# Only a text that is itself made of replacement characters has runs so long.
MOST_TOKENS_IN_A_PIECE = 128
SPELLINGS_KEPT = 2**16


@dataclass(frozen=True)
class RatedText:
    text: str
    # One for each window. A text with no tokens has none.
    jobs: tuple[RateJob, ...]

    @property
    def tokens(self) -> Tokens:
        return tuple(token for job in self.jobs for token in job.tokens)


def in_windows(
    start: Tokens, tokens: Tokens, window: int | None, *, disjoint: bool = False
) -> Iterator[RateJob]:
    """Rate each token once. A later window opens with `start` and half a window of the text.

    A `disjoint` one opens with one token of the text or, if it is the last, with all that fit.
    """
    # The last token is only predicted, so it takes no position.
    room = window - len(start) + 1 if window else len(tokens)
    done = 0
    while done < len(tokens):
        if disjoint and window and done:
            end = min(done + window, len(tokens))
            yield RateJob(tokens[max(0, end - window - 1) : done], tokens[done:end])
            done = end
            continue
        first = max(0, done - room // 2)
        yield RateJob(start + tokens[first:done], tokens[done : first + room])
        done = first + room


class Speller:
    """Finds which characters each rated token stands for."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # Decoders trim the ends of a text, so tokens are decoded between others.
        self._before = len(vocabulary.decode(vocabulary.anchor))
        self._after = len(vocabulary.decode(vocabulary.anchor * 2)) - self._before
        self._spell = lru_cache(SPELLINGS_KEPT)(self._spelling)

    def likelihood(self, rated: RatedText, ratings: Sequence[Rating]) -> Likelihood:
        tokens, pieces = rated.tokens, []
        start = 0
        for stop in range(1, len(tokens) + 1):
            spelling = self._spell(tokens[start:stop])
            whole = spelling and not spelling.endswith(BROKEN)
            if whole or stop == len(tokens) or stop - start == MOST_TOKENS_IN_A_PIECE:
                nats = -sum(rating.logprob for rating in ratings[start:stop])
                pieces.append(Piece(spelling, nats / math.log(2)))
                start = stop
        log_rank = math.fsum(math.log2(rating.rank) for rating in ratings)
        return likelihood_of(rated.text, pieces, log_rank)

    def _spelling(self, tokens: Tokens) -> str:
        vocabulary = self._vocabulary
        if tokens[-1] == vocabulary.unknown:
            return UNKNOWN
        text = vocabulary.decode(vocabulary.anchor + tokens + vocabulary.anchor)
        return text[self._before : len(text) - self._after]
