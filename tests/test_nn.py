import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gtbench import nn
from helpers import BACKBONES, PYG_BACKBONES, dense, in_float64, random_graph


def pyg_twin(layer):
    """PyG's layer with the same parameter objects."""
    fan_out, fan_in = layer.linear.weight.shape
    if type(layer) is nn.DenseLayer:
        return lambda h, edge_index: layer.linear(h)
    if isinstance(layer, nn.GINLayer):
        twin = pyg.GINConv(torch.nn.Identity())
        twin.nn = torch.nn.Sequential(layer.linear, layer.rest)
    elif isinstance(layer, nn.GCNLayer):
        twin = pyg.GCNConv(fan_in, fan_out)
        twin.lin.weight, twin.bias = layer.linear.weight, layer.linear.bias
    elif isinstance(layer, nn.SAGELayer):
        twin = pyg.SAGEConv(fan_in, fan_out)
        twin.lin_l, twin.lin_r = layer.linear, layer.root
    else:
        heads = len(layer.source)
        twin = pyg.GATConv(fan_in, fan_out // heads, heads)
        twin.lin.weight, twin.bias = layer.linear.weight, layer.bias
        twin.att_src.data, twin.att_dst.data = layer.source.data[None], layer.target.data[None]
    return twin


def network(kind, graph, layers=2, hidden=8):
    net = nn.Backbone(kind, graph.num_features, hidden, 3, layers, heads=2).double().eval()
    for parameter in net.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # biases start at zero
    return net


@pytest.mark.parametrize("kind", PYG_BACKBONES)
@pytest.mark.parametrize("layers", [1, 2, 4])
@pytest.mark.parametrize(("features", "words"), [(5, False), (20, False), (200, True)])
def test_backbones_equal_pyg(kind, layers, features, words):
    graph = in_float64(random_graph(features=features, words=words))
    assert (graph.features.sparse is not None) == words
    net = network(kind, graph, layers)
    expected = graph.x
    for depth, layer in enumerate(net.layers):
        expected = pyg_twin(layer)(expected.relu() if depth else expected, graph.edge_index)
    weight = net.layers[0].linear.weight
    for _ in range(2):  # the second pass uses what the first one cached
        ours = net(graph)
        assert_close(ours, expected)
        gradients = [
            torch.autograd.grad(out.sin().sum(), weight, retain_graph=True)
            for out in (ours, expected)
        ]
        assert_close(*gradients)


@pytest.mark.parametrize("kind", BACKBONES)
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(("features", "classes"), [(5, 2), (200, 3)])
def test_folded_masks_and_heads_equal_the_plain_passes(kind, layers, features, classes):
    graph = in_float64(random_graph(features=features, words=features > 100))
    net = nn.Backbone(kind, features, 8, classes, layers, heads=2, head=True).double().eval()
    masks = torch.rand(3, features, dtype=torch.float64, requires_grad=True)
    plain = torch.stack([net.head(net.embed(graph.replace(x=graph.x * m))) for m in masks], 1)
    folded = net(graph, masks)
    assert folded.shape == (60, 3, classes)
    assert_close(folded, plain)
    assert_close(*(torch.autograd.grad(out.sin().sum(), masks) for out in (folded, plain)))


def test_the_transformer_block_equals_torchs():
    block = nn.TokenTransformer(5, 2, 8, layers=1, heads=2, dropout=0).encoder[0]
    for parameter in block.parameters():
        parameter.data += torch.randn_like(parameter)
    twin = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True, norm_first=True)
    twin.self_attn.in_proj_weight = block.queries_keys_values.weight
    twin.self_attn.in_proj_bias = block.queries_keys_values.bias
    twin.self_attn.out_proj, twin.norm1 = block.merge[0], block.attention_norm
    twin.norm2, twin.linear1, _, twin.linear2, _ = block.feed_forward
    tokens = torch.randn(7, 4, 8).double()
    assert_close(block.double()(tokens), twin.double()(tokens))


def test_sparse_features_with_other_entries_project_like_dense_ones():
    features, weight = random_graph(features=200, words=True).features, torch.randn(4, 200)
    changed = features.with_entries(torch.rand_like(features.sparse.weights))
    assert torch.equal(changed.dense() != 0, features.dense() != 0)
    assert_close(changed.project(weight), changed.dense() @ weight.T)


