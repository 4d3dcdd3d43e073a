"""Randomly rewired copies of a graph whose shapes never change."""

import torch
from torch import Tensor

from gtbench.graph.adjacency import Adjacency
from gtbench.graph.pattern import Pattern
from gtbench.graph.sampling import count_non_edges, sample_non_edges

_POOL_PER_ADDED_EDGE = 2


class EdgeViews:
    """Draws graphs that lack each edge with probability `drop` and gain `add` × edges new ones.

    New edges come from a pool of non-edges stored beside the real ones, and a view is a symmetric
    0/1 weight on each. Call `redraw_pool` now and then from a method's `between`. `drop`
    may also give a probability for each of `adj.pairs`.
    """

    def __init__(
        self, adj: Adjacency, drop: float | Tensor, add: float = 0, by_degree: bool = False
    ) -> None:
        self._adj = adj
        self._by_degree = by_degree
        edges = adj.pairs.shape[1]
        self._pool_size = min(round(_POOL_PER_ADDED_EDGE * add * edges), count_non_edges(adj))
        self._chance = adj.weights.new_empty(edges + self._pool_size)
        self._chance[:edges] = 1 - drop
        self._chance[edges:] = add * edges / max(self._pool_size, 1)
        self._pattern, self._pair_of_entry = self._lay_out()

    def draw(self) -> Adjacency:
        present = torch.rand_like(self._chance).lt_(self._chance)
        weights = present.index_select(0, self._pair_of_entry)
        return Adjacency(self._pattern, weights, symmetric=True)

    def redraw_pool(self) -> None:
        pattern, pair_of_entry = self._lay_out()
        self._pattern.copy_(pattern)
        self._pair_of_entry.copy_(pair_of_entry)

    def _lay_out(self) -> tuple[Pattern, Tensor]:
        pool = sample_non_edges(self._adj, self._pool_size, self._by_degree)
        pairs = torch.cat([self._adj.pairs, pool], dim=1)
        pattern, order = Pattern.sort(
            pairs.flatten(), pairs.flip(0).flatten(), self._adj.pattern.shape
        )
        return pattern, order % max(pairs.shape[1], 1)
