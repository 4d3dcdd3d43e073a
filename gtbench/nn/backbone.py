"""The standard networks, at any depth."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from gtbench.graph.graph import Graph
from gtbench.nn.dropout import Dropout
from gtbench.nn.layers import DenseLayer, GATLayer, GCNLayer, GINLayer, Layer, SAGELayer

BackboneName = Literal["mlp", "gcn", "sage", "gin", "gat"]


class Backbone(nn.Module):
    """Layers of one kind with ReLU and dropout between them: `backbone(graph)` gives the outputs.

    Only GAT's hidden layers have several `heads`.
    """

    def __init__(
        self,
        kind: BackboneName,
        in_channels: int,
        hidden: int,
        out_channels: int,
        layers: int = 2,
        dropout: float = 0.5,
        heads: int = 4,
    ) -> None:
        super().__init__()
        widths = [in_channels, *[hidden] * (layers - 1), out_channels]
        self.layers = nn.ModuleList(
            _layer(kind, fan_in, fan_out, hidden, heads if depth < layers else 1)
            for depth, (fan_in, fan_out) in enumerate(pairwise(widths), start=1)
        )
        self.dropouts = nn.ModuleList(Dropout(dropout) for _ in range(layers - 1))

    def forward(self, graph: Graph) -> Tensor:
        first, *others = self.layers
        h = first(graph.features, graph.adj)
        for dropout, layer in zip(self.dropouts, others, strict=True):
            assert isinstance(dropout, Dropout)
            h = layer(dropout.after_relu_(h), graph.adj)
        return h

    def input_weights(self) -> Tensor:
        """The rows by which the first layer multiplies the features."""
        first = self.layers[0]
        assert isinstance(first, Layer)
        return first.input_weights()

    @contextmanager
    def shared_dropout(self) -> Iterator[None]:
        """Every pass inside the block drops the same units."""
        with ExitStack() as stack:
            for module in self.modules():
                if isinstance(module, Dropout):
                    stack.enter_context(module.holding_mask())
            yield


def _layer(kind: BackboneName, fan_in: int, fan_out: int, hidden: int, heads: int) -> Layer:
    if kind == "gin":
        return GINLayer(fan_in, fan_out, hidden)
    if kind == "gat":
        return GATLayer(fan_in, fan_out, heads)
    return {"mlp": DenseLayer, "gcn": GCNLayer, "sage": SAGELayer}[kind](fan_in, fan_out)
