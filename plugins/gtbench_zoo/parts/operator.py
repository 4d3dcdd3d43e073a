"""A matrix that is known only by its products, for layers to aggregate over."""

from collections.abc import Callable

from torch import Tensor

from gtbench import Graph, nn

_LEAST_DEGREE = 0.1  # with the self-loop


class Operator(nn.Adjacency):
    """Stands where a graph's edges were. It serves the GCN, GraphSAGE and GIN layers."""

    def __init__(self, graph: Graph, times: Callable[[Tensor], Tensor]) -> None:
        super().__init__(graph.adj.pattern, graph.adj.weights.detach())
        self._times = times
        self._degrees = times(graph.x.new_ones(graph.num_nodes, 1))[:, 0]

    @property
    def varies(self) -> bool:
        return self._degrees.requires_grad

    def degrees(self) -> Tensor:
        # A matrix with negative entries can have a degree whose root does not exist.
        return self._degrees.clamp(min=_LEAST_DEGREE - 1)

    def __matmul__(self, x: Tensor) -> Tensor:
        return self._times(x)


def with_operator(graph: Graph, times: Callable[[Tensor], Tensor]) -> Graph:
    return graph.replace(adj=Operator(graph, times))
