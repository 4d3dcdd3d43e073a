"""The part of a graph on which some nodes' outputs depend."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from gtbench.graph.adjacency import Adjacency, Aggregation
from gtbench.graph.features import Features
from gtbench.graph.graph import Graph
from gtbench.graph.pattern import Pattern

_LARGEST_SHARE = 1 / 3  # of the nodes; beyond it, a second copy of the graph saves too little


@dataclass(frozen=True)
class ReceptiveField:
    """A network's outputs on `graph`, at `places`, are those that it gives for the wanted nodes."""

    graph: Graph
    """Only its features and edges may be read."""
    places: Tensor


def receptive_field(graph: Graph, nodes: Tensor, rounds: int, linear: bool) -> ReceptiveField:
    """For so many rounds of message passing. It is the whole graph where less would save little.

    `linear` says that the first round is `aggregate`, whose result for dense features is kept.
    """
    if type(graph.adj) is not Adjacency:
        return ReceptiveField(graph, nodes)
    within = [torch.zeros_like(graph.y, dtype=torch.bool), graph.mask_of(nodes)]
    for _ in range(rounds - 1):
        within.append(_with_neighbours(graph.adj.pattern, within[-1]))
    if within[-1].sum() > _LARGEST_SHARE * graph.num_nodes:
        return ReceptiveField(graph, nodes)
    if rounds and not (linear and graph.features.sparse is None):
        within.append(_with_neighbours(graph.adj.pattern, within[-1]))
    adj = _Excerpt(graph, kept=within[-1], receiving=within[-2])
    return ReceptiveField(graph.replace(adj=adj, features=adj.features), adj.places[nodes])


def _with_neighbours(pattern: Pattern, chosen: Tensor) -> Tensor:
    return chosen.index_fill(0, pattern.columns[chosen.index_select(0, pattern.rows)].long(), True)


class _Excerpt(Adjacency):
    """The messages that some nodes receive. Degrees and aggregated features are the whole's."""

    def __init__(self, whole: Graph, kept: Tensor, receiving: Tensor) -> None:
        self._whole, self._nodes = whole, kept.nonzero()[:, 0]
        self.places, size = kept.cumsum(0) - 1, len(self._nodes)
        pattern = whole.adj.pattern
        entries = receiving.index_select(0, pattern.rows).nonzero()[:, 0]
        rows, columns = (self.places[side[entries]] for side in (pattern.rows, pattern.columns))
        super().__init__(Pattern(rows, columns, (size, size)), whole.adj.weights[entries])
        self.features = whole.features.of_nodes(self._nodes)
        self._of_features: dict[Aggregation, Tensor] = {}

    def degrees(self) -> Tensor:
        return self._whole.adj.degrees()[self._nodes]

    def aggregate(self, h: Tensor | Features, how: Aggregation) -> Tensor:
        if h is not self.features:
            return super().aggregate(h, how)
        if how not in self._of_features:
            whole = self._whole.adj.aggregate(self._whole.features, how)
            self._of_features[how] = whole[self._nodes]
        return self._of_features[how]
