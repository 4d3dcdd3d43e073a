"""How alike the features of linked nodes are."""

from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from gtbench import Graph, nn

Measure = Literal["jaccard", "cosine"]

_TABLE_UP_TO = 8_192  # nodes
_TABLE_FROM = 100_000  # entries: below that, the table costs more than it saves


class _Products:
    """The dot products of the rows of `x`. An attack asks for many, and at every step."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.squares = (x * x).sum(1)

    def on(self, pattern: nn.Pattern) -> Tensor:
        n, width = self.x.shape
        if n > _TABLE_UP_TO or pattern.num_entries < _TABLE_FROM or width < 64:
            return nn.sddmm(pattern, self.x, self.x)
        return self._table.index_select(0, pattern.rows * n + pattern.columns)

    @cached_property
    def _table(self) -> Tensor:
        return (self.x @ self.x.T).flatten()


def similarities(graph: Graph, measure: Measure) -> Tensor:
    """One for each stored entry of the adjacency. A row of zeros is like nothing."""
    known = {} if graph.features.requires_grad else graph.features.memo
    if measure not in known:
        x = (graph.x != 0).to(graph.x) if measure == "jaccard" else nn.unit_length(graph.x)
        known[measure] = _Products(x)
    pattern, products = graph.adj.pattern, known[measure]
    shared = products.on(pattern)
    if measure == "cosine":
        return shared
    either = nn.at_rows(pattern, products.squares) + nn.at_columns(pattern, products.squares)
    return shared / (either - shared).clamp(min=1)


def natural_measure(graph: Graph) -> Measure:
    """Which features are zero says something about words, and nothing about a table's numbers."""
    x = graph.x.detach()
    is_binary = torch.equal(x, (x != 0).to(x))
    return "jaccard" if is_binary or 10 * int(x.count_nonzero()) < 2 * x.numel() else "cosine"
