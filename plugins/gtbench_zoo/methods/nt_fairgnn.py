from dataclasses import dataclass

from torch import Tensor

from gtbench import param
from gtbench_zoo.methods.fairgnn import FairGNN


class NTFairGNN(FairGNN):
    """FairGNN for randomised groups: it uses only an estimate that allows for the noise.

    After Dai and Wang, "Learning Fair Graph Neural Networks with Limited and Private Sensitive
    Attribute Information" (2022).
    """

    @dataclass(frozen=True)
    class Params(FairGNN.Params):
        noise: float | None = param(
            None, "chance that a group was flipped, if not the attack's", min=0, below=0.5
        )

    name = "nt-fairgnn"
    reconstruction = True

    def training_groups(self) -> Tensor:
        noise = float(self.graph.group_noise) if self.params.noise is None else self.params.noise
        return self.estimate_groups(self.known_nodes(), noise)
