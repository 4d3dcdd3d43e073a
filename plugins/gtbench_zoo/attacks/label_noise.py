from dataclasses import dataclass
from typing import Literal

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.attacks.shares import choose, require_some, share_of


class LabelNoise(gtbench.Attack):
    """Gives a share of the known labels another class, before training.

    Validation labels are as noisy as training labels, unless validation=false. Test labels stay.
    """

    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):
        mode: Literal["poisoning"] = param("poisoning")
        rate: float = param(0.2, "share of the labels that change", min=0, max=1)
        validation: bool = param(True, "validation labels change too")

    params: Params

    def budget(self, graph: Graph) -> gtbench.Budget:
        sets = [graph.train_nodes, *[graph.val_nodes] * self.params.validation]
        changes = sum(share_of(self.params.rate, len(nodes)) for nodes in sets)
        among = f"the {len(graph.train_nodes)} training labels"
        return gtbench.Budget(labels=require_some(changes, self.params.rate, among))

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        chosen = choose(graph.train_mask, self.params.rate)
        if self.params.validation:
            chosen |= choose(graph.val_mask, self.params.rate)
        return gtbench.Perturbation(labels=nn.reassign(graph.y, chosen, graph.num_classes))
