from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import gtbench
from gtbench import Graph, param
from gtbench_zoo.parts.groups import Gap, groups_of

_WINDOWS = 501
_COST_OF_MISSING = 1000  # far above any gain in balanced accuracy


class Threshold(gtbench.BackboneMethod):
    """A backbone with a decision threshold for each group, fitted on the validation nodes.

    The thresholds give the highest balanced accuracy at which the gap is within the tolerance, in
    the manner of Hardt, Price and Srebro (2016) but without randomised decisions.
    """

    @dataclass(frozen=True)
    class Params(gtbench.BackboneMethod.Params):
        gap: Gap = param("sp", "equal positive rates, or equal true positive rates")
        tolerance: float = param(
            0.01, "largest gap on validation nodes", min=0, max=1, search=(0, 0.1)
        )

    needs = gtbench.Needs(sensitive=True, two_classes=True)
    predicts_with_groups = True
    thresholds: Tensor

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        self.register_buffer("thresholds", torch.zeros(1 + graph.num_groups))  # 0 is for unknown

    def forward(self, graph: Graph) -> Tensor:
        thresholds = self.thresholds.index_select(0, groups_of(graph) + 1)
        return self.net(graph) - F.pad(thresholds[:, None], (1, 0))

    @torch.no_grad()
    def finish(self) -> None:
        seen = self.validation()
        margins, positive = seen.logits[:, 1] - seen.logits[:, 0], seen.y == 1
        # What predicting a node positive adds to the balanced accuracy.
        gains = torch.where(positive, 0.5 / positive.sum(), -0.5 / (~positive).sum())
        counted = positive if self.params.gap == "eo" else torch.ones_like(positive)
        # Groups interact only through the window that all their rates must share.
        lowest = torch.linspace(0, 1, _WINDOWS, device=margins.device)[:, None]
        choices, total = {}, torch.zeros_like(lowest[:, 0])
        for group in range(self.graph.num_groups):
            own = seen.sensitive == group
            if counted[own].any():
                cuts, rates, gain = _cuts(margins[own], counted[own], gains[own])
                missed = (lowest - rates).relu() + (rates - lowest - self.params.tolerance).relu()
                best = (gain - _COST_OF_MISSING * missed).max(1)
                choices[group], total = cuts[best.indices], total + best.values
        for group, cuts in choices.items():
            self.thresholds[group + 1] = cuts[total.argmax()]


def _cuts(margins: Tensor, counted: Tensor, gains: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Every threshold that makes a difference, with the rate and the gain that it gives."""
    ordered, order = margins.sort(descending=True)
    above, below = torch.cat([ordered[:1] + 2, ordered]), torch.cat([ordered, ordered[-1:] - 2])
    rates, gain = (F.pad(each[order].cumsum(0), (1, 0)) for each in (counted, gains))
    distinct = above > below
    return ((above + below) / 2)[distinct], (rates / counted.sum())[distinct], gain[distinct]
