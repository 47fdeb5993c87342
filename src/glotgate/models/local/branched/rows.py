"""A batch in which each row has its own copy of what the model keeps of a prefix."""

import copy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor

from glotgate.models.local.architecture import accepts, cache_name
from glotgate.models.local.jobs import Tokens
from glotgate.models.local.prefixes import shared_length

STATE_KINDS = ("conv_states", "recurrent_states")


@dataclass
class Rows:
    """All have read `length` tokens, so that none is padded: a recurrent layer would read that."""

    model: Any
    # Whether the model can go on by only one token a pass.
    stepwise: bool = False
    cache: Any = None
    length: int = 0
    tokens_a_pass: int = sys.maxsize

    def copy(self, **changes: Any) -> Self:
        # Recurrent layers overwrite their state in place.
        return replace(self, cache=copy.deepcopy(self.cache), **changes)

    def branch(self, count: int, **changes: Any) -> Self:
        """From one row, which stays as it is."""
        rows = self.copy(**changes)
        if count > 1:
            rows.keep([0] * count)
        return rows

    def after(self, prefix: Tokens) -> Self:
        """`prefix` begins with what this one row has read."""
        if len(prefix) == self.length:
            return self
        row = self.copy()
        row.read([prefix[self.length :]])
        return row

    def keep(self, rows: Sequence[int]) -> None:
        """Naming a row twice copies it."""
        if self.cache is not None:
            self.cache.reorder_cache(torch.tensor(rows, device=self.model.device))

    def read(self, tokens: Sequence[Tokens]) -> Tensor:
        """[row, vocabulary]: the logits of each row's last token."""
        [logits] = self.read_last(tokens, 1)
        return logits[:, 0]

    def read_last(self, tokens: Sequence[Tokens], last: int) -> Iterator[Tensor]:
        """[row, token, vocabulary]: the logits of the `last` tokens, a pass at a time."""
        count, width = len(tokens[0]), max(1, self.tokens_a_pass // len(tokens))
        if self.stepwise:
            width = 1 if self.length else max(1, count)
        for start in range(0, count, width):
            stop = min(count, start + width)
            wanted = stop - max(start, count - last)
            logits = self._pass([row[start:stop] for row in tokens], max(1, wanted))
            self.length += stop - start
            if wanted > 0:
                yield logits[:, -wanted:]

    def states(self, kinds: Sequence[str] = STATE_KINDS) -> list[tuple[dict[int, Tensor], int]]:
        """Where each recurrent state is: a dictionary, and the key in it."""
        tables = [getattr(layer, kind, {}) for layer in self.cache.layers for kind in kinds]
        return [(table, key) for table in tables for key in table if table[key] is not None]

    def _pass(self, tokens: Sequence[Tokens], last: int) -> Tensor:
        ids = torch.tensor(tokens, device=self.model.device)
        positions = self.length + torch.arange(ids.shape[1]).to(ids).expand_as(ids)
        return self._forward(ids, positions, last)

    def _forward(self, ids: Tensor, positions: Tensor, last: int) -> Tensor:
        name = cache_name(self.model) or ""
        # Without positions, some hybrids would count from zero again.
        offered = {name: self.cache, "position_ids": positions, "logits_to_keep": last}
        inputs = {key: value for key, value in offered.items() if accepts(self.model, key)}
        output = self.model(input_ids=ids, use_cache=True, **inputs)
        self.cache = output[name]
        logits: Tensor = output.logits
        return logits


@torch.inference_mode()
def is_stepwise(model: Any) -> bool:
    """Some layers, such as Mamba's, start afresh whenever they are given several tokens.

    In half precision that could pass for rounding. So each kind of state is changed in turn, to
    see whether the next two tokens notice at all.
    """
    start, ids = Rows(model).after((3, 4)), [(5, 6)]
    untouched = start.copy().read(ids)
    for kind in STATE_KINDS:
        row = start.copy()
        changed = [table[key].add_(1) for table, key in row.states([kind])]
        if changed and torch.equal(row.read(ids), untouched):
            return True
    return False


def rows_after(
    prefixes: Sequence[Tokens], start: Rows, worthwhile: int
) -> Iterator[tuple[Tokens, Rows]]:
    """Each of the sorted, distinct `prefixes`. What they share is read once, where that pays."""
    common = shared_length(prefixes[0], prefixes[-1])
    if len(prefixes[0]) == common:
        start = start.after(prefixes[0])
        yield prefixes[0], start
        prefixes = prefixes[1:]
    elif (common - start.length) * (len(prefixes) - 1) > worthwhile:
        start = start.after(prefixes[0][:common])
    for _, alike in groupby(prefixes, key=lambda prefix: prefix[common]):
        yield from rows_after(list(alike), start, worthwhile)
