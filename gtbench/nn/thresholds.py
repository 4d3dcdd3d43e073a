"""A threshold for each group, which closes a gap at the least cost in balanced accuracy."""

import torch
import torch.nn.functional as F
from torch import Tensor

_WINDOWS = 501
_COST_OF_MISSING = 1000  # far above any gain in balanced accuracy


def group_thresholds(
    margins: Tensor, y: Tensor, groups: Tensor, num_groups: int, counted: Tensor, tolerance: float
) -> Tensor:
    """Under these, the groups' positive rates among the `counted` nodes are within `tolerance`.

    Group g has place g + 1. Place 0 is for unknown groups, and is 0.
    """
    thresholds, positive = margins.new_zeros(1 + num_groups), y == 1
    # What predicting a node positive adds to the balanced accuracy.
    gains = torch.where(positive, 0.5 / positive.sum(), -0.5 / (~positive).sum())
    # Groups interact only through the window that all their rates must share.
    lowest = torch.linspace(0, 1, _WINDOWS, device=margins.device)[:, None]
    choices, total = {}, torch.zeros_like(lowest[:, 0])
    for group in range(num_groups):
        own = groups == group
        if counted[own].any():
            cuts, rates, gain = _cuts(margins[own], counted[own], gains[own])
            missed = (lowest - rates).relu() + (rates - lowest - tolerance).relu()
            best = (gain - _COST_OF_MISSING * missed).max(1)
            choices[group], total = cuts[best.indices], total + best.values
    for group, cuts in choices.items():
        thresholds[group + 1] = cuts[total.argmax()]
    return thresholds


def with_thresholds(logits: Tensor, groups: Tensor, thresholds: Tensor) -> Tensor:
    """Logits of two classes, moved so that each node is judged by its group's threshold."""
    return logits - F.pad(thresholds.index_select(0, groups + 1)[:, None], (1, 0))


def _cuts(margins: Tensor, counted: Tensor, gains: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Every threshold that makes a difference, with the rate and the gain that it gives."""
    ordered, order = margins.sort(descending=True)
    above, below = torch.cat([ordered[:1] + 2, ordered]), torch.cat([ordered, ordered[-1:] - 2])
    rates, gain = (F.pad(each[order].cumsum(0), (1, 0)) for each in (counted, gains))
    distinct = above > below
    return ((above + below) / 2)[distinct], (rates / counted.sum())[distinct], gain[distinct]
