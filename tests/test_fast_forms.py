"""Each baseline's fast form against the plain one, in float64 where it matters."""

import copy
import itertools
import math

import numpy as np
import pytest
import scipy.optimize
import torch
import torch.nn.functional as F
from sklearn.metrics import balanced_accuracy_score
from torch.testing import assert_close
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import subgraph

import gtbench
from gtbench import nn
from gtbench_zoo.methods import gear_generator, sfg
from gtbench_zoo.methods.fairsin import other_group_means
from gtbench_zoo.methods.ntfc import shrinkage
from gtbench_zoo.parts import spectrum
from gtbench_zoo.parts.groups import SoftGap
from gtbench_zoo.parts.remembering import remembered
from helpers import dense, fitted, in_float64, random_graph

bce = F.binary_cross_entropy_with_logits


@pytest.fixture
def graph():
    return in_float64(random_graph())


def normalised(adj):
    a = dense(adj) + torch.eye(adj.num_nodes)
    scale = a.sum(1).rsqrt()
    return scale[:, None] * a * scale


def twin_of(method):
    """The method's layers with the same weights, for torch's own optimisers."""
    return copy.deepcopy(torch.nn.ModuleDict(method.named_children()))


def adam(lr, *modules, decay=1e-5):
    return torch.optim.Adam(torch.nn.ModuleList(modules).parameters(), lr, weight_decay=decay)


