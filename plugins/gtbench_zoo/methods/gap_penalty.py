from dataclasses import dataclass

from torch import Tensor

import gtbench
from gtbench import param
from gtbench_zoo.parts.groups import Gap, gap_to_penalise


class GapPenalty(gtbench.BackboneMethod):
    """A backbone that is also penalised for the gap in its mean predicted probabilities.

    The simplest fair method, and so one that any other has to beat.
    """

    @dataclass(frozen=True)
    class Params(gtbench.BackboneMethod.Params):
        gap: Gap = param("sp", "parity over all nodes, or opportunity over training nodes")
        weight: float = param(1.0, "weight of the gap", min=0, search=(0.1, 10), log=True)

    needs = gtbench.Needs(sensitive=True)

    def fit(self) -> None:
        self.soft_gap = gap_to_penalise(self.graph, self.params.gap)

    def loss(self) -> Tensor:
        logits = self(self.graph)
        return self.cross_entropy(logits) + self.params.weight * self.soft_gap(logits)
