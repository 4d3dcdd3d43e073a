from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.parts.encoder import EncoderMethod
from gtbench_zoo.parts.links import LinkSampler
from gtbench_zoo.parts.matching import Matches


class RFCGNN(EncoderMethod):
    """Splits an embedding into content and environment, guided by real counterfactual nodes.

    After Wang, Narasimhan, Yao and Zhang (2023), whose code and text were not to be had. It follows
    the closest published method, CAF (Guo et al., 2023).
    """

    @dataclass(frozen=True)
    class Params(EncoderMethod.Params):
        lr: float = param(0.003, "step size when fine-tuning")
        epochs: int = param(100, "epochs of fine-tuning")
        backbone: nn.BackboneName = param("sage")
        hidden: int = param(32, "width of both halves together", min=2)
        layers: int = param(2)
        pretraining_epochs: int = param(100, "epochs on the labels alone", min=0, max=1_000_000)
        pretraining_lr: float = param(0.003, "step size in those", above=0)
        matches: int = param(5, "counterfactuals of each kind", min=1, max=100, choices=[1, 5, 10])
        alpha: float = param(1.0, "weight of invariance", min=0, choices=[0.1, 1, 10, 50])
        beta: float = param(1.0, "weight of the halves' orthogonality", min=0, choices=[0.1, 1])
        gamma: float = param(0.0, "weight of edge reconstruction", min=0, choices=[0, 0.1, 1])

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.hidden % 2:
                raise ValueError("hidden must be even")

    needs = gtbench.Needs(sensitive=True)
    reconstruction = True
    between_every = 10

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        self.net.head = nn.Head(params.hidden // 2, graph.num_classes)

    def forward(self, graph: Graph) -> Tensor:
        weight = F.pad(self.classifier.weight, (0, self.params.hidden // 2))  # reads the content
        return self.classifier.as_logits(self.net.embed(graph, then=weight) + self.classifier.bias)

    def fit(self) -> None:
        params = self.params
        optimizer = nn.Adam(self.parameters(), params.pretraining_lr, params.weight_decay)
        for _ in range(params.pretraining_epochs):
            optimizer.minimize(super().loss())
        self.other_group = Matches(self.graph, params.matches)
        self.other_label = Matches(self.graph, params.matches, other_label=True)
        self.links = LinkSampler(self.graph.adj)

    @torch.no_grad()
    def between(self, epoch: int) -> None:
        h, logits = self.eval().net.embed(self.graph), self(self.graph)
        for matches in (self.other_group, self.other_label):
            matches.refresh(h, logits)

    def loss(self) -> Tensor:
        params, h = self.params, self.net.embed(self.graph)
        content, environment = map(nn.unit_length, h.chunk(2, dim=1))
        distance = self.other_group.distance(content) + self.other_label.distance(environment)
        loss = (
            self.cross_entropy(self.classifier(h[:, : params.hidden // 2]))
            + params.alpha * params.matches * distance
            + params.beta * (content * environment).sum(1).abs().mean()
        )
        if params.gamma:
            scores, is_link, weights = self.links.scores(h)
            loss = loss + params.gamma * (F.softplus(scores) - is_link * scores) @ weights
        return loss
