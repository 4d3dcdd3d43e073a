"""The backbones, trained on cross-entropy alone."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

import gtbench
from gtbench import param


class Vanilla(gtbench.BackboneMethod):
    def native_score(self) -> Tensor:
        return -self.cross_entropy(self(self.graph), self.graph.val_nodes)


class MLP(Vanilla):
    """A multilayer perceptron, which ignores the edges."""

    @dataclass(frozen=True)
    class Params(Vanilla.Params):
        backbone: Literal["mlp"] = param("mlp")


class GCN(Vanilla):
    """Graph convolutional network (Kipf and Welling, 2017)."""

    @dataclass(frozen=True)
    class Params(Vanilla.Params):
        backbone: Literal["gcn"] = param("gcn")


class SAGE(Vanilla):
    """GraphSAGE with the mean aggregator (Hamilton, Ying and Leskovec, 2017)."""

    @dataclass(frozen=True)
    class Params(Vanilla.Params):
        backbone: Literal["sage"] = param("sage")


class GIN(Vanilla):
    """Graph isomorphism network (Xu et al., 2019)."""

    @dataclass(frozen=True)
    class Params(Vanilla.Params):
        backbone: Literal["gin"] = param("gin")


class GAT(Vanilla):
    """Graph attention network (Veličković et al., 2018)."""

    @dataclass(frozen=True)
    class Params(Vanilla.Params):
        backbone: Literal["gat"] = param("gat")
