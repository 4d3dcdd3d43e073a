"""Drawing non-edges between kinds of nodes."""

import torch
from torch import Tensor

import gtbench
from gtbench import nn


def links_between(adj: nn.Adjacency, kinds: Tensor, allowed: Tensor, count: int) -> Tensor:
    """`count` uniform non-edges whose ends' kinds are `allowed`, a symmetric kinds × kinds mask."""
    n, sizes = adj.num_nodes, kinds.bincount(minlength=len(allowed))
    ordered_pairs = (sizes[:, None] * sizes - sizes.diag()) * allowed
    total = int(ordered_pairs.sum()) // 2
    free = total - int(allowed[kinds[adj.pairs[0]], kinds[adj.pairs[1]]].sum())
    if count > free:
        raise gtbench.Skip(f"it would add {count:,} edges, but only {free:,} such pairs are free")
    by_kind, starts = kinds.argsort(stable=True), sizes.cumsum(0) - sizes
    chances = ((sizes[:, None] * sizes) * allowed).flatten().double()
    found = torch.empty(0, dtype=torch.long)
    while len(found) < count:
        draws = 16 + 2 * (count - len(found)) * total // (free - len(found))
        ends = nn.key_pairs(chances.multinomial(draws, replacement=True), len(allowed))
        places = (torch.rand(ends.shape, dtype=torch.float64) * sizes[ends]).long()
        pairs = by_kind[starts[ends] + places]
        pairs = pairs[:, (pairs[0] != pairs[1]) & ~nn.are_edges(adj, pairs)]
        keys = nn.pair_keys(pairs, n).unique()
        keys = keys[~torch.isin(keys, found)]
        found = torch.cat([found, keys[torch.randperm(len(keys))[: count - len(found)]]])
    return nn.key_pairs(found, n)
