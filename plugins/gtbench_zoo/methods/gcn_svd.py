from dataclasses import dataclass

from torch import Tensor

from gtbench import Graph, param
from gtbench_zoo.methods.vanilla import GCN
from gtbench_zoo.parts.operator import with_operator
from gtbench_zoo.parts.spectrum import adjacency_eigenvectors


class GCNSVD(GCN):
    """A GCN on the best low-rank approximation of the adjacency matrix (Entezari et al., 2020).

    The approximation stays factored, so memory grows with nodes × rank.
    """

    name = "gcn-svd"

    @dataclass(frozen=True)
    class Params(GCN.Params):
        rank: int = param(
            50, "eigenvectors kept", min=1, max=2000, choices=[5, 10, 15, 50, 100, 200]
        )

    params: Params

    def prepare(self, graph: Graph) -> Graph:
        basis = adjacency_eigenvectors(graph.adj, self.params.rank).to(graph.x)
        image, transposed = graph.adj @ basis, basis.T.contiguous()
        low_rank = with_operator(graph, lambda h: image @ (transposed @ h))
        return low_rank.replace(derived={"basis": basis})

    def relaxed(self, graph: Graph) -> Tensor:
        """A flip counts as far as either of its ends lies in the training graph's eigenspace."""
        basis, adj = self.graph.derived["basis"], graph.adj

        def times(h: Tensor) -> Tensor:
            inside = basis @ (basis.T @ h)
            return adj @ inside + basis @ (basis.T @ (adj @ (h - inside)))

        return self.net(with_operator(graph, times))
