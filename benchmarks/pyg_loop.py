"""The baseline: a well-written PyG loop that does the same work as `-m gcn:word_dropout=0`.

Each epoch is a training step, validation by the default selection rule, and keeping the best
weights. Normalisation is cached, Adam is fused, and metrics stay on the device.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor


@dataclass(frozen=True)
class Settings:
    lr: float = 0.01
    weight_decay: float = 5e-4
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5


class GCN(torch.nn.Module):
    def __init__(self, features, classes, settings):
        super().__init__()
        widths = pairwise([features, *[settings.hidden] * (settings.layers - 1), classes])
        self.layers = torch.nn.ModuleList(GCNConv(*pair, cached=True) for pair in widths)
        self.dropout = settings.dropout

    def forward(self, x, edges):
        for layer in self.layers[:-1]:
            x = F.dropout(layer(x, edges).relu(), self.dropout, self.training)
        return self.layers[-1](x, edges)


def selection_score(predicted, y, groups):
    if groups is None:
        return (predicted == y).float().mean()
    counts = torch.bincount(4 * groups + 2 * y + predicted, minlength=8).view(2, 2, 2).float()
    confusion = counts.sum(0)
    balanced = (confusion.diagonal() / confusion.sum(1)).mean()
    positive = counts[:, :, 1].sum(1) / counts.sum((1, 2))
    true_positive = counts[:, 1, 1] / counts[:, 1].sum(1)
    return balanced - (positive.diff().abs() + true_positive.diff().abs())[0] / 8


def train(graph, layout, seed, epochs):
    """Test accuracy of one run, with edges as an `edge_index` or as a `csr` matrix."""
    return fit(graph, layout, seed, epochs, Settings(), lambda *_: None)[1]


def fit(graph, layout, seed, epochs, settings, report):
    """The best validation score, and the test accuracy. `report` hears of every epoch."""
    torch.manual_seed(seed)
    x, y, edges = graph.x, graph.y, graph.edge_index
    if layout == "csr":
        edges = to_torch_csr_tensor(edges, size=graph.num_nodes)
    train_nodes, val_nodes, test_nodes = graph.train_nodes, graph.val_nodes, graph.test_nodes
    train_y, val_y = y[train_nodes], y[val_nodes]
    val_groups = None if graph.sensitive is None else graph.sensitive[val_nodes]
    model = GCN(graph.num_features, graph.num_classes, settings).to(x.device)
    optimizer = torch.optim.Adam(
        model.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
    )
    best_score, best_weights = -float("inf"), None
    for epoch in range(1, epochs + 1):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model(x, edges)[train_nodes], train_y).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            score = selection_score(model(x, edges)[val_nodes].argmax(1), val_y, val_groups).item()
        if score > best_score:
            best_score = score
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        report(epoch, best_score)
    model.load_state_dict(best_weights)
    with torch.no_grad():
        right = model(x, edges)[test_nodes].argmax(1) == y[test_nodes]
    return best_score, right.float().mean().item()
