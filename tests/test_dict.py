"""DICT against its formulas, written out with dense float64 matrices."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gtbench
from gtbench import nn
from helpers import BACKBONES, dense, fitted, in_float64, random_graph


def dense_layer(layer, h, a):
    eye = torch.eye(len(a), dtype=a.dtype)
    if isinstance(layer, nn.GCNLayer):
        scale = (a + eye).sum(1).rsqrt()
        return layer.linear(scale[:, None] * (a + eye) * scale @ h)
    if isinstance(layer, nn.SAGELayer):
        return layer.linear(a @ h / a.sum(1, keepdim=True).clamp(min=1)) + layer.root(h)
    if isinstance(layer, nn.GINLayer):
        return layer.rest(layer.linear((a + eye) @ h))
    if isinstance(layer, nn.TokenTransformer):
        scale = (a + eye).sum(1).rsqrt()
        step = scale[:, None] * (a + eye) * scale
        return layer.on_tokens(torch.stack([h, step @ h, step @ step @ h], 1))
    if isinstance(layer, nn.DenseLayer):
        return layer.linear(h)
    heads = []
    for k, part in enumerate(layer.linear(h).chunk(len(layer.source), 1)):
        scores = F.leaky_relu((part @ layer.target[k])[:, None] + part @ layer.source[k], 0.2)
        shares = (a + eye) * scores.exp()
        heads.append(shares / shares.sum(1, keepdim=True) @ part)
    return torch.cat(heads, 1) + layer.bias


def dense_logits(method, x, a):
    for depth, layer in enumerate(method.net.layers):
        x = dense_layer(layer, x.relu() if depth else x, a)
    return x


def dense_penalty(method, edge_probe, feature_probe):
    graph, params = method.graph, method.params
    x, a = graph.x.clone().requires_grad_(), dense(graph.adj).requires_grad_()
    labelled, logits = graph.train_mask, dense_logits(method, x, a)
    probed = dense_logits(method, x + feature_probe, a + edge_probe)
    divergence = F.kl_div(probed.log_softmax(1), logits.detach().softmax(1), reduction="none")
    total = F.cross_entropy(logits[labelled], graph.y[labelled], reduction="sum")
    total = total + divergence[~labelled].sum()
    g_a, g_x = torch.autograd.grad(total, [a, x], create_graph=True, materialize_grads=True)
    g_y = -logits.log_softmax(1)
    squares = (
        (g_a * a.detach()).square().sum(1) / params.kappa_a
        + g_x.square().sum(1) / params.kappa_x
        + g_x[:, 0].square() / params.kappa_s
        + (g_y - g_y.mean(1, keepdim=True)).square().sum(1) * labelled / params.kappa_y
    )
    return math.sqrt(params.r) * (squares + 1e-12).pow(params.p / 2).mean().pow(1 / params.p)


def assert_same_with_gradients(method, ours, expected):
    assert_close(ours, expected, rtol=1e-6, atol=1e-8)
    weights = list(method.parameters())
    gradients = (torch.autograd.grad(v, weights, materialize_grads=True) for v in (ours, expected))
    assert_close(*gradients, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(
    ("options", "features"), [("p=2", 5), ("p=3,kappa_y=inf", 5), ("p=1,kappa_a=0.1", 200)]
)
def test_the_penalty_equals_the_dense_formula(backbone, options, features):
    graph = in_float64(random_graph(features=features, words=features > 100, classes=3))
    only_penalty = "r=0.7,views=0,phi=0,gamma=0,dropout=0,hidden=8"
    method = fitted(f"dict:backbone={backbone},{only_penalty},{options}", graph)
    directions = method.visible_directions()
    assert (directions is None) == (features == 5)
    edge_probe = 0.1 * torch.randn_like(graph.adj.weights)
    feature_probe = 0.1 * torch.randn_like(graph.x)
    if directions is not None:
        feature_probe = feature_probe @ directions.T @ directions
    amounts = feature_probe if directions is None else feature_probe @ directions.T
    method.draw_probe = lambda _: (edge_probe.clone(), amounts.clone())
    penalty = dense_penalty(method, dense(graph.adj.with_weights(edge_probe)), feature_probe)
    supervised = method.cross_entropy(dense_logits(method, graph.x, dense(graph.adj)))
    assert_same_with_gradients(method, method.loss(), supervised + penalty)


@pytest.mark.parametrize("groups", [2, 3])
def test_the_empirical_loss_equals_the_dense_formula(groups):
    graph = in_float64(random_graph(groups=groups))
    weights = "r=0,eta=0.3,phi=0.7,beta=1.5,gamma=2"
    method = fitted(f"dict:{weights},views=2,eps_l=0.3,eps_s=0.3,dropout=0", graph)
    views, train, a = [method.draw_view() for _ in range(2)], graph.train_nodes, dense(graph.adj)
    method.draw_view = iter(views).__next__
    logits = dense_logits(method, graph.x, a)
    p = logits.softmax(1)
    expected = 0.3 * F.cross_entropy(logits[train], graph.y[train])
    expected += 0.7 * (a * (p[:, None] - p).abs().sum(2)).sum() / a.sum()
    for view in views:
        assert not torch.equal(view.y, graph.y)
        assert not torch.equal(view.x[:, 0], graph.x[:, 0])
        seen = dense_logits(method, view.x, dense(view.adj))
        expected += 0.7 / 2 * F.cross_entropy(seen[train], view.y[train])
        expected += 1.5 / 2 * F.kl_div(seen.log_softmax(1), p.detach(), reduction="batchmean")
    for step in range(1, groups):
        x = graph.x.clone()
        x[:, 0] = (x[:, 0] + step) % groups
        distances = (dense_logits(method, x, a).softmax(1) - p).abs().sum(1)
        expected += 2 * distances.mean() / (groups - 1)
    assert_same_with_gradients(method, method.loss(), expected)


@pytest.mark.parametrize("features", [5, 200])
def test_the_first_layer_sees_feature_noise_of_the_stated_covariance(features):
    graph = in_float64(random_graph(nodes=6000, features=features, words=features > 100))
    method = fitted("dict:eps_x=0.5,hidden=4", graph)
    weight = method.net.input_weights().detach()
    noise = method.draw_view().features.project(weight) - graph.x @ weight.T
    spread = 0.5 * weight[:, 1:] * graph.x.std(0)[1:]
    expected = spread @ spread.T
    assert_close(noise.T.cov(), expected, rtol=0, atol=0.07 * float(expected.max()))


def test_power_iteration_finds_a_more_harmful_probe():
    graph, sums = random_graph(), []
    for steps in (0, 3):
        torch.manual_seed(0)
        method = fitted(f"dict:backbone=mlp,power_steps={steps},dropout=0", graph)
        sums.append(method.lipschitz_constants()[1][~graph.train_mask].sum())
    assert sums[1] > 2 * sums[0]


def test_weights_stay_inside_the_radius():
    method = fitted("dict:radius=0.5", random_graph())
    method.step()
    assert torch.nn.utils.get_total_norm(method.parameters()).item() == pytest.approx(0.5)


def test_gamma_makes_predictions_less_dependent_on_the_group():
    graph, flips = gtbench.load_graph("synthetic"), []
    for gamma in (0, 1):
        method = fitted(f"dict:backbone=mlp,r=0,phi=0,gamma={gamma}", graph)
        for _ in range(60):
            method.step()
        own, other = (method.eval()(g).argmax(1) for g in (graph, *graph.counterfactuals()))
        assert (own == graph.y).float().mean() > 0.7
        flips.append((own != other).float().mean())
    assert flips[1] < flips[0] / 3


@pytest.mark.real_data
def test_dict_withstands_edge_noise_better_than_a_gcn_on_cora(run):
    frame = run("cora", ["gcn", "dict"], "random-edges:rate=0.4", seeds=5, epochs=80)
    accuracy = frame.groupby(["attack", "method"]).accuracy.mean()
    assert accuracy["clean", "gcn"] > 0.835
    assert accuracy["clean", "dict"] > accuracy["clean", "gcn"] - 0.01
    attacked = accuracy["random-edges:rate=0.4"]
    assert attacked["dict"] > attacked["gcn"] + 0.01
