import itertools

import fairlearn.metrics as fair
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import gtbench
from gtbench.plugin.registry import installed


def measure(name, predictions):
    return installed().find("metric", name).load()().measure(predictions)


def random_predictions(classes, groups, seed):
    generator = torch.Generator().manual_seed(seed)
    every_cell = torch.tensor(list(itertools.product(range(classes), range(groups))))
    extra = every_cell[torch.randint(len(every_cell), (80,), generator=generator)]
    y, sensitive = torch.cat([every_cell, extra]).T
    logits = torch.randn(len(y), classes, generator=generator) + torch.eye(classes)[y]
    logits[-10:] = logits[0]  # ties
    return gtbench.Predictions(logits, y, sensitive, groups)


@given(st.integers(2, 5), st.integers(0, 1000))
def test_utility_equals_scikit_learn(classes, seed):
    predictions = random_predictions(classes, 2, seed)
    y, p = predictions.y.numpy(), predictions.logits.double().softmax(1).numpy()
    predicted, binary = p.argmax(1), classes == 2
    expected = {
        "accuracy": sk.accuracy_score(y, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
        "f1": sk.f1_score(y, predicted, average="binary" if binary else "macro"),
        "auroc": sk.roc_auc_score(y, p[:, 1] if binary else p, multi_class="ovr"),
        "log_loss": sk.log_loss(y, p),
    }
    if binary:
        expected["positive_rate"] = fair.selection_rate(y, predicted)
    assert {name: measure(name, predictions) for name in expected} == pytest.approx(expected)


@settings(max_examples=12)
@given(st.integers(2, 4), st.integers(2, 4), st.integers(0, 1000))
def test_gaps_equal_fairlearn(classes, groups, seed):
    predictions = random_predictions(classes, groups, seed)
    y, predicted = predictions.y.numpy(), predictions.predicted.numpy()
    oracles = {
        "sp_gap": fair.demographic_parity_difference,
        "eo_gap": fair.equal_opportunity_difference,
        "odds_gap": fair.equalized_odds_difference,
    }
    for name, oracle in oracles.items():
        expected = max(
            oracle(
                1 * (y == c), 1 * (predicted == c), sensitive_features=predictions.sensitive.numpy()
            )
            for c in ([1] if classes == 2 else range(classes))
        )
        assert measure(name, predictions) == pytest.approx(expected)


def test_nodes_of_unknown_group_count_for_accuracy_but_not_for_gaps():
    predictions = random_predictions(2, 2, 0)
    groups = predictions.sensitive.clone()
    groups[50:] = -1
    partly = gtbench.Predictions(predictions.logits, predictions.y, groups, 2)
    assert measure("accuracy", partly) == measure("accuracy", predictions)
    assert measure("sp_gap", partly) == measure("sp_gap", predictions.on(torch.arange(50)))


def test_auroc_ranks_confident_predictions_apart():
    logits = torch.tensor([[0.0, 100], [0, 200], [0, 300], [0, 400]])
    assert measure("auroc", gtbench.Predictions(logits, torch.tensor([0, 0, 1, 1]))) == 1


def test_counterfactual_flips_and_the_drop():
    y, eye = torch.tensor([0, 1, 1, 0]), torch.eye(2)
    flipped = torch.stack([eye[[1, 1, 1, 1]], eye[[0, 0, 1, 1]]])
    clean = gtbench.Predictions(eye[y], y)
    predictions = gtbench.Predictions(eye[[0, 1, 1, 1]], y, flipped_logits=flipped, clean=clean)
    assert measure("counterfactual_flips", predictions) == 0.5
    assert measure("accuracy_drop", predictions) == 0.25


@pytest.mark.parametrize(
    "name", ["sp_gap", "positive_rate", "counterfactual_flips", "accuracy_drop"]
)
def test_a_metric_that_does_not_apply_says_so(name):
    predictions = gtbench.Predictions(torch.eye(3), torch.arange(3))
    with pytest.raises(gtbench.Undefined):
        measure(name, predictions)


def test_count_metrics_take_a_batch():
    each = [random_predictions(3, 3, seed) for seed in range(4)]
    counts = torch.stack([predictions.counts for predictions in each])
    for name in ("accuracy", "balanced_accuracy", "f1", "sp_gap", "eo_gap", "odds_gap"):
        batched = installed().find("metric", name).load()().from_counts(counts)
        np.testing.assert_allclose(batched, [measure(name, predictions) for predictions in each])
