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


def incidence(adj: Adjacency) -> SparseMatrix:
    """The edges × nodes matrix whose product with h is h[i] - h[j] for each edge (i, j)."""
    count = adj.pairs.shape[1]
    entries = torch.arange(2 * count, device=adj.weights.device)
    pattern = Pattern(entries // 2, adj.pairs.T.flatten(), (count, adj.num_nodes))
    return SparseMatrix(pattern, (1 - 2 * (entries % 2)).to(adj.weights))
