from dataclasses import dataclass

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, param
from gtbench_zoo.methods.nagphormer import NAGphormer
from gtbench_zoo.metrics.fairness import SPGap
from gtbench_zoo.metrics.utility import Accuracy
from gtbench_zoo.parts.groups import groups_of, one_hot
from gtbench_zoo.parts.spectrum import adjacency_eigenvectors

_EPOCHS_BEFORE_SELECTION = 10


class FairGT(NAGphormer):
    """NAGphormer's network on tokens that sum a node's group instead of its neighbours.

    Luo et al., "FairGT: A Fairness-aware Graph Transformer" (2024). It has no fairness loss, and
    sees the edges only through the adjacency matrix's leading eigenvectors.
    """

    @dataclass(frozen=True)
    class Params(NAGphormer.Params):
        # Each hop multiplies the tokens by the size of a group.
        hops: int = param(2, max=3, choices=[1, 2, 3])

    name = "fairgt"
    needs = gtbench.Needs(sensitive=True)
    predicts_with_groups = True

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        self.ignores_edges = params.eigenvectors == 0
        self.epochs_judged = torch.zeros((), device=graph.device)

    def encode_structure(self, graph: Graph) -> Tensor:
        return adjacency_eigenvectors(graph.adj, self.params.eigenvectors)

    def next_hop(self, graph: Graph, x: Tensor) -> Tensor:
        """The sum over the other nodes of a node's group."""
        members, x = one_hot(groups_of(graph), graph.num_groups).double(), x.double()
        return members.T @ (members @ x) - members.sum(0)[:, None] * x

    def native_score(self) -> Tensor:
        """Accuracy minus the parity gap, passing over the first epochs and any without a gap."""
        seen = self.validation()
        gap = SPGap().compute(seen).nan_to_num()
        passed_over = (self.epochs_judged.add_(1) <= _EPOCHS_BEFORE_SELECTION) | (gap == 0)
        return Accuracy().compute(seen) - gap - 2 * passed_over