def test_gcn_with_unequal_weights_equals_pyg():
    graph = in_float64(random_graph())
    adj = graph.adj.with_weights(torch.rand_like(graph.adj.weights))
    layer = nn.GCNLayer(5, 4).double()
    assert_close(layer(graph.x, adj), pyg_twin(layer)(graph.x, adj.edge_index, adj.edge_weight))


@pytest.mark.parametrize("kind", BACKBONES)
@pytest.mark.parametrize("scale", [1, 1000])
def test_weight_zero_is_no_edge(kind, scale):
    graph = in_float64(random_graph())
    graph = graph.replace(x=graph.x * scale)
    view = nn.EdgeViews(graph.adj, drop=0.7, add=0.3).draw()
    assert view.edge_index.shape[1] == view.weights.sum() < view.pattern.num_entries
    rebuilt = nn.Adjacency.from_edges(view.edge_index, graph.num_nodes)
    rebuilt = rebuilt.with_weights(rebuilt.weights.double())
    net = network(kind, graph, layers=3)
    assert_close(net(graph.replace(adj=view)), net(graph.replace(adj=rebuilt)))


@pytest.mark.parametrize("kind", BACKBONES[1:])
def test_backbones_are_twice_differentiable_in_edge_weights(kind):
    graph = in_float64(random_graph(nodes=12, edges=14))
    net = network(kind, graph, hidden=4)
    weights = (0.3 + torch.rand_like(graph.adj.weights)).requires_grad_()

    def function(weights):
        return net(graph.replace(adj=graph.adj.with_weights(weights))).sin()

    assert torch.autograd.gradcheck(function, weights, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, weights, fast_mode=True)


@pytest.mark.parametrize("p", [0.1, 0.3, 0.5, 0.75])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    out = nn.Dropout(p)(torch.ones(1001, 333))
    assert (out == 0).float().mean().item() == pytest.approx(p, abs=0.004)
    assert out.mean().item() == pytest.approx(1, abs=0.01)
    assert ((out == 0).float().mean(0) - p).abs().max() < 0.08


def test_dropout_fused_with_relu_equals_the_two_steps():
    dropout, h = nn.Dropout(0.4), torch.randn(30, 8, requires_grad=True)
    with dropout.holding_mask():
        outputs = dropout.after_relu_(h.clone()), dropout(h.relu())
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(out.sin().sum(), h) for out in outputs))


def test_a_dropout_mask_is_shared_only_inside_the_block():
    graph, net = random_graph(), nn.Backbone("gcn", 5, 16, 2)
    with net.shared_dropout():
        assert torch.equal(net(graph), net(graph))
    assert not torch.equal(net(graph), net(graph))


@pytest.mark.parametrize("clip", [None, 0.1])
def test_adam_equals_torch(clip):
    start, x = torch.randn(4, 3), torch.randn(3, 4)
    ours, theirs, unused = (start.clone().requires_grad_() for _ in range(3))
    adam = nn.Adam([ours, unused], lr=0.05, weight_decay=0.01)
    reference = torch.optim.Adam([theirs], lr=0.05, weight_decay=0.01)
    for _ in range(20):
        adam.minimize((ours.T * x).sin().sum(), clip)  # its gradient comes out transposed
        reference.zero_grad()
        (theirs.T * x).sin().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs, clip or torch.inf)
        reference.step()
    assert_close(ours, theirs)
    assert torch.equal(unused, start)


def test_orthonormal_rows_equal_the_polar_factor():
    matrix = torch.randn(16, 300).double() * torch.logspace(0, -2, 16)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert_close(nn.orthonormal_rows(matrix), left @ right, atol=1e-6, rtol=0)
    matrix[3] = 0
    basis = nn.orthonormal_rows(matrix)
    assert_close(matrix @ basis.T @ basis, matrix, atol=1e-6, rtol=0)


def test_edge_views_drop_and_add_at_their_rates():
    adj = random_graph(nodes=300, edges=4000).adj
    views, before = nn.EdgeViews(adj, drop=0.2, add=0.1), dense(adj)
    added = []
    for _ in range(2):
        after = dense(views.draw())
        assert torch.equal(after, after.T)
        assert (after < before).sum() / before.sum() == pytest.approx(0.2, abs=0.02)
        assert (after > before).sum() / before.sum() == pytest.approx(0.1, abs=0.02)
        added.append(after > before)
        views.redraw_pool()
    assert (added[0] & added[1]).sum() < 0.1 * added[0].sum()
