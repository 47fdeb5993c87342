"""The text that an approved model sampled for `divergence`, as its record holds it."""

from glotgate.benchmarks.divergence import Sample
from glotgate.golden.pieces import read_pieces
from glotgate.golden.record import CellRecord, ItemRecord
from glotgate.metrics.divergence import KL
from glotgate.models.interface import Likelihood

# In nats a token. A model that is nearer than this to the text's author can stand for it.
_SAME_MODEL = 1e-4


def sample_of(item: ItemRecord) -> Sample:
    pieces = read_pieces(item["pieces"])
    lengths = tuple(length for length, _ in pieces)
    likelihood = Likelihood(lengths, tuple(bits for _, bits in pieces))
    return Sample(item["sampled"], int(item["counts"][KL][1]), likelihood)


def is_own_text(record: CellRecord) -> bool:
    """Whether the recorded model wrote the text, where a candidate only scores another's."""
    is_counted = all(item["counts"][KL][1] for item in record.items if item["sampled"])
    return is_counted and record.header.scores[KL] < _SAME_MODEL
