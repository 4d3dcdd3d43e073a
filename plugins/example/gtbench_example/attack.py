from dataclasses import dataclass

import gtbench


class CutHubs(gtbench.Attack):
    """Removes the edges whose ends have the highest degrees."""

    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):  # mode is inherited
        rate: float = gtbench.param(0.1, "share of the edges that go", min=0, max=1)

    def budget(self, graph):
        return gtbench.Budget(edges=int(self.params.rate * graph.num_edges))

    def perturb(self, graph):
        pairs = graph.adj.pairs
        busiest = graph.adj.degrees()[pairs].sum(0).topk(self.budget(graph).edges).indices
        return gtbench.Perturbation(edges=pairs[:, busiest])
