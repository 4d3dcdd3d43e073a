"""The base of attacks that flip a share of the edges."""

from dataclasses import dataclass

import gtbench
from gtbench import Graph, param
from gtbench_zoo.attacks.shares import require_some, share_of


class FlipsEdges(gtbench.Attack):
    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):
        rate: float = param(0.05, "pairs flipped, as a share of the edges", min=0, max=1)

    def budget(self, graph: Graph) -> gtbench.Budget:
        among = f"the graph's {graph.num_edges} edges"
        return gtbench.Budget(edges=require_some(self.flips(graph), self.params.rate, among))

    def flips(self, graph: Graph) -> int:
        return share_of(self.params.rate, graph.num_edges)