def descend(loss, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def assert_same_weights(method, twin):
    ours = dict(method.named_parameters())
    for name, expected in twin.named_parameters():
        assert_close(ours[name], expected, atol=1e-6, rtol=1e-5, msg=name)


def test_nifty_equals_the_plain_two_optimiser_step(graph):
    method = fitted("nifty:drop_edges=0.2,noisy_columns=0.5", graph)
    views = [method.draw_view(world) for world in method.worlds]
    assert torch.equal(views[0].x[:, 0], 1 - views[1].x[:, 0])
    turns = itertools.cycle(views)
    method.draw_view = lambda _: next(turns)
    twin, train = twin_of(method), graph.train_nodes
    layer, head = twin.net.layers[0], twin.net.head
    first = adam(0.01, layer, twin.projector, twin.predictor, twin.predictor_out)
    second = adam(0.01, layer, head)

    def embeddings():
        return [layer.linear(normalised(view.adj) @ view.x) for view in views]

    for _ in range(3):
        method.step()
        twin.zero_grad()
        p = [twin.projector(z) for z in embeddings()]
        h = [twin.predictor_out(twin.predictor(each)) for each in p]
        cosines = sum(F.cosine_similarity(h[v], p[1 - v].detach())[train].mean() for v in (0, 1))
        (-0.6 / 2 * cosines).backward()
        first.step()
        logits = head(torch.stack(embeddings()))[:, train, 1]
        (0.4 / 2 * sum(bce(each, graph.y[train].double()) for each in logits)).backward()
        second.step()
    assert_same_weights(method, twin)


def test_spectral_normalisation_brings_the_largest_singular_value_to_one(graph):
    linear = fitted("nifty", graph).predictor_out
    weights = [linear.weight for _ in range(300)]
    assert torch.linalg.matrix_norm(weights[-1], 2).item() == pytest.approx(1, abs=1e-4)


def test_fairgnns_one_backward_pass_equals_the_two_players_steps(graph):
    method = fitted("fairgnn:alpha=4,dropout=0,beta=0.5", graph)
    twin, a, train, s = twin_of(method), normalised(graph.adj), graph.train_nodes, graph.sensitive
    first, second = (layer.linear for layer in twin.net.layers)
    players = adam(0.01, twin.net), adam(0.01, twin.adversary)
    for _ in range(3):
        method.step()
        h = second(a @ first(a @ graph.x).relu())
        logits = twin.net.head(h)[:, 1]
        covariance = torch.stack([s, logits.sigmoid()]).cov(correction=0)[0, 1]
        loss = bce(logits[train], graph.y[train].double()) + 4 * covariance.abs()
        descend(loss - 0.5 * bce(twin.adversary(h)[:, 0], s.double()), players[0])
        descend(bce(twin.adversary(h.detach())[:, 0], s.double()), players[1])
    assert_same_weights(method, twin)


def test_fairgnn_with_some_groups_known_trains_on_no_others():
    graph = gtbench.load_graph("synthetic")
    hidden = torch.where(graph.test_mask, 1 - graph.sensitive, graph.sensitive)
    estimates = []
    for each in (graph, graph.with_sensitive(hidden).settled()):
        torch.manual_seed(0)
        estimates.append(fitted("fairgnn:known=50,estimator_epochs=30", each).training_groups())
    assert torch.equal(*estimates)
    assert ((estimates[0] > 0.5) == graph.sensitive).float().mean() > 0.75


def test_nt_fairgnns_estimate_is_nearer_the_true_groups_than_the_noisy_ones_are():
    graph = gtbench.load_graph("synthetic")
    noisy = nn.reassign(graph.sensitive, torch.rand(1000) < 0.3, 2)
    seen = graph.with_sensitive(noisy).replace(group_noise=torch.tensor(0.3))
    estimate = fitted("nt-fairgnn:estimator_epochs=50", seen).training_groups()
    assert ((estimate > 0.5) == graph.sensitive).float().mean() > 0.8


def test_fairvgnn_equals_a_loop_over_masks(graph):
    steps = "discriminator_steps=2,classifier_steps=2,generator_steps=2"
    method = fitted(f"fairvgnn:masks=3,keep=0.5,clamp=0.3,{steps}", graph)
    twin, theta = twin_of(method), torch.nn.Parameter(method.mask_logits.detach().clone())
    linear, a, train = twin.net.layers[0].linear, normalised(graph.adj), graph.train_nodes
    encoder, classifier = adam(0.001, linear, decay=0), adam(0.01, twin.net.head, decay=0)
    critic, masker = adam(0.001, twin.discriminator, decay=0), torch.optim.Adam([theta], 0.001)

    def draw():
        noise = torch.rand(3, 5, dtype=torch.float64).logit()
        return (theta + torch.stack([noise, 0 * noise], 2)).softmax(2)[..., 0]

    def each(head, masks):
        return torch.stack([head(linear(a @ (graph.x * mask)))[:, -1] for mask in masks])

    torch.manual_seed(1)
    method.step()
    torch.manual_seed(1)
    masks, s, y = draw().detach(), graph.sensitive.double(), graph.y[train].double()
    for _ in range(2):
        descend(bce(each(twin.discriminator, masks), s.expand(3, -1)), critic, encoder)
    for _ in range(2):
        descend(bce(each(twin.net.head, masks)[:, train], y.expand(3, -1)), classifier, encoder)
    for fresh in (draw() for _ in range(2)):
        leak = (each(twin.discriminator, fresh).sigmoid() - 0.5).square().mean()
        descend(leak + 0.5 * (fresh - 1).square().mean(), masker, encoder)
    linear.weight.data.clamp_(-0.3 * masks.mean(0), 0.3 * masks.mean(0))
    assert_same_weights(method, twin)
    assert_close(method.mask_logits, theta)
    assert_close(method.eval()(graph)[:, 1], each(twin.net.head, (draw() > 0.5).double()).mean(0))


@pytest.mark.parametrize("alpha", [0.2, 0.5, 0.8])
def test_sfgs_risk_equals_a_scalar_search(alpha):
    losses, factor = torch.rand(200).double() ** 3, math.hypot(1, 1 / alpha - 1)
    found = scipy.optimize.minimize_scalar(
        lambda eta: factor * (losses - eta).relu().square().mean().sqrt().item() + eta,
        bounds=(-10, 1),
    )
    assert sfg.chi_square_risk(losses, alpha).item() == pytest.approx(found.fun, abs=1e-5)


def test_sfgs_projection_equals_the_iteration_on_stacked_matrices():
    random = np.random.default_rng(0)
    weights, left, right = random.normal(size=(2, 3, 3)), *random.normal(size=(2, 3, 3))
    scale, stacked, wide = np.diag([1, 0.5, 0.2]), np.vstack(weights), np.hstack([left, left])
    step, duals = (np.linalg.norm(left, 2) * np.linalg.norm(right, 2)) ** -2, [np.zeros((3, 3))] * 2
    for t in range(100):
        ahead = duals[-1] + t / (t + 3.1) * (duals[-1] - duals[-2])
        moved = np.maximum(stacked - wide.T @ ahead @ right.T, 0)
        product = wide @ moved @ right @ scale
        u, singular, vh = np.linalg.svd(ahead / step + product)
        duals.append(ahead + step * product - step * u @ np.diag(singular.clip(max=0.5)) @ vh)
        if np.linalg.norm((np.linalg.svd(product)[1] - 0.5).clip(min=0)) < 0.01:
            break
    assert 1 < t < 99
    projected = sfg.project(weights, left, right, scale.diagonal(), 0.5)
    np.testing.assert_allclose(np.vstack(projected), moved, atol=1e-10)


def test_gear_equals_pyg_on_the_subgraphs_of_dense_pagerank(graph):
    method = fitted("gear:size=6,tolerance=0,generator_rounds=0,hidden=4", graph).eval()
    links, eye = dense(graph.adj) + torch.eye(60), torch.eye(60).double()
    ranks = eye
    for _ in range(10):
        ranks = 0.15 * eye + 0.85 * links / links.sum(0) @ ranks
    ranks = (ranks.T / links.sum(0)).fill_diagonal_(torch.inf)
    twins = [SAGEConv(5, 4), SAGEConv(4, 4)]
    for twin, layer in zip(twins, method.net.layers, strict=True):
        twin.lin_l, twin.lin_r = layer.linear, layer.root
    logits, derived = method(method.graph), method.graph.derived
    for node in range(60):
        members = derived["members"][node][derived["filled"][node]]
        best = ranks[node].topk(6).values
        assert_close(
            ranks[node, members].sort(descending=True).values, best[best > 0], atol=1e-6, rtol=0
        )
        edges = subgraph(members, graph.edge_index, relabel_nodes=True, num_nodes=60)[0]
        h = twins[1](twins[0](graph.x[members], edges).relu(), edges)
        assert_close(logits[node], method.classifier(h[0]))


def test_gears_sampled_edge_loss_estimates_the_dense_one(graph):
    left, right, a = *torch.randn(2, 60, 3).double(), dense(graph.adj) + torch.eye(60)
    expected = bce(left @ right.T, a, weight=torch.where(a > 0, 1 - a.mean(), a.mean()))
    draws = torch.stack([gear_generator.edge_loss(graph.adj, left, right) for _ in range(300)])
    assert draws.mean().item() == pytest.approx(expected.item(), rel=0.01)


def test_gears_rewiring_equals_the_dense_decoder(graph):
    left, right, a = *torch.randn(2, 60, 3).double(), dense(graph.adj) > 0
    chance = (left @ right.T).sigmoid()
    whole = torch.where(chance > 0.9, True, torch.where(chance < 0.1, False, a))
    whole = (whole | whole.T).fill_diagonal_(False)
    members = torch.randperm(60).view(4, 15)
    within = members[:, :, None], members[:, None]
    view = gear_generator.Counterfactual(graph.x, (left, right))
    assert torch.equal(view.rewire(members, a[within]), whole[within])


@pytest.mark.parametrize("nodes", [60, 700])
def test_eigenvectors_equal_the_dense_ones(nodes):
    adj = random_graph(nodes=nodes, edges=2 * nodes).adj
    a = dense(adj).double()
    scale = a.sum(1).clamp(min=1).rsqrt()
    values, vectors = torch.linalg.eigh(a)
    largest = vectors[:, values.abs().argsort(descending=True)[:4]]
    values, vectors = torch.linalg.eigh(torch.eye(nodes) - scale[:, None] * a * scale)
    lowest = vectors[:, values > 1e-9][:, :4]
    found = spectrum.adjacency_eigenvectors(adj, 4), spectrum.laplacian_eigenvectors(adj, 4)
    for ours, expected in zip(found, (largest, lowest), strict=True):
        assert_close(ours, expected * (expected**3).sum(0).sign(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["nagphormer", "fairgt"])
def test_tokens_equal_the_dense_powers(graph, name):
    method = fitted(f"{name}:hops=2,eigenvectors=3", graph).eval()
    same_group = (graph.sensitive[:, None] == graph.sensitive).double().fill_diagonal_(0)
    step, tokens = (
        same_group if name == "fairgt" else normalised(graph.adj),
        method.graph.derived["tokens"],
    )
    assert torch.equal(tokens[:, 0, :5], graph.x)
    assert_close(tokens[:, 1:], torch.stack([step @ tokens[:, 0], step @ step @ tokens[:, 0]], 1))


@pytest.mark.parametrize("name", ["nagphormer", "fairgt", "transformer", "gear:generator_rounds=0"])
def test_predicting_some_nodes_equals_predicting_all(graph, name):
    method = fitted(name, graph).eval()
    assert_close(method.forward_on(graph.val_nodes), method(method.graph)[graph.val_nodes])


@pytest.mark.parametrize(("classes", "groups"), [(2, 2), (3, 3)])
@pytest.mark.parametrize("gap", ["sp", "eo"])
def test_the_soft_gap_equals_its_formula(classes, groups, gap):
    graph, logits = random_graph(nodes=90, classes=classes, groups=groups), torch.randn(90, classes)
    graph = graph.replace(sensitive=graph.sensitive.index_fill(0, torch.arange(6), -1))
    spreads = []
    for c in range(classes == 2, classes):
        counted = graph.train_mask & (graph.y == c) if gap == "eo" else graph.y >= 0
        means = [
            logits.softmax(1)[counted & (graph.sensitive == g), c].mean() for g in range(groups)
        ]
        spreads.append(max(means) - min(means))
    assert_close(SoftGap(graph, gap)(logits), max(spreads))


@pytest.mark.parametrize("gap", ["sp", "eo"])
def test_thresholds_equal_a_search_over_all_pairs(gap):
    graph = random_graph(nodes=120)
    method = fitted(f"threshold:gap={gap},tolerance=0.115", graph).eval()
    val = graph.val_nodes
    y, groups, margins = graph.y[val], graph.sensitive[val], method(graph)[val].diff().flatten()

    def score(predicted):
        counted = y == 1 if gap == "eo" else y >= 0
        first, second = (predicted[counted & (groups == g)].float().mean() for g in (0, 1))
        return balanced_accuracy_score(y, predicted) if abs(first - second) <= 0.115 else 0

    cuts = itertools.product(*([-math.inf, *margins[groups == g].tolist()] for g in (0, 1)))
    best = max(score(margins > torch.tensor(pair)[groups]) for pair in cuts)
    method.finish()
    assert score(method(graph)[val].argmax(1) == 1) == pytest.approx(best)


def test_ntfcs_shrinkage_equals_a_simulation():
    groups = torch.rand(400_000) < 0.3
    noisy = groups ^ (torch.rand(400_000) < 0.2)
    measured = groups[noisy].float().mean() - groups[~noisy].float().mean()  # the true gap is 1
    assert shrinkage(noisy.float().mean(), 0.2).item() == pytest.approx(measured.item(), abs=0.005)


def test_fairsins_targets_equal_the_dense_ones(graph):
    across = dense(graph.adj) * (graph.sensitive[:, None] != graph.sensitive)
    targets, has_target = other_group_means(graph)
    assert torch.equal(has_target, across.any(1))
    assert_close(targets[has_target], (across @ graph.x / across.sum(1, keepdim=True))[has_target])


@pytest.mark.parametrize("eta", [0, 1])
def test_fairgb_mixes_counterfactual_pairs_that_only_listen(eta):
    graph = random_graph(edges=400)
    method, train = fitted(f"fairgb:eta={eta}", graph), graph.train_nodes
    partners = train[method.draw_partners()]
    assert ((graph.y[partners] != graph.y[train]) == eta).all()
    assert ((graph.sensitive[partners] == graph.sensitive[train]) == eta).all()
    real, drawn = dense(graph.adj), dense(method.draw_edges())
    assert torch.equal(drawn[:60, :60], real)
    assert not drawn[:, 60:].any()
    assert (drawn[60:, :60] <= real[train]).all()
    assert 0.6 < drawn[60:].sum() / real[train].sum() < 1


def test_work_on_the_edges_is_remembered_by_their_content():
    calls = []

    @remembered
    def total(adj, factor):
        calls.append(factor)
        return factor * float(adj.weights.sum())

    adj = random_graph().adj
    entries, halved = len(adj.weights), adj.with_weights(adj.weights / 2)
    asked = [(adj, 1), (adj.copy_to(adj.weights.device), 1), (adj, 2), (halved, 1), (adj, 1)]
    assert [total(*each) / entries for each in asked] == [1, 1, 2, 0.5, 1]
    assert calls == [1, 2, 1]
