"""The model that a transfer attack trains for itself, on the training labels alone."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gtbench import Graph, nn

HIDDEN = 16
_EPOCHS = 200


def propagate(adj: nn.Adjacency, h: Tensor) -> Tensor:
    return adj.aggregate(adj.aggregate(h, "gcn"), "gcn")


def initial_weights(graph: Graph) -> tuple[Tensor, Tensor]:
    """features × hidden and hidden × classes, drawn as DeepRobust draws them."""
    first, second = (
        graph.x.new_empty(fan_in, fan_out).uniform_(-(fan_out**-0.5), fan_out**-0.5)
        for fan_in, fan_out in ((graph.num_features, HIDDEN), (HIDDEN, graph.num_classes))
    )
    return first, second


class Surrogate:
    """A two-layer GCN without ReLU or biases."""

    def __init__(self, graph: Graph) -> None:
        self._graph, nodes = graph, graph.train_nodes
        seen, y = propagate(graph.adj, graph.x)[nodes], graph.y[nodes]
        first, second = (weight.requires_grad_() for weight in initial_weights(graph))
        optimizer = nn.Adam([first, second], lr=0.01, weight_decay=5e-4)
        for _ in range(_EPOCHS):
            optimizer.minimize(F.cross_entropy(seen @ first @ second, y))
        self.messages = graph.features.project((first @ second).detach().T)
        """Each node's logits before they are propagated."""

    @cached_property
    def predicted(self) -> Tensor:
        return propagate(self._graph.adj, self.messages).argmax(1)

    @property
    def labels(self) -> Tensor:
        """Its predictions, but the true labels of the training nodes."""
        return torch.where(self._graph.train_mask, self._graph.y, self.predicted)
