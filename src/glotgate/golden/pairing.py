"""Lining a run up with its golden, item by item, and finding what makes the two incomparable."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from glotgate.golden.model import ModelSummary
from glotgate.golden.record import WITHHELD, CellRecord, Header, ItemRecord, hash_output, name_of
from glotgate.metrics.signatures import unversioned

_SETTING_NAMES = {
    "chat": "chat mode",
    "shots": "prompts",
    "system": "prompts",
    "template_kwargs": "prompts",
    "stop": "decoding",
    "max_new_tokens": "decoding",
    "temperature": "decoding",
    "samples": "decoding",
    "normalize": "metric",
}
_MAY_BE_ADDED = ("quantization", "adapter")
_NO_KEY = (
    "confidential data that is not at hand: its records are sealed, and open only with the data "
    "that they were made from. Compare within its project, and name any data folder with --data"
)
_OTHER_KEY = "other data: its items are not those with which the confidential golden was sealed"


@dataclass(frozen=True)
class Pairing:
    """The items that both runs have, in the same order."""

    old: Sequence[ItemRecord]
    new: Sequence[ItemRecord]
    # Why no comparison would mean anything. Empty where one does.
    mismatches: list[str]
    # Whether the only mismatch is that an older version of a metric made the golden's counts.
    is_outdated: bool = False

    def where(self, holds: Callable[[ItemRecord], object]) -> "Pairing":
        """The items of which it holds in both runs."""
        kept = [pair for pair in zip(self.old, self.new, strict=True) if all(map(holds, pair))]
        return replace(self, old=[old for old, _ in kept], new=[new for _, new in kept])

    def where_scored(self, metric: str) -> "Pairing":
        """Without the references that either run could not score, which have no bytes."""
        return self.where(lambda item: item["counts"][metric][1])

    def under_rule(self, name: str) -> "Pairing":
        """For a rule of some items alone, those items."""
        ruled = {item["id"] for item in self.new if name in item.get("rules", ())}
        return self.where(lambda item: item["id"] in ruled) if ruled else self

    def updated(self) -> "Pairing":
        """Where an output is the golden's, the run's counts are the golden's in today's terms."""
        pairs = zip(self.old, self.new, strict=True)
        return replace(self, old=[new if _same_output(old, new) else old for old, new in pairs])

    def agreed(self) -> int | None:
        """How many outputs are the golden's, where there are outputs."""
        if "output" not in self.new[0] and "output_hash" not in self.new[0]:
            return None
        return sum(_same_output(old, new) for old, new in zip(self.old, self.new, strict=True))


def pair_up(old: CellRecord, new: CellRecord, metrics: Sequence[str]) -> Pairing:
    """`metrics` are those that will be compared."""
    if old.sealed or new.sealed:
        return Pairing([], [], [_OTHER_KEY if new.key else _NO_KEY])
    # What is confidential now is not told of an older golden either.
    was = replace(old.header, store_outputs=old.header.store_outputs and new.header.store_outputs)
    by_id = {item["id"]: item for item in new.items}
    old_items = [item for item in old.items if item["id"] in by_id]
    new_items = [by_id[item["id"]] for item in old_items]
    changes = [*_setting_changes(was, new.header), *_item_changes(old_items, new_items)]
    # The first release kept no count. A row that is newly left out shows in the items.
    if old.header.left_out and old.header.left_out != new.header.left_out:
        changes.append("other data: the rows that cannot be used are not the golden's")
    limited = new.header.n < new.header.total_items
    if not old_items or (len(old_items) < len(old.items) and not limited):
        absent = [item["id"] for item in old.items if item["id"] not in by_id]
        some = _some(absent) if was.store_outputs else f"{len(absent)} of the items"
        changes.append(f"other data: {some} of the golden did not run")
    elif limited and new.header.total_items < old.header.total_items:
        had, has = old.header.total_items, new.header.total_items
        changes.append(f"other data: the cell had {had} items and now has {has}")
    recounted = list(_metric_changes(was, new.header, metrics))
    is_outdated = bool(recounted and not changes) and all(
        unversioned(was.signatures.get(name, "")) == unversioned(new.header.signatures[name])
        for name in metrics
    )
    return Pairing(old_items, new_items, [*changes, *recounted], is_outdated)


def model_differences(old: ModelSummary, new: ModelSummary) -> list[str]:
    """Such as "dtype: float32 -> bfloat16". The same model under another name has none."""
    if old.identity == new.identity:
        return []
    before, after = {"model": old.name, **old.identity}, {"model": new.name, **new.identity}
    keys = differing(before, after)
    if "backend" in keys:
        # What one back end does not report has not gone missing.
        keys = [key for key in keys if key in before.keys() & after.keys() or key in _MAY_BE_ADDED]
    return [f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}" for key in keys]


def _setting_changes(old: Header, new: Header) -> Iterator[str]:
    shown = [_flat(side.public.settings) for side in (old, new)]
    for key in differing(_flat(old.settings), _flat(new.settings)):
        was, now = (json.dumps(side.get(key), ensure_ascii=False) for side in shown)
        yield f"other {_SETTING_NAMES.get(key, 'settings')}: {_change(key, was, now)}"


def _change(name: str, was: str, now: str) -> str:
    return f"{name} has changed" if WITHHELD in was + now else f"{name} was {was} and is now {now}"


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without `limit`, whose effect shows in the items themselves."""
    plain = {key: value for key, value in settings.items() if key not in ("limit", "options")}
    return {**settings.get("options", {}), **plain}


def _metric_changes(old: Header, new: Header, metrics: Sequence[str]) -> Iterator[str]:
    for name in dict.fromkeys(metrics):
        if not old.counts_like(new, name):
            was, now = (side.public.signatures.get(name, "not recorded") for side in (old, new))
            yield f"another metric: {_change(name, was, now)}"


def _item_changes(old: Sequence[ItemRecord], new: Sequence[ItemRecord]) -> Iterator[str]:
    data, prompts = [], []
    for was, now in zip(old, new, strict=True):
        if was["data"] != now["data"] or was["cluster"] != now["cluster"]:
            data.append(name_of(now))
        elif was["prompt"] != now["prompt"]:
            prompts.append(name_of(now))
    if data:
        yield f"other data: the text or answer changed in {_some(data)}"
    if prompts:
        yield f"other prompts: the wording or shots changed in {_some(prompts)}"


def _some(ids: Sequence[str]) -> str:
    return f"1 item ({ids[0]})" if len(ids) == 1 else f"{len(ids)} items (such as {ids[0]})"


def differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [key for key in {**before, **after} if before.get(key) != after.get(key)]


def _same_output(old: ItemRecord, new: ItemRecord) -> bool:
    if "output" in old and "output" in new:
        return old["output"] == new["output"]
    return _hashed(old) == _hashed(new)


def _hashed(item: ItemRecord) -> str | None:
    return hash_output(item["id"], item["output"]) if "output" in item else item.get("output_hash")
