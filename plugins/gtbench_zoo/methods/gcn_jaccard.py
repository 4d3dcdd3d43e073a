from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.methods.vanilla import GCN
from gtbench_zoo.parts.similarity import Measure, natural_measure, similarities

_PUBLISHED_THRESHOLD = 0.01
_SHARE_OF_A_TABLE = 0.1


class GCNJaccard(GCN):
    """A GCN without the edges whose ends have unlike features (Wu et al., 2019).

    On words it drops edges of Jaccard similarity under 0.01. On a table, or where that would drop
    no edge, it drops the least similar tenth.
    """

    name = "gcn-jaccard"

    @dataclass(frozen=True)
    class Params(GCN.Params):
        similarity: Literal["auto", "jaccard", "cosine"] = param(
            "auto", "auto is jaccard on binary or sparse features, else cosine"
        )
        threshold: float | None = param(None, "edges less similar than this go", min=-1, max=1)
        share: float | None = param(
            None,
            "without a threshold, the share of the edges that go",
            above=0,
            below=1,
            choices=[0.02, 0.05, 0.1, 0.2, 0.3, 0.5],
        )

    params: Params
    cut: Tensor
    by_cosine: Tensor

    def __init__(self, graph: Graph, params: Params) -> None:
        super().__init__(graph, params)
        # Both are set on the training graph and saved, so that an attack cannot move them.
        self.register_buffer("cut", torch.zeros(()))
        self.register_buffer("by_cosine", torch.tensor(False))
        self._filtered: nn.Adjacency | None = None

    def fit(self) -> None:
        given = self.params.similarity
        measure = natural_measure(self.graph) if given == "auto" else given
        alike = similarities(self.graph, measure)
        self.by_cosine.fill_(measure == "cosine")
        self.cut.copy_(self.cut_for(alike, measure))
        kept = int((alike >= self.cut).sum())
        if len(alike) and kept in (0, len(alike)):
            does = "no edge, and be a plain GCN" if kept else "every edge, and be an MLP"
            raise gtbench.Skip(
                f"it would drop {does}: similarities run from {alike.min():.3g} to "
                f"{alike.max():.3g}, and the threshold is {self.cut:.3g}"
            )
        self.graph = self.filtered(self.graph)
        self._filtered = self.graph.adj

    def cut_for(self, alike: Tensor, measure: Measure) -> Tensor:
        threshold, share = self.params.threshold, self.params.share
        published = measure == "jaccard" and share is None and (alike < _PUBLISHED_THRESHOLD).any()
        if threshold is not None or published or len(alike) == 0:
            return alike.new_tensor(_PUBLISHED_THRESHOLD if threshold is None else threshold)
        cut = alike.kthvalue(1 + int((share or _SHARE_OF_A_TABLE) * len(alike))).values
        above_least = alike[alike > alike.min()]
        return cut.maximum(above_least.min()) if len(above_least) else cut

    def filtered(self, graph: Graph) -> Graph:
        with torch.no_grad():
            kept = similarities(graph, "cosine" if self.by_cosine else "jaccard") >= self.cut
        adj = graph.adj
        return graph.replace(adj=adj.with_weights(adj.weights * kept, adj.symmetric))

    def forward(self, graph: Graph) -> Tensor:
        """An adaptive attack goes through the filter, and so wastes no budget on what it drops."""
        return self.net(graph if graph.adj is self._filtered else self.filtered(graph))
