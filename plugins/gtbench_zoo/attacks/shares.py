"""Turning a rate into a number of changes."""

import torch
from torch import Tensor

from gtbench import Skip


def share_of(rate: float, total: int) -> int:
    """Rounded down, but not for a float's error alone: 0.29 of 100 is 29."""
    return int(round(rate * total, 6))


def require_some(changes: int, rate: float, among: str) -> int:
    """Skips an attack that would change nothing, under which every method would look robust."""
    if rate and not changes:
        raise Skip(f"its rate is less than one of {among}")
    return changes


def choose(candidates: Tensor, rate: float) -> Tensor:
    """A mask with a random `rate` of the nodes in the mask `candidates`."""
    nodes = candidates.nonzero()[:, 0]
    chosen = nodes[torch.randperm(len(nodes))[: share_of(rate, len(nodes))]]
    return torch.zeros_like(candidates).index_fill_(0, chosen, True)
