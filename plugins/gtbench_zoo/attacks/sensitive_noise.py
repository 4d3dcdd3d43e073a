import math
from dataclasses import dataclass
from typing import Literal

import torch

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.attacks.shares import choose, require_some, share_of

_DEFAULT_RATE = 0.2


class SensitiveNoise(gtbench.Attack):
    """Moves nodes to another group, in the features too. Gaps are scored on the true groups.

    Give either a rate (0.2 if neither is given) or a privacy budget epsilon. With epsilon each node
    changes on its own, by randomised response: with probability 1 / (e^epsilon + 1) for two groups.
    """

    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):
        mode: Literal["evasion", "poisoning"] = param("poisoning")
        rate: float | None = param(None, "share of the nodes that change group", min=0, max=1)
        epsilon: float | None = param(None, "budget of local differential privacy", min=0, max=100)
        balanced: bool = param(False, "the rate holds within each group")

        def __post_init__(self) -> None:
            if self.epsilon is not None and (self.rate is not None or self.balanced):
                raise ValueError("give epsilon without rate and balanced")

    params: Params
    needs = gtbench.Needs(sensitive=True)

    @property
    def rate(self) -> float:
        return _DEFAULT_RATE if self.params.rate is None else self.params.rate

    def budget(self, graph: Graph) -> gtbench.Budget:
        assert graph.sensitive is not None
        known = int((graph.sensitive >= 0).sum())
        by_chance = self.params.epsilon is not None
        return gtbench.Budget(groups=known if by_chance else share_of(self.rate, known))

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        groups, others = graph.sensitive, graph.num_groups - 1
        assert groups is not None
        chance = self.rate
        if self.params.epsilon is not None:
            chance = others / (math.exp(self.params.epsilon) + others)
            chosen = torch.rand(len(groups)) < chance
        elif self.params.balanced:
            each = [choose(groups == group, self.rate) for group in range(graph.num_groups)]
            chosen = torch.stack(each).any(0)
        else:
            chosen = choose(groups >= 0, self.rate)
        if self.params.epsilon is None:
            require_some(int(chosen.sum()), self.rate, "the nodes that it may move")
        return gtbench.Perturbation(
            groups=nn.reassign(groups, chosen, graph.num_groups), group_noise=torch.tensor(chance)
        )
