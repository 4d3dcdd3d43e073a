import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gtbench
from gtbench.errors import RunError
from gtbench.plugin.registry import installed
from gtbench.plugin.spec import resolve
from helpers import SMALL, dense, random_graph, records


def attacked(name, graph):
    spec = resolve(name, gtbench.Attack, installed())
    attack = spec.cls(spec.params)
    perturbation = attack.perturb(graph)
    return perturbation.apply(graph), perturbation.audit(graph, attack.budget(graph))


@given(st.sampled_from(["add", "remove", "both"]), st.integers(0, 100), st.integers(0, 400))
def test_random_edges_spends_exactly_its_budget(kind, percent, edges):
    graph = random_graph(edges=edges)
    after, changes = attacked(f"random-edges:rate={percent / 100},kind={kind}", graph)
    difference = (dense(after.adj) - dense(graph.adj)).triu()
    flips = percent * graph.num_edges // 100
    removed = {"add": 0, "remove": flips, "both": flips // 2}[kind]
    assert changes["edges_removed"] == (difference < 0).sum() == removed
    assert changes["edges_added"] == (difference > 0).sum() == flips - removed
    isolated = (after.adj.degrees() == 0) & (graph.adj.degrees() > 0)
    assert changes["nodes_isolated"] == isolated.sum()


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.4, 1.0]))
def test_rewiring_keeps_every_degree(seed, rate):
    graph = random_graph(edges=400, seed=seed)
    after, changes = attacked(f"random-edges:rate={rate},preserve_degrees=true", graph)
    assert torch.equal(after.adj.degrees(), graph.adj.degrees())
    assert changes["edges"] >= 0.9 * rate * graph.num_edges


def test_feature_noise_is_proportional_to_each_column():
    graph = random_graph(nodes=3000)
    graph = graph.replace(x=graph.x * torch.tensor([1, 1, 100, 0.01, 0]))
    noise = attacked("feature-noise:rate=0.3", graph)[0].x - graph.x
    expected = 0.3 * graph.x.std(0) * torch.tensor([0, 1, 1, 1, 1])
    torch.testing.assert_close(noise.std(0), expected, rtol=0.01, atol=0)


@pytest.mark.parametrize(("validation", "changed"), [("true", 5), ("false", 0)])
def test_label_noise_changes_only_known_labels(validation, changed):
    graph = random_graph(classes=4).without_test_labels()
    different = attacked(f"label-noise:rate=0.25,validation={validation}", graph)[0].y != graph.y
    sets = (graph.train_nodes, graph.val_nodes, graph.test_nodes)
    assert [different[nodes].sum() for nodes in sets] == [5, changed, 0]


@pytest.mark.parametrize(
    ("options", "groups", "share"),
    [("rate=0.3", 2, 0.3), ("epsilon=1", 2, 1 / (math.e + 1)), ("epsilon=1", 3, 2 / (math.e + 2))],
)
def test_sensitive_noise_moves_its_share_in_the_features_too(options, groups, share):
    graph = random_graph(nodes=20_000, groups=groups)
    after, _ = attacked(f"sensitive-noise:{options}", graph)
    assert (after.sensitive != graph.sensitive).float().mean() == pytest.approx(share, abs=0.01)
    assert torch.equal(after.x[:, 0], after.sensitive.float())


def test_balanced_sensitive_noise_takes_the_rate_from_each_group():
    graph = random_graph()
    moved = (
        attacked("sensitive-noise:rate=0.2,balanced=true", graph)[0].sensitive != graph.sensitive
    )
    assert graph.sensitive[moved].bincount().tolist() == [6, 6]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"edges": torch.tensor([[0, 1, 2], [3, 4, 5]])}, "edges by 3, but its budget"),
        ({"edges": torch.tensor([[0, 1], [1, 0]])}, "twice"),
        ({"edges": torch.tensor([[2], [2]])}, "self-loop"),
        ({"features": torch.ones(60, 5)}, "sensitive feature"),
        ({"features": torch.ones(60, 5) * torch.arange(5)}, "features by"),
        ({"features": torch.zeros(60, 5).index_fill(1, torch.tensor(1), torch.nan)}, "by nan"),
        ({"labels": torch.zeros(60, dtype=torch.long)}, "leave unknown labels unknown"),
        ({"groups": torch.zeros(60, dtype=torch.long)}, "groups by 30"),
        ({"scored_nodes": torch.tensor([0])}, "some of the test nodes"),
    ],
)
def test_the_harness_refuses_what_a_budget_does_not_allow(parts, message):
    with pytest.raises(RunError, match=message):
        gtbench.Perturbation(**parts).audit(
            random_graph().without_test_labels(), gtbench.Budget(edges=2)
        )


def test_every_attack_runs_in_each_of_its_modes(run, store):
    both = ["random-edges", "feature-noise", "sensitive-noise"]
    attacks = [f"{name}:mode={mode}" for name in both for mode in ("evasion", "poisoning")]
    frame = run(SMALL, "gcn", [*attacks, "label-noise"])
    assert set(frame.status) == {"ok"}
    assert frame.log_loss.nunique() == 8
    assert (len(records(store)), len(records(store, "evasions"))) == (5, 3)
    assert frame.accuracy_drop[1:].tolist() == pytest.approx(frame.accuracy[0] - frame.accuracy[1:])


def test_an_attack_that_does_not_apply_is_skipped_with_the_reason(run):
    crowded = random_graph(nodes=12, edges=900, groups=0)
    frame = run(crowded, "gcn", ["sensitive-noise", "random-edges:rate=1,kind=add"])
    assert frame.status.tolist() == ["ok", "skipped", "skipped"]
    assert "needs a sensitive attribute" in frame.attrs["notes"][0]
    assert "only 11 pairs are free" in frame.attrs["notes"][1]


class OnFirstNodes(gtbench.Attack):
    def budget(self, graph):
        return gtbench.Budget()

    def perturb(self, graph):
        return gtbench.Perturbation(scored_nodes=graph.test_nodes[:7])


def test_the_drop_is_measured_on_the_nodes_that_an_attack_names(run):
    targeted = run(SMALL, "gcn", OnFirstNodes).iloc[1]
    assert 7 * targeted.accuracy == pytest.approx(round(7 * targeted.accuracy))
    assert targeted.accuracy_drop == 0
