"""Turning a rate into a number of changes."""

import torch
from torch import Tensor


def share_of(rate: float, total: int) -> int:
    """Rounded down, but not for a float's error alone: 0.29 of 100 is 29."""
    return int(round(rate * total, 6))


def choose(candidates: Tensor, rate: float) -> Tensor:
    """A mask with a random `rate` of the nodes in the mask `candidates`."""
    nodes = candidates.nonzero()[:, 0]
    chosen = nodes[torch.randperm(len(nodes))[: share_of(rate, len(nodes))]]
    return torch.zeros_like(candidates).index_fill_(0, chosen, True)
