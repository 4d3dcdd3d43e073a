"""A network on a receptive field against the same network on the whole graph."""

import itertools

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.utils import k_hop_subgraph

from gtbench import nn
from helpers import fitted, in_float64, random_graph

KINDS = ["mlp", "gcn", "sage", "gin", "gat", "transformer"]


def sparsely_linked(words=False, seed=0):
    graph = random_graph(nodes=600, edges=700, features=200 if words else 5, words=words, seed=seed)
    graph = in_float64(graph).settled()
    return graph.replace(train_nodes=graph.train_nodes[:6], val_nodes=graph.val_nodes[:5])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("words", [False, True])
def test_outputs_and_gradients_are_those_of_the_whole_graph(kind, words):
    for seed, (layers, head) in enumerate(itertools.product([1, 2, 3], [False, True])):
        graph = sparsely_linked(words, seed)
        nodes = graph.train_nodes.flip(0)
        net = nn.Backbone(kind, graph.num_features, 8, 2, layers, head=head).double().eval()
        field = net.field(graph, nodes)
        assert field.graph.num_nodes < graph.num_nodes
        assert (field.graph.features.sparse is not None) == words
        part, whole = net(field.graph)[field.places], net(graph)[nodes]
        assert_close(part, whole)
        gradients = [torch.autograd.grad(o.square().sum(), net.parameters()) for o in (part, whole)]
        assert_close(*gradients)
        masks = torch.rand(3, graph.num_features, dtype=torch.float64)
        assert_close(net(field.graph, masks)[field.places], net(graph, masks)[nodes])


@pytest.mark.parametrize(
    ("kind", "words", "hops"),
    [("mlp", False, 0), ("gcn", False, 1), ("gcn", True, 2), ("gat", False, 2)],
)
def test_it_holds_only_the_hops_that_are_needed(kind, words, hops):
    graph = sparsely_linked(words)
    field = nn.Backbone(kind, graph.num_features, 8, 2).field(graph, graph.train_nodes)
    near, *_ = k_hop_subgraph(graph.train_nodes, hops, graph.edge_index, num_nodes=600)
    assert torch.equal(field.graph.x, graph.x[near])


def test_a_field_that_saves_little_is_the_graph_itself():
    graph = random_graph()
    assert nn.Backbone("gcn", 5, 8, 2).field(graph, graph.train_nodes).graph is graph


@pytest.mark.parametrize("name", [*KINDS, "gcn-jaccard", "gcn-svd:rank=5", "gnnguard"])
@pytest.mark.parametrize("words", [False, True])
def test_a_baselines_loss_and_validation_are_those_of_its_forward_pass(name, words):
    graph = sparsely_linked(words)
    method = fitted(f"{name}{',' if ':' in name else ':'}word_dropout=0", graph).eval()
    logits = method(method.graph)
    assert_close(method.loss(), method.cross_entropy(logits))
    assert_close(method.validation().logits, logits[graph.val_nodes])
