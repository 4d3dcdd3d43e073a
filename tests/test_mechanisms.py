"""On `synthetic`, switching a method's fairness mechanism on lowers what it aims at.

Models are judged after their last epoch, on all nodes and over several seeds, so that the choice
of checkpoint, a small test set and luck play no part.
"""

import pytest
import torch
from sklearn.linear_model import LogisticRegression

import gtbench
from gtbench import nn
from gtbench_zoo.metrics.fairness import CounterfactualFlips, EOGap, SPGap
from helpers import fitted

GRAPH = gtbench.load_graph("synthetic")


def trained(name, epochs, graph=GRAPH, seed=0):
    torch.manual_seed(seed)
    method = fitted(name, graph.without_test_labels())
    for epoch in range(epochs):
        if epoch and epoch % method.between_every == 0:
            method.between(epoch)
        method.train().step()
    method.eval().finish()
    method.requires_grad_(False)
    predictions = gtbench.Predictions(method(method.graph), GRAPH.y)
    assert not predictions.collapsed
    assert (predictions.predicted == GRAPH.y).float().mean() > 0.7
    return method


def assert_lowers(aim, on, off, epochs, graph=GRAPH, seeds=4, to=0.8):
    on, off = (
        sum(aim(trained(name, epochs, graph, seed)) for seed in range(seeds)) for name in (on, off)
    )
    assert on < to * off


def gap(metric):
    def measure(method):
        return metric().measure(
            gtbench.Predictions(method(method.graph), GRAPH.y, GRAPH.sensitive, 2)
        )

    return measure


sp_gap, eo_gap = gap(SPGap), gap(EOGap)


def flips(method):
    flipped = method(method.prepared(*GRAPH.counterfactuals()))
    predictions = gtbench.Predictions(method(method.graph), GRAPH.y, flipped_logits=flipped[None])
    return CounterfactualFlips().measure(predictions)


def embedding_shift(method):
    """How far the flip turns the projections that NIFTY and GEAR make agree."""
    own, other = (method.heads(method.net.embed(g))[0] for g in (GRAPH, *GRAPH.counterfactuals()))
    return float((1 - (own * other).sum(1)).mean())


def lipschitz_constant(method):
    first, second = map(sum, method.layer_weights())
    kept = method.mask_logits[:, 0] - method.mask_logits[:, 0].min()
    return float(torch.linalg.matrix_norm(second @ first * kept / kept.max(), 2))


def group_in_content(method):
    """How far above chance the group can be read from the half that classifies."""
    content = nn.unit_length(method.net.embed(GRAPH).chunk(2, dim=1)[0])
    reader = LogisticRegression(C=100, max_iter=1000).fit(content, GRAPH.sensitive)
    return reader.score(content, GRAPH.sensitive) - 0.5


def excess_homophily(method):
    """Of the edges that it trains on."""
    first, second = GRAPH.sensitive[method.views.draw().edge_index]
    return abs(float((first == second).float().mean()) - 0.5)


MECHANISMS = [
    ("gap-penalty", "weight=0", 80, sp_gap),
    ("gap-penalty:gap=eo,backbone=mlp", "weight=0", 30, eo_gap),
    ("threshold", "tolerance=1", 50, sp_gap),
    ("fairgnn", "alpha=0,beta=0", 100, sp_gap),
    ("fairgcn:known=50,estimator_epochs=50", "alpha=0,beta=0", 100, sp_gap),
    ("sfg:lr=0.01", "generator_steps=0,discriminator_steps=0", 20, sp_gap),
    ("fairdrop", "delta=0", 50, excess_homophily),
]
STRONG_MECHANISMS = [
    ("dict-parity", "parity=0", 40, sp_gap),
    ("fdgnn", "beta=0", 40, sp_gap),
    ("nifty", "similarity=0", 60, embedding_shift),
    ("gear:generator_rounds=2,size=6,steps=5,lr=0.01", "similarity=0", 8, flips),
    ("fairvgnn:adversary_lr=0.01", "generator_steps=0,discriminator_steps=0", 50, sp_gap),
    ("sfg:lr=0.01", "rho=1000", 10, lipschitz_constant),
    ("rfcgnn:pretraining_epochs=50", "alpha=0,beta=0", 60, group_in_content),
    ("fairsin", "delta=0,discriminator_steps=0", 30, sp_gap),
]


def changed(name, settings):
    return f"{name}{',' if ':' in name else ':'}{settings}"


@pytest.mark.parametrize(("name", "off", "epochs", "aim"), MECHANISMS)
def test_the_mechanism_lowers_what_it_aims_at(name, off, epochs, aim):
    assert_lowers(aim, name, changed(name, off), epochs)


@pytest.mark.parametrize(("name", "off", "epochs", "aim"), STRONG_MECHANISMS)
def test_a_strong_mechanism_lowers_it_further_and_needs_fewer_seeds(name, off, epochs, aim):
    assert_lowers(aim, name, changed(name, off), epochs, seeds=2, to=0.6)


@pytest.mark.parametrize(
    ("name", "plain", "epochs", "aim"),
    [
        ("nifty", "gcn:layers=1,head=true,hidden=16", 80, flips),
        ("fairgb", "sage:head=true,hidden=16", 150, sp_gap),
    ],
)
def test_it_does_better_than_its_plain_network(name, plain, epochs, aim):
    assert_lowers(aim, name, plain, epochs)


def test_fairgts_rule_lowers_the_gap_that_it_selects_on(run):
    """It has no fairness loss, so its rule is all there is to switch on."""
    graph = GRAPH.replace(test_nodes=GRAPH.val_nodes)
    own, plain = (
        run(graph, "fairgt", epochs=80, seeds=2, select=s) for s in ("native", "accuracy")
    )
    assert not own.collapsed.any()
    assert own.sp_gap.mean() < 0.75 * plain.sp_gap.mean()


@pytest.mark.parametrize(
    ("name", "off"),
    [
        ("ntfc", "dual_lr=0"),
        ("ntfc:tolerance=0.08", "noise=0"),
        ("nt-fairgnn:estimator_epochs=50", "alpha=0,beta=0"),
    ],
)
def test_with_randomised_groups_the_true_gap_falls(name, off):
    noisy = nn.reassign(GRAPH.sensitive, torch.rand(1000) < 0.25, 2)
    private = GRAPH.with_sensitive(noisy).settled().replace(group_noise=torch.tensor(0.25))
    assert_lowers(sp_gap, name, changed(name, off), 100, private)


def test_under_private_groups_only_scoring_sees_the_true_ones(run):
    seen = []

    class Spy(gtbench.BackboneMethod):
        def forward(self, graph):
            seen.append(graph)
            return torch.eye(2)[graph.x[:, 0].long()] + 0 * self.net(graph)

        def fit(self):
            seen.clear()

    frame = run("synthetic", Spy, "sensitive-noise:epsilon=1", epochs=2)
    trained_on = seen[0]
    assert torch.equal(trained_on.x[:, 0], trained_on.sensitive.float())
    assert not any(torch.equal(graph.sensitive, GRAPH.sensitive) for graph in seen)
    assert trained_on.group_noise.item() == pytest.approx(0.269, abs=0.001)
    # It predicts the noisy group: a gap of 1 in what it sees, and of 1 - 2 × 0.269 in truth.
    assert frame.sp_gap.tolist() == pytest.approx([1, 0.46], abs=0.08)
