"""Rows of a model that mixes attention with recurrent layers, whose keys are ours to keep.

Attention is the packed path's. So rows may be at different positions, and need no copy of the
prefix's keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from glotgate.models.local.branched.rows import Rows
from glotgate.models.local.jobs import Tokens, UnsuitedError
from glotgate.models.local.packed.budget import Budget
from glotgate.models.local.packed.cache import Cache
from glotgate.models.local.packed.forward import attending
from glotgate.models.local.packed.row_attention import Prefix, RowPacking
from glotgate.models.local.packed.scheduler import Stretch


class _States(DynamicCache):
    """Keys and values pass through it untouched."""

    # What the hindmost row has read. Some layers ask, to know whether they have a past.
    length = 0
    # How many layers' keys have passed through in this pass.
    passed = 0

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        self.passed += 1
        return key_states, value_states

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.length


@dataclass(kw_only=True)
class SharedKeyRows(Rows):
    """A copy writes to the same slots, so it must be done before the original goes on."""

    budget: Budget
    prefix: Prefix
    keys: Cache
    # For each row: its slot in `keys`, in rising order, and how many tokens are in that.
    slots: list[int]
    cached: list[int]

    @classmethod
    def of_prefix(cls, model: Any, budget: Budget, tokens: Tokens) -> "SharedKeyRows":
        """One row, whose branches share the keys of `tokens`."""
        keys, states = Cache(1, len(tokens)), _States(config=model.config)
        own: dict[str, Any] = {"keys": keys, "slots": [0], "cached": [0], "budget": budget}
        row = cls(model, cache=states, tokens_a_pass=budget.tokens, prefix=Prefix(keys, 0), **own)
        return replace(row.after(tokens), prefix=Prefix(keys, len(tokens)))

    def branch_into(self, keys: Cache, slots: range) -> "SharedKeyRows":
        rows = self.branch(len(slots))
        return replace(rows, keys=keys, slots=list(slots), cached=[0] * len(slots))

    def join(self, others: Sequence["SharedKeyRows"]) -> None:
        """Uses up the others, which are branches into the same keys."""
        for (table, key), *same in zip(*(each.states() for each in (self, *others)), strict=True):
            table[key] = torch.cat([table[key], *(held.pop(at) for held, at in same)])
        for other in others:
            self.slots, self.cached = self.slots + other.slots, self.cached + other.cached

    def keep(self, rows: Sequence[int]) -> None:
        for table, key in self.states():
            table[key] = table[key][list(rows)]
        self.slots = [self.slots[at] for at in rows]
        self.cached = [self.cached[at] for at in rows]

    def _pass(self, tokens: Sequence[Tokens], last: int) -> Tensor:
        stretches = list(map(Stretch, self.slots, self.cached, tokens))
        packing = RowPacking(stretches, self.prefix, self.keys, self.budget)
        ids, positions = packing.inputs(self.model.device).view(2, len(tokens), -1)
        self.cache.length, self.cache.passed = self.prefix.length + min(self.cached), 0
        with attending(self.model, packing):
            logits = self._forward(ids, positions, last)
        # Few hybrids promise that their attention can be replaced, so this is checked instead.
        if self.cache.passed > len(self.keys.layers):
            raise UnsuitedError("it has a layer that does its own attention")
        self.cached = [count + ids.shape[1] for count in self.cached]
        return logits
