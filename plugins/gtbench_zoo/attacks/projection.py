"""Chances of flipping that sum to a budget, and drawing flips from them."""

from collections.abc import Callable

import torch
from torch import Tensor

_BISECTIONS = 30
_SAMPLES = 19


def excess(values: Tensor, budget: int, at_least: float = 0.0) -> float:
    """The least shift such that the values, lowered by it and clipped to [0, 1], fit the budget."""
    low, values = at_least, values[values > at_least]
    if (values - low).clamp_(max=1).sum() <= budget:
        return low
    high = float(values.max())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        total = float((values - middle).clamp_(0, 1).sum())
        if total > budget:
            low, values = middle, values[values > middle]
        elif total > budget - 1e-3:
            return middle
        else:
            high = middle
    return high


def project(values: Tensor, budget: int) -> Tensor:
    return (values - excess(values, budget)).clamp_(0, 1)


def step_size(gains: Tensor, budget: int, step: float) -> float:
    """The size at which the best flips, as many as the budget allows, move by `step` on average.

    Gradients differ by orders of magnitude between methods, graphs and objectives.
    """
    best = gains.topk(min(budget, len(gains))).values
    best = best[best > 0]
    return step / float(best.mean()) if len(best) else 0.0


def most_likely(chances: Tensor, budget: int) -> Tensor:
    top = chances.topk(min(budget, len(chances)))
    return top.indices[top.values > 0]


def best_draw(chances: Tensor, budget: int, harm: Callable[[Tensor], float]) -> Tensor:
    """The most harmful among the likeliest flips and some random draws, as indices."""
    draws = [most_likely(chances, budget)]
    for _ in range(_SAMPLES):
        # Those whose draw came out best, so that each sample spends the budget exactly.
        draws.append(most_likely(chances / torch.rand_like(chances).clamp_(min=1e-9), budget))
    return max(draws, key=harm)
