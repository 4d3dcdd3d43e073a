from dataclasses import dataclass

from torch import Tensor

from gtbench_zoo.methods.fairgnn import FairGNN
from gtbench_zoo.parts.groups import flip_chance, noise_param


class NTFairGNN(FairGNN):
    """FairGNN for randomised groups: it uses only an estimate that allows for the noise.

    After Dai and Wang, "Learning Fair Graph Neural Networks with Limited and Private Sensitive
    Attribute Information" (2022).
    """

    @dataclass(frozen=True)
    class Params(FairGNN.Params):
        noise: float | None = noise_param()

    name = "nt-fairgnn"
    reconstruction = True

    def training_groups(self) -> Tensor:
        noise = flip_chance(self.graph, self.params.noise)
        return self.estimate_groups(self.known_nodes(), noise)
