"""Which rows generate in each forward pass, and with which tokens. No tensors here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from glotgate.models.local.jobs import GenerateJob, Rating, Tokens, Writer
from glotgate.models.local.packed.budget import Budget
from glotgate.models.local.packed.drafts import Odds, Source
from glotgate.models.local.prefixes import PASSES_PER_GROUP, prefix_groups

# Reading a row's keys for one more pass costs about this much, in tokens.
ROW_OVERHEAD = 0.15
# The model's token at a pass's nth read, for the row whose read that is.
Chosen = Callable[[int, Writer], int]


@dataclass(frozen=True)
class Group:
    """Jobs that generate together, behind one shared prefix."""

    prefix: Tokens
    jobs: Mapping[int, GenerateJob]
    # The cache has this many slots, each with room for `capacity` tokens of one row.
    slots: int
    capacity: int


def groups_of(jobs: Mapping[int, GenerateJob], budget: Budget) -> Iterator[Group]:
    passes = min(PASSES_PER_GROUP, max(job.max_new_tokens for job in jobs.values()))
    prompts = {index: job.prompt for index, job in jobs.items()}
    for prefix, members in prefix_groups(prompts, passes * budget.pass_overhead):
        needs = {i: len(prompts[i]) - len(prefix) + _room(jobs[i]) for i in members}
        # Long prompts tend to have long outputs, which would hold up the end.
        waiting = sorted(members, key=lambda index: (-needs[index], index))
        while waiting:
            capacity = needs[waiting[0]]
            fitting = budget.cache_tokens // (capacity + budget.state_tokens)
            slots = max(1, min(fitting, budget.logits, len(waiting)))
            # Much shorter rows get a cache of their own, with more slots.
            size = max(slots, sum(needs[index] > capacity // 2 for index in waiting))
            yield Group(prefix, {index: jobs[index] for index in waiting[:size]}, slots, capacity)
            waiting = waiting[size:]


def _room(job: GenerateJob) -> int:
    """The reference and the output take the same places in a slot, one after the other."""
    return max(job.max_new_tokens, len(job.reference))


@dataclass(kw_only=True)
class Row(Writer):
    """Once its output has ended, it stays until its reference is rated too."""

    # Known tokens whose keys and values are not in the cache yet, and how many are.
    unread: Sequence[int]
    cached: int = 0
    sources: list[Source]
    ratings: list[Rating] = field(default_factory=list)

    @property
    def is_rating(self) -> bool:
        return len(self.ratings) < len(self.job.reference)

    def write(self, token: int) -> None:
        super().write(token)
        for source in self.sources:
            source.follow(self.output)


@dataclass(frozen=True)
class Stretch:
    """One row's tokens in one pass."""

    slot: int
    # Where the tokens go in the slot.
    start: int
    tokens: Sequence[int]


@dataclass(frozen=True)
class Span(Stretch):
    """A stretch, and what is wanted of it."""

    row: Row
    # How many of the last tokens need logits: the last known one, and every guess after it.
    reads: int
    # The reference's token that each read is to rate. Empty once the reference is rated.
    rated: Tokens = ()

    def output_before(self, read: int) -> list[int]:
        """What the row will have written by that read, if the guesses before it are right."""
        guesses = self.tokens[len(self.tokens) - self.reads + 1 :]
        return [*self.row.output, *guesses[:read]]


