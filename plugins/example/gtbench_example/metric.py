import torch.nn.functional as F

import gtbench


class Brier(gtbench.Metric):
    """Mean squared error of the probabilities."""

    higher_is_better = False
    percent = False

    def compute(self, predictions):
        truth = F.one_hot(predictions.y, predictions.num_classes)
        return (predictions.probabilities - truth).square().sum(1).mean()
