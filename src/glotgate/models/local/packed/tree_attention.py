"""Attention for a pack of a prefix tree. Its cost grows with the pack, not with its square."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from glotgate.models.local.packed.budget import Budget
from glotgate.models.local.packed.cache import Cache
from glotgate.models.local.packed.kernel import Layer, attend, bias_of, drained
from glotgate.models.local.packed.tree import Pack, Tree


class TreePacking:
    """The cache has one slot: the ancestors of the pack's first node, and then the pack."""

    def __init__(self, tree: Tree, pack: Pack, cache: Cache, budget: Budget) -> None:
        start, stop = pack.nodes.start, pack.nodes.stop
        self._inputs = tree.tokens[start:stop], tree.positions[start:stop]
        self._cache = cache
        self._layouts: dict[object, tuple[Tensor, Tensor, Tensor]] = {}

        ancestors = pack.blocks[0][1]
        self._base = len(ancestors)
        self._nodes = np.array([*ancestors, *pack.nodes])
        self._depths = np.array([*range(self._base), *tree.positions[start:stop]])
        self._ends = np.array([*(tree.ends[node] for node in ancestors), *tree.ends[start:stop]])
        self._kept = self._nodes.searchsorted(pack.kept)
        self._queries = self._places([block for block, _ in pack.blocks])
        self._keys = self._places([[*above, *block] for block, above in pack.blocks])
        # One call pads every block's keys to the longest's, which may cost more than a call each.
        counts = [len(above) + len(block) for block, above in pack.blocks]
        padding = budget.block * (max(counts) * len(counts) - sum(counts))
        self._calls = [(slice(None), max(counts))]
        if padding > budget.call_overhead * (len(counts) - 1):
            self._calls = [(slice(at, at + 1), count) for at, count in enumerate(counts)]

    def inputs(self, device: torch.device) -> Tensor:
        return torch.tensor(self._inputs, device=device)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        heads, tokens, _, dim = query.shape
        query_places, key_places, bias = self._layout(layer, query)

        def by_block(source: Tensor, places: Tensor) -> Tensor:
            picked = source.index_select(1, places)
            return picked.view(heads, len(bias), -1, dim).transpose(0, 1)

        keys, values = (stored[0] for stored in self._cache.of(layer, key))
        keys[:, self._base : self._base + tokens] = key.transpose(0, 1)
        values[:, self._base : self._base + tokens] = value.transpose(0, 1)
        query = by_block(query, query_places)
        keys, values = by_block(keys, key_places), by_block(values, key_places)
        parts = [
            attend(query[at], keys[at, :, :end], values[at, :, :end], bias[at, ..., :end], layer)
            for at, end in self._calls
        ]
        output, total = map(torch.cat, zip(*parts, strict=True)) if parts[1:] else parts[0]
        if layer.sinks is not None:
            output = drained(output, total, layer.sinks)
        return output[:tokens]

    def keep_ancestors(self) -> None:
        """Leave in the cache, each at its own depth, the nodes that the next pack can see."""
        settled = int((self._kept == np.arange(len(self._kept))).sum())
        moving = torch.from_numpy(self._kept[settled:])
        for pair in self._cache.layers.values() if len(moving) else ():
            moving = moving.to(pair[0].device)
            for stored in pair:
                stored[:, :, settled : len(self._kept)] = stored.index_select(2, moving)

    def _places(self, blocks: Sequence[Sequence[int]]) -> Tensor:
        """Each block's nodes as places in the cache, padded with -1."""
        places = np.full((len(blocks), max(map(len, blocks))), -1)
        for row, nodes in zip(places, blocks, strict=True):
            row[: len(nodes)] = self._nodes.searchsorted(nodes)
        return torch.from_numpy(places)

    def _layout(self, layer: Layer, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kind = (like.device, layer.window)
        if kind not in self._layouts:
            nodes, depths, ends = (
                torch.from_numpy(column).to(like.device, torch.int32)
                for column in (self._nodes, self._depths, self._ends)
            )
            queries = self._queries.to(like.device)[:, :, None]
            keys = self._keys.to(like.device)[:, None, :]
            visible = (keys >= 0) & (keys <= queries) & (nodes[queries] < ends[keys])
            self._layouts[kind] = (
                (queries - self._base).clamp(min=0).flatten(),
                keys.clamp(min=0).flatten(),
                bias_of(visible, depths[queries] - depths[keys], layer, like.dtype),
            )
        return self._layouts[kind]
