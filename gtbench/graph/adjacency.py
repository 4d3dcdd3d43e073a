"""A graph's edges as a weighted sparse matrix, and the ways layers aggregate over them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gtbench.graph.features import Features
from gtbench.graph.pattern import Pattern
from gtbench.graph.sparse import SparseMatrix, row_sums

Aggregation = Literal["gcn", "mean", "sum"]


def pair_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """One integer for each unordered pair in a 2 × k tensor."""
    first, second = pairs.long()
    return torch.minimum(first, second) * num_nodes + torch.maximum(first, second)


def key_pairs(keys: Tensor, num_nodes: int) -> Tensor:
    """The 2 × k pairs that `pair_keys` stand for, with the smaller node first."""
    smaller = keys // num_nodes
    return torch.stack([smaller, keys.sub(smaller, alpha=num_nodes)])


def _entry_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """The ascending places, in a flattened matrix, of both directions of each pair."""
    sources, targets = pairs[:, pairs[0] != pairs[1]].long()
    return torch.cat([sources * num_nodes + targets, targets * num_nodes + sources]).unique()


def _in_only_one(many: Tensor, few: Tensor) -> Tensor:
    """The symmetric difference of two ascending sets, merged without sorting again."""
    places = torch.searchsorted(many, few) + torch.arange(len(few), device=few.device)
    from_many = few.new_ones(len(many) + len(few), dtype=torch.bool).index_fill_(0, places, False)
    merged = few.new_empty(len(from_many)).index_copy_(0, places, few)
    keys, counts = merged.masked_scatter_(from_many, many).unique_consecutive(return_counts=True)
    return keys[counts == 1]


class Adjacency(SparseMatrix):
    """Row i holds the weights of the messages that node i receives. Weight 0 is no edge.

    There are no self-loops: layers add their own.
    """

    def __init__(self, pattern: Pattern, weights: Tensor, symmetric: bool = False) -> None:
        super().__init__(pattern, weights, symmetric)
        self._scales: dict[Aggregation, Tensor] = {}
        self._aggregated: WeakKeyDictionary[Features, dict[Aggregation, Tensor]]
        self._aggregated = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Callable[..., Adjacency], tuple[object, ...]]:
        return Adjacency, (self.pattern, self.weights, self.symmetric)

    @staticmethod
    def from_edges(edge_index: Tensor, num_nodes: int) -> Adjacency:
        """The undirected, unweighted graph of these pairs, without repeats or self-loops."""
        return Adjacency._from_entries(_entry_keys(edge_index, num_nodes), num_nodes)

    @staticmethod
    def _from_entries(keys: Tensor, num_nodes: int) -> Adjacency:
        rows, columns = key_pairs(keys, num_nodes)
        weights = torch.ones(len(keys), device=keys.device)
        return Adjacency(Pattern(rows, columns, (num_nodes, num_nodes)), weights, symmetric=True)

    @property
    def num_nodes(self) -> int:
        return self.pattern.shape[0]

    @property
    def varies(self) -> bool:
        """Gradients flow to it, so nothing computed from it may be kept."""
        return self.weights.requires_grad

    @cached_property
    def edge_index(self) -> Tensor:
        """Sources and targets as PyG lists them. Entries of weight 0 are left out."""
        return torch.stack([self.pattern.columns, self.pattern.rows]).long()[:, self._present]

    @property
    def edge_weight(self) -> Tensor:
        """The weights that go with `edge_index`."""
        return self.weights.index_select(0, self._present)

    @cached_property
    def _present(self) -> Tensor:
        return self.weights.detach().nonzero().squeeze(1)

    @cached_property
    def pairs(self) -> Tensor:
        """Each undirected edge once, as 2 × edges with the smaller node first, in sorted order."""
        sources, targets = self.edge_index
        return torch.stack([targets, sources])[:, targets < sources]

    @cached_property
    def keys(self) -> Tensor:
        """The `pair_keys` of `pairs`, which are ascending."""
        return pair_keys(self.pairs, self.num_nodes)

    def degrees(self) -> Tensor:
        return row_sums(self.pattern, self.weights)

    def with_weights(self, weights: Tensor, symmetric: bool = False) -> Adjacency:
        return Adjacency(self.pattern, weights, symmetric)

    def flipped(self, pairs: Tensor) -> Adjacency:
        """The graph in which those of `pairs` that were edges are gone, and the others added."""
        flips = _entry_keys(pairs.to(self.pairs), self.num_nodes)
        return Adjacency._from_entries(_in_only_one(self._undirected, flips), self.num_nodes)

    @cached_property
    def _undirected(self) -> Tensor:
        return _entry_keys(self.pairs, self.num_nodes)

    def copy_to(self, device: torch.device) -> Adjacency:
        weights = self.weights.to(device, copy=True)
        return Adjacency(self.pattern.copy_to(device), weights, self.symmetric)

    def aggregate(self, h: Tensor | Features, how: Aggregation) -> Tensor:
        """One round of message passing. A result that cannot change is computed once.

        `gcn` is D^-1/2 (A + I) D^-1/2, `mean` the neighbours' mean, and `sum` is A + I.
        """
        if isinstance(h, Features):
            if self.varies or h.requires_grad:
                return self.aggregate(h.dense(), how)
            known = self._aggregated.setdefault(h, {})
            if how not in known:
                known[how] = self.aggregate(h.dense(), how)
            return known[how]
        if h.dim() > 2:
            return self.aggregate(h.flatten(1), how).view(h.shape)
        if how == "sum":
            return self @ h + h
        scale = self._scale(how)
        if how == "mean":
            return scale * (self @ h)
        plain = type(self).__matmul__ is SparseMatrix.__matmul__ and h.dtype == scale.dtype
        if plain and not self.varies:
            return self._scaled_with_loops(h, scale)
        h = scale * h
        return scale * (self @ h + h)

    def _scale(self, how: Aggregation) -> Tensor:
        if how in self._scales:
            return self._scales[how]
        degrees = self.degrees().unsqueeze(1)
        # The floor makes a nearly absent edge nearly absent from the mean too.
        scale = (degrees + 1).rsqrt() if how == "gcn" else degrees.clamp(min=1).reciprocal()
        if not self.varies:
            self._scales[how] = scale
        return scale
