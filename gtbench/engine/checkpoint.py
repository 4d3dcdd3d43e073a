"""Keeping the best epoch's weights without ever reading a value on the host."""

import torch
from torch import Tensor

from gtbench.plugin.method import Method

_COLLAPSE_PENALTY = 1e9  # beyond any score, yet small enough to keep their order in float64
_CURVES = ("loss", "score", "collapsed")


class Checkpoint:
    """The best state so far, buffers included, and the learning curves. Ties go to the first."""

    def __init__(self, method: Method, epochs: int) -> None:
        device = method.graph.device
        self._method = method
        self._best = {name: tensor.clone() for name, tensor in method.state_dict().items()}
        self._best_rank = torch.full((), -torch.inf, dtype=torch.float64, device=device)
        self._history = torch.zeros(epochs, len(_CURVES), dtype=torch.float64, device=device)
        self._row = torch.zeros(1, dtype=torch.long, device=device)

    def offer(self, loss: Tensor, score: Tensor, collapsed: Tensor) -> None:
        rank = torch.sub(score, collapsed, alpha=_COLLAPSE_PENALTY)
        better = rank > self._best_rank
        torch.fmax(rank, self._best_rank, out=self._best_rank)
        for name, tensor in self._method.state_dict().items():
            torch.where(better, tensor, self._best[name], out=self._best[name])
        self._history.index_copy_(0, self._row, torch.stack([loss, score, collapsed])[None])
        self._row += 1

    def is_below(self, score: float) -> bool:
        return bool(self._best_rank.float() < score)  # as exact as the curves that set hurdles

    def first_diverged_epoch(self) -> int | None:
        broken = (~self._history.isfinite()).any(1).nonzero()
        return int(broken[0]) if len(broken) else None

    def best_epoch(self) -> int:
        _, score, collapsed = self._history.T
        return int(torch.sub(score, collapsed, alpha=_COLLAPSE_PENALTY).argmax())

    def curves(self) -> dict[str, Tensor]:
        return dict(zip(_CURVES, self._history[: int(self._row)].T.float().cpu(), strict=True))

    def restore(self) -> None:
        self._method.load_state_dict(self._best)
