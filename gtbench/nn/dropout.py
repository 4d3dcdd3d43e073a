"""Dropout that is cheap on a CPU and can hold its mask over several passes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Zeroes each value with probability `p` while training, and scales the others up."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p
        self._held: list[Tensor] | None = None

    def forward(self, h: Tensor) -> Tensor:
        return h * self._mask(h) if self.training and self.p else h

    def after_relu_(self, h: Tensor) -> Tensor:
        """`self(h.relu())`, in place. Each derivative is then a single product."""
        if not (self.training and self.p):
            return h.relu_()
        return h.mul_(torch.ops.aten.threshold_backward(self._mask(h), h.detach(), 0))

    @contextmanager
    def holding_mask(self) -> Iterator[None]:
        self._held = []
        try:
            yield
        finally:
            self._held = None

    def _mask(self, like: Tensor) -> Tensor:
        if self._held is None:
            return self._draw(like)
        if not self._held:
            self._held.append(self._draw(like))
        return self._held[0]

    def _draw(self, like: Tensor) -> Tensor:
        return keep_mask(like, self.p).mul_(1 / (1 - self.p))


def keep_mask(like: Tensor, p: float) -> Tensor:
    """0 with probability `p`, else 1. On a CPU, `p` is rounded to a multiple of 1 / 65,536."""
    if not like.is_cpu:
        return torch.empty_like(like).bernoulli_(1 - p)
    # torch's own dropout calls the generator for every value, and would take most of an epoch.
    # Here one call serves eight values, or four where p needs more than 8 bits.
    dtype = torch.int8 if float(p * 256).is_integer() else torch.int16
    levels = 256**dtype.itemsize
    dropped = min(round(p * levels), levels - 1)
    words = torch.empty(-(-like.numel() * dtype.itemsize // 8), dtype=torch.int64)
    draws = words.random_(-(2**63), None).view(dtype)[: like.numel()].view(like.shape)
    return draws.ge_(dropped - levels // 2).to(like.dtype)
