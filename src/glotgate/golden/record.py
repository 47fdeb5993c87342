"""A cell's run as a golden keeps it."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from glotgate.errors import GlotgateError
from glotgate.golden.model import ModelSummary
from glotgate.hashing import fingerprint
from glotgate.metrics.registry import METRICS
from glotgate.metrics.signatures import canonical
from glotgate.metrics.symptom_names import RULE
from glotgate.tasks.fitted import NOT_ASKED, SOURCE

DECIMALS = 9
WITHHELD = "[withheld]"
UNKNOWN_METRIC = "Upgrade glotgate or, if it is your own, list its file under `modules`."


@dataclass(frozen=True, kw_only=True)
class Header:
    """A record's first line."""

    id: str
    benchmark: str
    variant: str
    language: str
    source_language: str | None = None
    output_language: str | None = None
    # Cells of one corpus name their clusters alike.
    corpus: str
    n: int
    # More than `n` where the run was limited.
    total_items: int
    clusters: int
    primary: str
    scores: dict[str, float]
    signatures: dict[str, str]
    chance: float | None = None
    advisory: bool = False
    # The share of outputs with each symptom that was looked for.
    health: dict[str, float]
    settings: dict[str, Any]
    model: ModelSummary
    revisions: dict[str, str]
    store_outputs: bool
    # Older records lack the fields below.
    # The percentage of the answers that are the commonest one, where there are answers.
    same_answer: float | None = None
    # Of the symptoms whose test may change. The others' meaning is fixed.
    symptom_signatures: dict[str, str] = field(default_factory=dict)
    # Whether the model gave the likelihood of the references. None where none was asked for.
    likelihood: Literal["scored", "unavailable"] | None = None
    # The fingerprint of each published row that could not be used.
    left_out: list[str] = field(default_factory=list)
    # Of another tool's task: its further scores that are gated, and those that cannot be.
    also_gated: list[str] = field(default_factory=list)
    unreduced: list[str] = field(default_factory=list)
    # Those that are only assumed to be better when higher.
    undirected: list[str] = field(default_factory=list)

    def counts_like(self, other: "Header", metric: str) -> bool:
        """Whether the two have the metric in the same version and settings, or both lack it."""
        was, now = (canonical(side.signatures.get(metric, "")) for side in (self, other))
        return was == now

    @property
    def public(self) -> "Header":
        """Without the user's own words, or any hash of them, where outputs are not stored."""
        if self.store_outputs:
            return self
        settings = dict(self.settings)
        for table in settings.keys() & {"options", "template_kwargs"}:
            settings[table] = {key: _public(key, each) for key, each in settings[table].items()}
        if "system" in settings:
            settings["system"] = WITHHELD
        if "stop" in settings:
            settings["stop"] = [WITHHELD if each.strip() else each for each in settings["stop"]]
        signatures = {
            name: re.sub(r"(?s)\|positive:.*", f"|positive:{WITHHELD}", signature)
            for name, signature in self.signatures.items()
        }
        of_symptoms = {
            name: WITHHELD if name.startswith(RULE) else signature
            for name, signature in self.symptom_signatures.items()
        }
        return replace(
            self,
            settings=settings,
            signatures=signatures,
            symptom_signatures=of_symptoms,
            left_out=[],
        )


def _public(key: str, value: object) -> object:
    """A candidate's cell is fitted by two of the golden's options before the seal is opened."""
    is_text = isinstance(value, str) and value and key not in (NOT_ASKED, SOURCE)
    return WITHHELD if is_text else value


class ItemRecord(TypedDict):
    """One line of a record. A plain dict, since a large golden has a million of them."""

    id: str
    cluster: str
    # Fingerprints.
    data: str
    prompt: str
    # The text or the position of the choice; or its hash, where outputs are not stored.
    output: NotRequired[str | int]
    output_hash: NotRequired[str]
    symptoms: NotRequired[list[str]]
    drifted_to: NotRequired[str]
    counts: dict[str, list[float]]
    # The fingerprint of `Item.shared_sentence`.
    sentence: NotRequired[str]
    # The reference's pieces, as `spell_pieces` writes them.
    pieces: NotRequired[str]
    # The approved model's own text, whose pieces those are in a `divergence` cell.
    sampled: NotRequired[str]
    # The names of the rules that hold for it and not for every item.
    rules: NotRequired[list[str]]
    # Where it offers tools and has no answer: `key_of_calls` of its output.
    calls: NotRequired[str]
    # Its position in the cell from 1, which names it in reports where outputs are not stored.
    number: NotRequired[int]


@dataclass(frozen=True)
class CellRecord:
    header: Header
    items: Sequence[ItemRecord]
    # Where outputs are not stored: the key with which it is sealed on disk.
    key: bytes | None = field(default=None, repr=False)
    # Of one that has not been opened, which has no items and only its public header.
    sealed: str | None = None
    # Of the file that it was read from.
    format: int | None = field(default=None, compare=False)

    @cached_property
    def drafts(self) -> dict[str, str]:
        """Generated outputs by item id."""
        outputs = ((item["id"], item.get("output")) for item in self.items)
        return {id_: output for id_, output in outputs if isinstance(output, str)}

    def recounted(self, items: Sequence[ItemRecord], signatures: Mapping[str, str]) -> "CellRecord":
        """With these items, whose counts of the metrics in `signatures` have changed."""
        header = self.header
        scores = {name: score_of(header.id, items, name) for name in signatures}
        signed = {**header.signatures, **signatures}
        header = replace(header, scores=header.scores | scores, signatures=signed)
        return replace(self, header=header, items=items)


def name_of(item: ItemRecord) -> str:
    """For reports. An id may be confidential, or be the hash of a text that can be guessed."""
    return f"no.{item['number']}" if "number" in item else item["id"]


def counts_of(items: Sequence[ItemRecord], metric: str) -> NDArray[np.float64]:
    """A row per item."""
    flat = chain.from_iterable([item["counts"][metric] for item in items])
    return np.fromiter(flat, dtype=float).reshape(len(items), -1)


def score_of(cell_id: str, items: Sequence[ItemRecord], metric: str) -> float:
    if metric not in METRICS:
        raise GlotgateError(
            f"{cell_id} has the metric {metric}, which is unknown. {UNKNOWN_METRIC}"
        )
    totals = counts_of(items, metric).sum(axis=0)
    if not np.isfinite(totals).all():
        raise GlotgateError(f"{cell_id}: some counts of {metric} are not finite numbers.")
    return round(float(METRICS[metric].score(totals.tolist())), DECIMALS)


def rate_of_symptom(items: Sequence[ItemRecord], symptom: str) -> float:
    shown = sum(symptom in item.get("symptoms", ()) for item in items)
    return round(100 * shown / len(items), DECIMALS)


def share_of_commonest(answers: Sequence[Hashable]) -> float:
    return round(100 * max(Counter(answers).values()) / len(answers), DECIMALS)


def hash_output(item_id: str, output: str | int) -> str:
    return fingerprint(item_id, output)
