import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import remove_self_loops, to_undirected

import gtbench
from gtbench import nn
from helpers import dense, graph_arrays, random_graph


def test_edges_become_undirected_without_repeats_or_loops():
    arrays = graph_arrays(edges=900)
    expected = to_undirected(remove_self_loops(arrays["edge_index"])[0])
    assert torch.equal(gtbench.Graph(**arrays).edge_index.flip(0), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.full((60, 2), torch.nan)}, "missing or infinite at node 0"),
        ({"x": torch.zeros(60)}, "nodes × features"),
        ({"x": [["a"]]}, "array of numbers"),
        ({"edge_index": [[0], [60]]}, "names node 60"),
        ({"edge_index": torch.zeros(5, 2)}, "2 × edges"),
        ({"y": torch.zeros(60)}, "2 to 256 different values"),
        ({"y": torch.arange(60) % 2 + 1}, "numbered 0, 1, 2"),
        ({"y": torch.rand(60)}, "whole numbers"),
        ({"sensitive": torch.zeros(7)}, "each of the 60 nodes"),
        ({"val_mask": torch.ones(60)}, "more than one mask"),
        ({"val_mask": torch.arange(60)}, "true or false"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(change, message):
    with pytest.raises(gtbench.RequestError, match=message):
        gtbench.Graph(**graph_arrays() | change)


def test_every_copy_of_the_sensitive_attribute_follows_it():
    arrays = graph_arrays(groups=3)
    groups = arrays["sensitive"]
    arrays["x"][:, 2] = 2.5 * (groups == 1) - 1
    graph = gtbench.Graph(**arrays)
    assert graph.sensitive_columns.tolist() == [0, 2]
    for step, other in enumerate(graph.counterfactuals(), start=1):
        moved = (groups + step) % 3
        assert torch.equal(other.x[:, 0], moved.float())
        assert torch.equal(other.x[:, 2], 2.5 * (moved == 1) - 1)
        assert torch.equal(other.x[:, [1, 3, 4]], graph.x[:, [1, 3, 4]])
    assert step == 2


@given(st.integers(12, 40), st.integers(0, 900), st.floats(0, 1), st.booleans())
def test_sampled_non_edges_are_distinct_and_free(nodes, edges, share, by_degree):
    adj = random_graph(nodes=nodes, edges=edges).adj
    count = int(share * nn.count_non_edges(adj))
    pairs = nn.sample_non_edges(adj, count, by_degree)
    assert len({frozenset(pair) for pair in pairs.T.tolist()}) == count
    assert not (dense(adj) + torch.eye(nodes))[pairs[0], pairs[1]].any()


def test_sampling_by_degree_leaves_isolated_nodes_alone():
    adj = random_graph(nodes=400, edges=200).adj
    assert (adj.degrees()[nn.sample_non_edges(adj, 300, by_degree=True)] > 0).all()
    assert (adj.degrees()[nn.sample_non_edges(adj, 300)] == 0).any()
