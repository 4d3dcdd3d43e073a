"""Random changes that attacks and training views share. All draw from torch's global generator."""

import torch
from torch import Tensor

from gtbench.graph.adjacency import Adjacency, key_pairs, pair_keys

_ROUNDS_BY_DEGREE = 8


def count_non_edges(adj: Adjacency) -> int:
    """How many unordered pairs of different nodes are not linked."""
    return adj.num_nodes * (adj.num_nodes - 1) // 2 - adj.pairs.shape[1]


def are_edges(adj: Adjacency, pairs: Tensor) -> Tensor:
    """Which of the 2 × k `pairs` are edges."""
    keys, edges = pair_keys(pairs, adj.num_nodes), adj.keys
    if len(edges) == 0:
        return torch.zeros_like(keys, dtype=torch.bool)
    return edges[torch.searchsorted(edges, keys).clamp(max=len(edges) - 1)] == keys


def sample_non_edges(adj: Adjacency, count: int, by_degree: bool = False) -> Tensor:
    """`count` distinct pairs that are not edges, as 2 × count.

    Their ends are uniform, or drawn in proportion to degree for as long as that finds new pairs.
    """
    n, device, ends = adj.num_nodes, adj.weights.device, adj.pairs.flatten()
    if count > count_non_edges(adj):
        raise ValueError(f"cannot draw {count} of a graph's {count_non_edges(adj)} non-edges")
    found = torch.empty(0, dtype=torch.long, device=device)
    rounds = 0
    while len(found) < count:
        size = (2, 16 + (count - len(found)) * 5 // 4 * 2 ** min(rounds, 3))
        if by_degree and len(ends) and rounds < _ROUNDS_BY_DEGREE:
            pairs = ends[torch.randint(len(ends), size, device=device)]
        elif n * n < 8 * (count + len(ends)):
            # So few pairs are free that drawing would mostly miss.
            pairs = torch.triu_indices(n, n, 1, device=device)
        else:
            pairs = torch.randint(n, size, device=device)
        new = key_pairs(pair_keys(pairs[:, pairs[0] != pairs[1]], n).unique(), n)
        keys = pair_keys(new[:, ~are_edges(adj, new)], n)
        keys = keys[~torch.isin(keys, found)]
        chosen = torch.randperm(len(keys), device=device)[: count - len(found)]
        found = torch.cat([found, keys[chosen]])
        rounds += 1
    return key_pairs(found, n)


def reassign(values: Tensor, chosen: Tensor, num_values: int) -> Tensor:
    """Labels or groups, with each chosen one replaced by another at random. Unknowns (-1) stay."""
    others = (values + torch.randint_like(values, 1, num_values)) % num_values
    return torch.where(chosen & (values >= 0), others, values)
