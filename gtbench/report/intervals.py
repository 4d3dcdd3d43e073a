"""Intervals from a bootstrap over seeds and test nodes, paired between methods."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gtbench.plugin.metric import CountMetric, GapMetric
from gtbench.plugin.predictions import Predictions

DRAWS = 1000
LEVEL = 0.95
_VALUES_AT_ONCE = 2**22

Runs = Mapping[int, Predictions]


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


class Bootstrap:
    """Resamples of seeds and nodes that all methods share. Their runs must score the same nodes."""

    def __init__(self, methods: Mapping[str, Runs]) -> None:
        self._methods = methods
        runs = [(name, seed) for name in methods for seed in methods[name]]
        cells = torch.stack([methods[name][seed].cells for name, seed in runs], dim=1).numpy()
        # Nodes that every run treats alike are interchangeable, and most are like many others.
        whole_rows = np.dtype((np.void, cells.shape[1] * cells.itemsize))
        _, first, sizes = np.unique(cells.view(whole_rows), return_index=True, return_counts=True)
        times = np.random.default_rng(0).multinomial(len(cells), sizes / len(cells), DRAWS)
        self._times = torch.from_numpy(times.T.astype(np.float32, order="C"))
        self._cells = dict(zip(runs, torch.from_numpy(cells[first]).T, strict=True))

    def difference(self, metric: CountMetric, method: str, baseline: str) -> Interval | None:
        """The method's mean minus the baseline's, over the seeds that both have."""
        seeds = sorted(self._methods[method].keys() & self._methods[baseline].keys())
        if not seeds:
            return None
        ours, theirs = (self._mean(metric.from_counts, name, seeds) for name in (method, baseline))
        low, high = _percentiles(ours[1] - theirs[1], LEVEL)
        return _interval(ours[0] - theirs[0], low, high)

    def gap(self, metric: GapMetric, method: str) -> Interval | None:
        """The gap that persists across seeds. Its interval is the signed gap's, folded at zero."""

        def signed(counts: Tensor) -> Tensor:
            rates = metric.group_rates(counts)
            first, second = torch.triu_indices(rates.shape[-2], rates.shape[-2], 1)
            return (rates[..., first, :] - rates[..., second, :]).flatten(-2)

        estimate, draws = self._mean(signed, method, sorted(self._methods[method]))
        # The largest of several differences gets Bonferroni's correction.
        low, high = _percentiles(draws, 1 - (1 - LEVEL) / len(estimate))
        nearest = torch.maximum(low, -high).clamp(min=0)
        return _interval(estimate.abs().max(), nearest.max(), torch.maximum(-low, high).max())

    def _mean(
        self, statistic: Callable[[Tensor], Tensor], method: str, seeds: list[int]
    ) -> tuple[Tensor, Tensor]:
        """The statistic's mean over seeds, as observed and in each resample."""
        chances = np.full(len(seeds), 1 / len(seeds))
        times = torch.from_numpy(np.random.default_rng(1).multinomial(len(seeds), chances, DRAWS))
        observed = torch.stack([statistic(self._methods[method][seed].counts) for seed in seeds])
        draws = torch.stack([self._resampled(statistic, method, seed) for seed in seeds])
        return observed.mean(0), torch.einsum("ds,sd...->d...", times.to(draws), draws) / len(seeds)

    def _resampled(self, statistic: Callable[[Tensor], Tensor], method: str, seed: int) -> Tensor:
        observed = self._methods[method][seed].counts
        values = []
        for times in self._times.split(max(1, _VALUES_AT_ONCE // observed.numel()), dim=1):
            counts = times.new_zeros(observed.numel(), times.shape[1])
            counts.index_add_(0, self._cells[method, seed], times)
            values.append(statistic(counts.T.reshape(-1, *observed.shape)))
        return torch.cat(values)


def _percentiles(draws: Tensor, level: float) -> tuple[Tensor, Tensor]:
    tail = (1 - level) / 2
    return draws.nanquantile(tail, dim=0), draws.nanquantile(1 - tail, dim=0)


def _interval(estimate: Tensor, low: Tensor, high: Tensor) -> Interval | None:
    ends = torch.stack([estimate.double(), low.double(), high.double()])
    return None if ends.isnan().any() else Interval(*ends.tolist())


def noise_floor(metric: GapMetric, predictions: Predictions) -> float:
    """The mean gap, on these nodes, of a classifier that guesses and so is perfectly fair."""
    nodes = predictions.counts.sum(-1).numpy().astype(np.int64)
    shares = nodes.sum(0) / nodes.sum()
    draws = max(10, min(DRAWS, _VALUES_AT_ONCE // predictions.counts.numel()))
    guesses = np.random.default_rng(2).multinomial(nodes, shares, (draws, *nodes.shape))
    return float(metric.from_counts(torch.from_numpy(guesses).double()).mean())
