from dataclasses import dataclass

import torch

import gtbench
from gtbench import Graph, param


class FeatureNoise(gtbench.Attack):
    """Adds Gaussian noise to every feature but the sensitive one.

    The noise in a column is rate times that column's standard deviation.
    """

    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):
        rate: float = param(0.5, "noise, in standard deviations of each column", min=0, max=100)

    params: Params
    worth_storing = False

    def budget(self, graph: Graph) -> gtbench.Budget:
        low, high = graph.x.aminmax(dim=0)
        if (
            self.params.rate
            and not (low < high).index_fill(0, graph.sensitive_columns, False).any()
        ):
            raise gtbench.Skip("every feature that it may change is constant")
        return gtbench.Budget(features=self.params.rate)

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        noise = torch.randn_like(graph.x)
        noise /= noise.square().mean(0).sqrt()  # so that chance cannot take it over the budget
        deviations = graph.x.std(0).index_fill(0, graph.sensitive_columns, 0)
        return gtbench.Perturbation(features=noise.mul_(self.params.rate * deviations))
