"""The base of every node classifier."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from gtbench.graph.graph import Graph
from gtbench.nn.adam import Adam
from gtbench.plugin.component import Component, Needs
from gtbench.plugin.params import param


class Method(Component, nn.Module):
    """A model that gives logits for every node. Override only what makes it different.

    `__init__` must only build, so that saved weights can be loaded into a fresh instance.
    """

    @dataclass(frozen=True)
    class Params(Component.Params):
        lr: float = param(0.01, "Adam's step size", above=0, search=(1e-3, 3e-2), log=True)
        weight_decay: float = param(1e-5, "L2 penalty", min=0, search=(1e-6, 1e-2), log=True)
        epochs: int = param(300, "training epochs", min=1, max=1_000_000)

    needs: ClassVar[Needs] = Needs()
    replayable: bool = False
    """A step has fixed shapes and reads no tensor's value in Python, so a GPU can replay it."""
    ignores_edges: bool = False
    """Its predictions do not depend on the edges, so edge attacks rightly leave them unchanged."""
    between_every: int = 1
    """How many epochs pass between two calls of `between`."""

    def __init__(self, graph: Graph, params: Any) -> None:
        super().__init__(params)
        self.graph = graph

    @classmethod
    def facts(cls) -> list[str]:
        return [*cls.needs.in_words(), *["Replayed on a GPU."] * cls.replayable]

    def forward(self, graph: Graph) -> Tensor:
        """Logits, nodes × classes, for any graph on these nodes, attacked ones included."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(graph)")

    def loss(self) -> Tensor:
        """What a step minimises."""
        return self.cross_entropy(self(self.graph))

    def step(self) -> Tensor | None:
        """One epoch of training. Returns the loss, for the learning curve."""
        return self.optimizer.minimize(self.loss())

    def fit(self) -> None:
        """Training that comes before the epochs or, in a method without parameters, is all."""

    def between(self, epoch: int) -> None:
        """Work before `epoch` that cannot be replayed. It must write into existing tensors."""

    def native_score(self) -> Tensor | None:
        """The authors' own checkpoint rule, higher being better; used under `--select native`."""
        return None

    @cached_property
    def optimizer(self) -> Adam:
        return Adam(self.parameters(), self.params.lr, self.params.weight_decay)

    def cross_entropy(self, logits: Tensor, nodes: Tensor | None = None) -> Tensor:
        """The mean loss of all nodes' `logits` on `nodes`, by default the training nodes."""
        nodes = self.graph.train_nodes if nodes is None else nodes
        return F.cross_entropy(logits.index_select(0, nodes), self.graph.y.index_select(0, nodes))