class Scheduler:
    def __init__(self, group: Group, budget: Budget) -> None:
        self._budget = budget
        self._shared = len(group.prefix)
        self._waiting = deque(group.jobs.items())
        self._rows: list[Row | None] = [None] * group.slots
        self._draft_odds, self._repeat_odds = Odds(), Odds()

    def next_pass(self) -> list[Span]:
        """Spans in slot order; none once every job has finished."""
        self._refill()
        running = [(slot, row) for slot, row in enumerate(self._rows) if row]
        # A guess costs one token. If right, it saves that token and the row's share of a pass.
        least_chance = 1 / (1 + ROW_OVERHEAD + self._budget.pass_overhead / max(1, len(running)))
        tokens_left, logits_left = self._budget.tokens, self._budget.logits
        spans = []
        for slot, row in running:
            if not tokens_left or not logits_left:
                break
            tokens, reads = list(row.unread[:tokens_left]), 0
            rated: Tokens = ()
            if len(tokens) == len(row.unread):
                limit = min(tokens_left - len(tokens), logits_left - 1)
                if row.is_rating:
                    # The reference goes first, as a guess that is followed to its end.
                    rated = row.job.reference[len(row.ratings) :][: limit + 1]
                    guess = list(rated[:-1])
                else:
                    limit = min(limit, row.job.max_new_tokens - len(row.output) - 1)
                    _, guess = max(source.guess(limit, least_chance) for source in row.sources)
                tokens, reads = tokens + guess, 1 + len(guess)
            spans.append(Span(slot, row.cached, tokens, row, reads, rated))
            tokens_left -= len(tokens)
            logits_left -= reads
        return spans

    def record(self, spans: Sequence[Span], chosen: Chosen, ratings: Iterable[Rating]) -> list[Row]:
        """Keep what the model chose, and return the rows that finished.

        `ratings` are those of the spans' `rated` tokens, in order.
        """
        finished = []
        ratings = iter(ratings)
        first_read = 0
        for span in spans:
            if span.rated:
                self._advance_reference(span, first_read, chosen, islice(ratings, span.reads))
            else:
                self._advance(span, first_read, chosen)
            if span.row.ended and not span.row.is_rating:
                finished.append(span.row)
                self._rows[span.slot] = None
            first_read += span.reads
        return finished

    def _advance(self, span: Span, first_read: int, chosen: Chosen) -> None:
        row = span.row
        known = len(span.tokens) - max(0, span.reads - 1)
        row.cached += known
        row.unread = row.unread[known:]
        for read in range(span.reads):
            token = chosen(first_read + read, row)
            row.write(token)
            # Later logits followed the guess, so they count only while the guess was right.
            if row.ended or read == span.reads - 1 or span.tokens[known + read] != token:
                row.unread = [token]
                break
            row.cached += 1

    def _advance_reference(
        self, span: Span, first_read: int, chosen: Chosen, ratings: Iterable[Rating]
    ) -> None:
        row, reference = span.row, span.row.job.reference
        for read, rating in enumerate(ratings, first_read):
            at = len(row.ratings)
            # For as long as the output is the reference, these logits are the output's too.
            agrees = len(row.output) == at and (not at or row.output[-1] == reference[at - 1])
            if agrees and not row.ended:
                row.write(chosen(read, row))
            row.ratings.append(rating)
        # Go on with the reference, or else back to where the output parted from it.
        path = reference[: len(row.ratings)] if row.is_rating else row.output
        row.cached = len(row.job.prompt) - self._shared + len(path) - 1
        row.unread = path[-1:]

    def _refill(self) -> None:
        for slot, row in enumerate(self._rows):
            if row is None and self._waiting:
                index, job = self._waiting.popleft()
                own = job.prompt[self._shared :]
                sources = [Source(own, self._repeat_odds, grows=True)]
                if job.draft:
                    sources.append(Source(job.draft, self._draft_odds, grows=False))
                self._rows[slot] = Row(index, job, unread=own, sources=sources)


def attention_runs(spans: Sequence[Stretch], budget: Budget) -> Iterator[Sequence[Stretch]]:
    """Split spans into runs of neighbouring slots, each padded into one attention call."""

    def cost(slots: int, queries: int, keys: int) -> int:
        # Reading a key costs about as much as four queries' arithmetic on it.
        return slots * (queries + 4) * keys

    first = queries = keys = 0
    for at, span in enumerate(spans):
        own_queries, own_keys = len(span.tokens), span.start + len(span.tokens)
        wider = max(queries, own_queries), max(keys, own_keys)
        if at > first:
            together = cost(span.slot - spans[first].slot + 1, *wider)
            before = cost(spans[at - 1].slot - spans[first].slot + 1, queries, keys)
            if together > before + cost(1, own_queries, own_keys) + budget.call_overhead:
                yield spans[first:at]
                first, wider = at, (own_queries, own_keys)
        queries, keys = wider
    yield spans[first:]
