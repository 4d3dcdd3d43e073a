from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.parts.deeprobust_recipe import Records

_TINY = 1e-8


class RGCN(gtbench.Method):
    """Hidden states are Gaussians, and uncertain nodes are listened to less (Zhu et al., 2019).

    It trains on samples and predicts with the mean.
    """

    @dataclass(frozen=True)
    class Params(gtbench.Method.Params):
        weight_decay: float = param(0.0, choices=[0, 5e-4])
        epochs: int = param(200)
        hidden: int = param(
            32, "units in each branch", min=1, max=65_536, choices=[16, 32, 64, 128]
        )
        dropout: float = param(0.6, "before each layer", min=0, below=1, choices=[0.3, 0.6])
        gamma: float = param(1.0, "how much variance lowers attention", min=0, choices=[0.5, 1, 2])
        beta1: float = param(5e-4, "weight of the KL term", min=0, search=(1e-5, 1e-3), log=True)
        beta2: float = param(5e-4, "L2 penalty on the first layer", min=0)

    params: Params
    replayable = True

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        # Each holds the weights of the mean, and then those of the variance.
        self.first = torch.nn.Parameter(torch.empty(2, params.hidden, graph.num_features))
        self.second = torch.nn.Parameter(torch.empty(2, graph.num_classes, params.hidden))
        for weight in (*self.first.data, *self.second.data):
            torch.nn.init.xavier_uniform_(weight)
        self.dropout = nn.Dropout(params.dropout)
        self.records = Records()

    def first_layer(self, graph: Graph) -> tuple[Tensor, Tensor]:
        features = graph.features
        if self.training and features.sparse is not None:
            features = features.with_entries(self.dropout(features.sparse.weights))
        elif self.training:
            features = nn.Features(self.dropout(graph.x))
        mean, variance = features.project(self.first.flatten(0, 1)).chunk(2, dim=1)
        return F.elu(mean), variance.relu()

    def aggregate(self, mean: Tensor, variance: Tensor, adj: nn.Adjacency) -> tuple[Tensor, Tensor]:
        attention = (-self.params.gamma * variance).exp()
        inverse = (adj.degrees() + 1).reciprocal()[:, None]
        spread = inverse * adj.aggregate(inverse * variance * attention * attention, "sum")
        return adj.aggregate(mean * attention, "gcn"), spread

    def output(self, hidden: tuple[Tensor, Tensor], adj: nn.Adjacency) -> tuple[Tensor, Tensor]:
        mean, variance = (
            F.linear(self.dropout(h), weight)
            for h, weight in zip(self.aggregate(*hidden, adj), self.second, strict=True)
        )
        return self.aggregate(F.elu(mean), variance.relu(), adj)

    def forward(self, graph: Graph) -> Tensor:
        return self.output(self.first_layer(graph), graph.adj)[0]

    def loss(self) -> Tensor:
        hidden_mean, hidden_variance = hidden = self.first_layer(self.graph)
        mean, variance = self.output(hidden, self.graph.adj)
        sample = mean + torch.randn_like(mean) * (variance + _TINY).sqrt()
        divergence = hidden_mean.square() + hidden_variance - (hidden_variance + _TINY).log()
        return (
            self.cross_entropy(sample)
            + self.params.beta1 * divergence.mean(1).sum() / 2
            + self.params.beta2 * self.first.square().sum()
        )

    def native_score(self) -> Tensor:
        return self.records(self.validation())
