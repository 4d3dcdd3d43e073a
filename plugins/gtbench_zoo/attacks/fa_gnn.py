from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, param
from gtbench_zoo.attacks.edge_budget import FlipsEdges
from gtbench_zoo.attacks.linking import links_between
from gtbench_zoo.attacks.surrogate import Surrogate
from gtbench_zoo.parts.groups import groups_of

_KINDS = ("y0s0", "y0s1", "y1s0", "y1s1")
_PARTNER = {"dd": 0b11, "de": 0b10, "ed": 0b01, "ee": 0b00}


class FAGNN(FlipsEdges):
    """Widens the parity gap by linking nodes of one class and group to those of another.

    Hussain et al., "Adversarial Inter-Group Link Injection Degrades the Fairness of GNNs" (2022).
    """

    name = "fa-gnn"

    @dataclass(frozen=True)
    class Params(FlipsEdges.Params):
        mode: Literal["evasion", "poisoning"] = param("poisoning")
        strategy: Literal["dd", "de", "ed", "ee"] = param(
            "dd", "whether the partners' class, and then their group, is different or equal"
        )
        subject: Literal["auto", "y0s0", "y0s1", "y1s0", "y1s1"] = param(
            "auto", "the class and group that is linked; auto tries each on the surrogate"
        )

    params: Params
    needs = gtbench.Needs(two_groups=True, two_classes=True)

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        groups, partner = groups_of(graph), _PARTNER[self.params.strategy]
        kinds = (2 * Surrogate(graph).labels + groups).where(groups >= 0, len(_KINDS))
        subjects = sorted({min(kind, kind ^ partner) for kind in range(len(_KINDS))})
        if self.params.subject != "auto":
            subjects = [_KINDS.index(self.params.subject)]
        candidates = []
        for subject in subjects:
            allowed = torch.zeros(len(_KINDS) + 1, len(_KINDS) + 1, dtype=torch.bool)
            allowed[subject, subject ^ partner] = allowed[subject ^ partner, subject] = True
            try:
                candidates.append(links_between(graph.adj, kinds, allowed, self.flips(graph)))
            except gtbench.Skip:
                if not candidates and subject == subjects[-1]:
                    raise
        # The wrong subject would first close the gap that the graph already has.
        return gtbench.Perturbation(edges=max(candidates, key=lambda new: _gap_with(new, graph)))


def _gap_with(links: Tensor, graph: Graph) -> float:
    """The surrogate's parity gap on the validation nodes."""
    nodes = graph.val_nodes
    positive = Surrogate(graph.replace(adj=graph.adj.flipped(links))).predicted[nodes].double()
    first, second = (positive[groups_of(graph)[nodes] == group].mean() for group in (0, 1))
    return float((first - second).abs().nan_to_num())
