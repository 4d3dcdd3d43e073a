"""DeepRobust's checkpoint rule, which the defences that it implements share."""

import torch
from torch import Tensor

from gtbench import Graph, Predictions
from gtbench_zoo.methods.vanilla import GCN
from gtbench_zoo.metrics.utility import Accuracy, LogLoss


class Records(torch.nn.Module):
    """Counts the epochs in which validation loss or accuracy set a record, so the last one wins."""

    best: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("best", torch.full((2,), -torch.inf), persistent=False)
        self.register_buffer("count", torch.zeros(()), persistent=False)

    def forward(self, validation: Predictions) -> Tensor:
        scores = torch.stack([-LogLoss().compute(validation), Accuracy().compute(validation)])
        scores = scores.to(self.best)
        self.count += (scores > self.best).any()
        torch.maximum(self.best, scores, out=self.best)
        return self.count + 0 * scores[0]  # NaN, if the loss is


class DeepRobustGCN(GCN):
    """The base of defences that change what a GCN sees."""

    def __init__(self, graph: Graph, params: GCN.Params) -> None:
        super().__init__(graph, params)
        self.records = Records()

    def native_score(self) -> Tensor:
        return self.records(self.validation())
