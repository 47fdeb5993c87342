"""An assistant's changed replies, each beside the golden's, with the worst first."""

from collections.abc import Collection, Sequence

from rapidfuzz.distance import Indel

from glotgate.golden.record import CellRecord, ItemRecord
from glotgate.golden.symptoms import CUT_OFF
from glotgate.metrics.registry import METRICS
from glotgate.metrics.symptom_names import LOST_REFUSAL, RELATIVE
from glotgate.stats.paired import drop_of
from glotgate.tasks.base import CellRun, Item
from glotgate.verdict.losses import shown_items, with_outputs
from glotgate.verdict.outcomes import Check, ReplyPair

MOST_PAIRS = 50


def reply_pairs(
    checks: Sequence[Check], old: CellRecord, new: CellRecord, run: CellRun | None
) -> list[ReplyPair]:
    if LOST_REFUSAL not in new.header.health or (items := shown_items(new, run)) is None:
        return []
    failed = {check.metric for check in checks if check.verdict != "pass"}
    earlier = {record["id"]: record for record in old.items if "output" in record}
    pairs = [
        _pair(was, now, items.get(now["id"]), failed, new.header.primary)
        for now in new.items
        if (was := earlier.get(now["id"])) and was["output"] != now["output"]
    ]
    return sorted(pairs, key=lambda pair: -pair.harm)[:MOST_PAIRS]


def _pair(
    old: ItemRecord, new: ItemRecord, item: Item | None, failed: Collection[str], primary: str
) -> ReplyPair:
    """A symptom that failed outranks any other and a lost score, and those outrank other words."""
    had = [name for name in old.get("symptoms", ()) if name not in RELATIVE]
    gained = [name for name in new.get("symptoms", ()) if name not in had]
    metric, was, now = METRICS[primary], str(old["output"]), str(new["output"])
    scores = (metric.score(side["counts"].get(primary, (0, 0))) for side in (old, new))
    weights = (10 if name in failed else 0.5 if name == CUT_OFF else 2 for name in gained)
    harm = sum(weights) + drop_of(metric, *scores) / 50 + Indel.normalized_distance(was, now)
    pair = ReplyPair(id=new["id"], symptoms=gained, old_symptoms=had, harm=round(harm, 3))
    return with_outputs(pair, old, new, item)
