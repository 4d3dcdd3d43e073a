from dataclasses import dataclass

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.metrics.utility import Accuracy
from gtbench_zoo.parts.spectrum import laplacian_eigenvectors

_CHUNK = 2048  # nodes at once, since attention takes tokens² × hidden values for each


class NAGphormer(gtbench.Method):
    """A transformer over each node's hops of features and eigenvectors, with no fairness term.

    Chen et al., "NAGphormer: A Tokenized Graph Transformer for Node Classification in Large Graphs"
    (2023).
    """

    @dataclass(frozen=True)
    class Params(gtbench.Method.Params):
        lr: float = param(0.003)
        weight_decay: float = param(1e-5)
        epochs: int = param(200)
        hops: int = param(
            3, "tokens besides the node's own (K)", min=1, max=64, choices=[1, 2, 3, 7]
        )
        eigenvectors: int = param(
            8, "appended to the features (t)", min=0, max=256, choices=[2, 8, 15]
        )
        hidden: int = param(64, "token width", min=1, max=65_536, choices=[64, 128, 256])
        layers: int = param(1, "transformer layers", min=1, max=100, choices=[1, 2])
        heads: int = param(2, "attention heads", min=1)
        dropout: float = param(0.3, "in the transformer", min=0, below=1, choices=[0.1, 0.3, 0.5])

        def __post_init__(self) -> None:
            if self.hidden % self.heads:
                raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")

    name = "nagphormer"
    replayable = True

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        width = graph.num_features + params.eigenvectors
        self.net = nn.TokenTransformer(
            width, graph.num_classes, params.hidden, params.layers, params.heads, params.dropout
        )

    def prepare(self, graph: Graph) -> Graph:
        return self.with_tokens(graph, self.encode_structure(graph).to(graph.x))

    def relaxed(self, graph: Graph) -> Tensor:
        """With the eigenvectors of the training graph."""
        return self(
            self.with_tokens(graph, self.graph.derived["tokens"][:, 0, graph.num_features :])
        )

    def with_tokens(self, graph: Graph, structure: Tensor) -> Graph:
        hops = [torch.cat([graph.x, structure], dim=1)]
        for _ in range(self.params.hops):
            hops.append(self.next_hop(graph, hops[-1]))
        return graph.replace(derived={"tokens": torch.stack([hop.to(graph.x) for hop in hops], 1)})

    def encode_structure(self, graph: Graph) -> Tensor:
        return laplacian_eigenvectors(graph.adj, self.params.eigenvectors)

    def next_hop(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.adj.aggregate(x, "gcn")

    def forward(self, graph: Graph) -> Tensor:
        return torch.cat(
            [self.net.on_tokens(part) for part in graph.derived["tokens"].split(_CHUNK)]
        )

    def forward_on(self, nodes: Tensor) -> Tensor:
        return self.net.on_tokens(self.graph.derived["tokens"].index_select(0, nodes))

    def native_score(self) -> Tensor:
        return Accuracy().compute(self.validation())
