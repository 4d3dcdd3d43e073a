"""Samples for losses that reconstruct a graph's links."""

import torch
from torch import Tensor

from gtbench import nn

SAMPLE = 2048


class LinkSampler:
    """Draws links, and for each a pair of the same first node with a random node."""

    def __init__(self, adj: nn.Adjacency) -> None:
        self._n = adj.num_nodes
        sources, targets = adj.edge_index
        self._keys = (targets * self._n + sources).sort().values

    def scores(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Inner products, which pairs are links, and weights for a mean over the valid pairs."""
        keys, n = self._keys, self._n
        if len(keys) == 0:
            return h[:0, 0], h.new_zeros(0), h.new_zeros(0)
        links = keys[torch.randint(len(keys), (SAMPLE,), device=h.device)]
        first, stranger = links // n, torch.randint_like(links, n)
        drawn = first * n + stranger
        linked = keys[torch.searchsorted(keys, drawn).clamp(max=len(keys) - 1)] == drawn
        valid = torch.cat([torch.ones_like(linked), ~linked & (stranger != first)]).to(h.dtype)
        ends = h[torch.stack([first, links % n, stranger])]
        is_link = (torch.arange(2 * SAMPLE, device=h.device) < SAMPLE).to(h.dtype)
        return (ends[0] * ends[1:]).sum(-1).flatten(), is_link, valid / valid.sum()
