from dataclasses import dataclass
from typing import Literal

import torch

import gtbench
from gtbench import Graph, param
from gtbench_zoo.attacks.edge_budget import FlipsEdges
from gtbench_zoo.attacks.linking import links_between
from gtbench_zoo.attacks.surrogate import Surrogate


class DICE(FlipsEdges):
    """Deletes edges within classes and connects nodes across them (Waniek et al., 2018)."""

    @dataclass(frozen=True)
    class Params(FlipsEdges.Params):
        rate: float = param(0.2)
        labels: Literal["predicted", "oracle"] = param(
            "predicted", "a surrogate's labels, or the true ones of the test nodes too"
        )

        def __post_init__(self) -> None:
            if self.labels == "oracle" and self.mode == "poisoning":
                raise ValueError("labels=oracle would leak test labels into a poisoned graph")

    params: Params

    def __init__(self, params: Params | None = None) -> None:
        super().__init__(params)
        self.reads_test_labels = self.params.labels == "oracle"

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        labels, pairs, flips = Surrogate(graph).labels, graph.adj.pairs, self.flips(graph)
        if self.reads_test_labels:
            labels = graph.y.where(graph.y >= 0, labels)
        within = pairs[:, labels[pairs[0]] == labels[pairs[1]]]
        removed = within[:, torch.randperm(within.shape[1])[: int((torch.rand(flips) < 0.5).sum())]]
        across = ~torch.eye(graph.num_classes, dtype=torch.bool)
        added = links_between(graph.adj, labels, across, flips - removed.shape[1])
        return gtbench.Perturbation(edges=torch.cat([removed, added], dim=1))
