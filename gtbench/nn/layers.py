"""Message-passing layers. Each equals PyG's and is twice differentiable in the edge weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gtbench.graph.adjacency import Adjacency, Aggregation
from gtbench.graph.features import Features
from gtbench.graph.sparse import at_columns, at_rows, row_sums, spmm


def _project(h: Tensor | Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(h, Tensor):
        return F.linear(h, weight, bias)
    return h.project(weight) if bias is None else h.project(weight) + bias


def _propagate(h: Tensor | Features, adj: Adjacency, how: Aggregation, linear: nn.Linear) -> Tensor:
    """Aggregation and a linear layer. They commute, so the cheaper order is taken."""
    aggregate_first = linear.in_features <= linear.out_features
    if isinstance(h, Features):
        aggregate_first = h.sparse is None and (aggregate_first or adj.is_constant_with(h))
    if aggregate_first:
        return linear(adj.aggregate(h, how))
    return adj.aggregate(_project(h, linear.weight), how) + linear.bias


class Layer(nn.Module):
    """Maps node states and edges to new node states: `layer(h, adj)`."""

    linear: nn.Linear

    def input_weights(self) -> Tensor:
        """The rows by which the layer multiplies its input. It sees nothing outside their span."""
        return self.linear.weight


class DenseLayer(Layer):
    """A linear layer, which ignores the edges."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, h: Tensor | Features, adj: Adjacency) -> Tensor:
        return _project(h, self.linear.weight, self.linear.bias)


class GCNLayer(Layer):
    """D^-1/2 (A + I) D^-1/2 H W + b (Kipf and Welling, 2017)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, h: Tensor | Features, adj: Adjacency) -> Tensor:
        return _propagate(h, adj, "gcn", self.linear)


class SAGELayer(Layer):
    """W (the neighbours' mean) + W_root h + b (Hamilton et al., 2017)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)
        self.root = nn.Linear(in_channels, out_channels, bias=False)

    def forward(self, h: Tensor | Features, adj: Adjacency) -> Tensor:
        return _propagate(h, adj, "mean", self.linear) + _project(h, self.root.weight)

    def input_weights(self) -> Tensor:
        return torch.cat([self.linear.weight, self.root.weight])


class GINLayer(Layer):
    """A two-layer perceptron on (A + I) H (Xu et al., 2019, with epsilon 0).

    Layer normalisation stands where the paper has batch normalisation: it tames the sums at hubs
    without making one node's output depend on every other node.
    """

    def __init__(self, in_channels: int, out_channels: int, hidden: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, hidden)
        self.rest = nn.Sequential(nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, out_channels))

    def forward(self, h: Tensor | Features, adj: Adjacency) -> Tensor:
        return self.rest(_propagate(h, adj, "sum", self.linear))


class GATLayer(Layer):
    """Attention over a node and its neighbours, heads side by side (Veličković et al., 2018).

    An edge's weight multiplies its share before the shares are normalised.
    """

    def __init__(self, in_channels: int, out_channels: int, heads: int = 1) -> None:
        super().__init__()
        if out_channels % heads:
            raise ValueError(f"{out_channels} channels cannot be split among {heads} heads")
        self.linear = nn.Linear(in_channels, out_channels, bias=False)
        self.source = nn.Parameter(torch.empty(heads, out_channels // heads))
        self.target = nn.Parameter(torch.empty(heads, out_channels // heads))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        for weight in (self.linear.weight, self.source, self.target):
            nn.init.xavier_uniform_(weight)

    def forward(self, h: Tensor | Features, adj: Adjacency) -> Tensor:
        heads = _project(h, self.linear.weight).chunk(len(self.source), dim=1)
        outputs = [
            _attend(head.contiguous(), source, target, adj)
            for head, source, target in zip(heads, self.source, self.target, strict=True)
        ]
        return torch.cat(outputs, dim=1) + self.bias


def _attend(h: Tensor, source: Tensor, target: Tensor, adj: Adjacency) -> Tensor:
    pattern = adj.pattern
    sent, received = h @ source, h @ target
    scores = F.leaky_relu(at_rows(pattern, received) + at_columns(pattern, sent), 0.2)
    own_scores = F.leaky_relu(received + sent, 0.2)
    with torch.no_grad():
        present = scores.masked_fill(adj.weights == 0, -torch.inf)
        peak = own_scores.scatter_reduce(0, pattern.rows.long(), present, "amax")
    # Only an absent edge can score above the peak. The cap keeps 0 times its share at 0.
    shares = adj.weights * (scores - at_rows(pattern, peak)).clamp(max=30).exp()
    own_share = (own_scores - peak).exp()
    total = row_sums(pattern, shares) + own_share
    return (spmm(pattern, shares, h) + own_share[:, None] * h) / total[:, None]
