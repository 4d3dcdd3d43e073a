from dataclasses import dataclass

import torch
from torch import Tensor

import gtbench
from gtbench import nn, param
from gtbench_zoo.parts.groups import groups_of


class FairDrop(gtbench.BackboneMethod):
    """Trains on samples of the edges that favour those between groups (Spinelli et al., 2021)."""

    @dataclass(frozen=True)
    class Params(gtbench.BackboneMethod.Params):
        delta: float = param(
            0.16,
            "edges are kept with chance 1/2 + delta between groups, 1/2 - delta within",
            min=0,
            max=0.5,
            choices=[0, 0.16, 0.25, 0.4, 0.5],
        )

    name = "fairdrop"
    needs = gtbench.Needs(sensitive=True)
    between_every = 10

    def fit(self) -> None:
        first, second = groups_of(self.graph)[self.graph.adj.pairs]
        lean = torch.where(first == second, self.params.delta, -self.params.delta)
        self.views = nn.EdgeViews(self.graph.adj, 0.5 + lean * ((first >= 0) & (second >= 0)))
        self.sample = self.views.draw()

    def between(self, epoch: int) -> None:
        self.sample.weights.copy_(self.views.draw().weights)

    def loss(self) -> Tensor:
        # A new Adjacency, because one keeps what it has computed from its weights.
        adj = self.sample.with_weights(self.sample.weights, symmetric=True)
        return self.cross_entropy(self(self.graph.replace(adj=adj)))
