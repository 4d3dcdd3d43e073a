"""Small operations that several methods need in a fast form."""

import torch
from torch import Tensor

from gtbench.graph.adjacency import Adjacency
from gtbench.graph.pattern import Pattern
from gtbench.graph.sparse import SparseMatrix


def log_softmax(logits: Tensor) -> Tensor:
    """Over the classes of nodes × classes. On a CPU, several times faster for few classes."""
    if logits.is_cpu and logits.shape[1] < 16:
        return logits.T.log_softmax(0).T
    return logits.log_softmax(1)


def unit_length(h: Tensor) -> Tensor:
    """Along the last dimension. Its backward pass is cheaper than `F.normalize`'s."""
    return h * ((h * h).sum(-1, keepdim=True) + 1e-12).rsqrt()


def incidence(adj: Adjacency) -> SparseMatrix:
    """The edges × nodes matrix whose product with h is h[i] - h[j] for each edge (i, j)."""
    signs = adj.weights.new_ones(adj.pairs.shape[1], 2)
    signs[:, 1] = -1
    return from_lists(adj.pairs.T, signs, adj.num_nodes)


def from_lists(columns: Tensor, weights: Tensor, width: int) -> SparseMatrix:
    """The matrix whose row i has `weights[i]` at `columns[i]`. Both are rows × entries."""
    rows = torch.arange(len(columns), device=columns.device)[:, None].expand_as(columns)
    pattern = Pattern(rows.flatten(), columns.flatten(), (len(columns), width))
    return SparseMatrix(pattern, weights.flatten())
