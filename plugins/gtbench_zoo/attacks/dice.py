from dataclasses import dataclass

import torch

import gtbench
from gtbench import Graph, param
from gtbench_zoo.attacks.edge_budget import FlipsEdges
from gtbench_zoo.attacks.labelled import GuessesLabels
from gtbench_zoo.attacks.linking import links_between
from gtbench_zoo.attacks.surrogate import Surrogate


class DICE(GuessesLabels, FlipsEdges):
    """Deletes edges within classes and connects nodes across them (Waniek et al., 2018)."""

    @dataclass(frozen=True)
    class Params(GuessesLabels.Params, FlipsEdges.Params):
        rate: float = param(0.2)

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        labels = self.labels(Surrogate(graph), graph)
        pairs, flips = graph.adj.pairs, self.flips(graph)
        within = pairs[:, labels[pairs[0]] == labels[pairs[1]]]
        removed = within[:, torch.randperm(within.shape[1])[: int((torch.rand(flips) < 0.5).sum())]]
        across = ~torch.eye(graph.num_classes, dtype=torch.bool)
        added = links_between(graph.adj, labels, across, flips - removed.shape[1])
        return gtbench.Perturbation(edges=torch.cat([removed, added], dim=1))
