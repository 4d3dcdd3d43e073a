from dataclasses import dataclass

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.parts.groups import Gap, groups_of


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
        return nn.with_thresholds(self.net(graph), groups_of(graph), self.thresholds)

    def fit(self) -> None:
        nodes = self.graph.val_nodes
        y, groups = self.graph.y[nodes], groups_of(self.graph)[nodes]
        counted = groups[y == 1] if self.params.gap == "eo" else groups
        if len(counted[counted >= 0].unique()) < 2:
            kind = "positive validation" if self.params.gap == "eo" else "validation"
            raise gtbench.Skip(f"its thresholds need {kind} nodes of two groups")

    @torch.no_grad()
    def finish(self) -> None:
        seen, groups = self.validation(), groups_of(self.graph)[self.graph.val_nodes]
        counted = seen.y == 1 if self.params.gap == "eo" else torch.ones_like(seen.y).bool()
        margins, tolerance = seen.logits.diff()[:, 0], self.params.tolerance
        self.thresholds.copy_(
            nn.group_thresholds(margins, seen.y, groups, seen.num_groups, counted, tolerance)
        )
