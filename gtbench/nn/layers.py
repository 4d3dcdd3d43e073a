"""Message-passing layers. Each equals PyG's and is twice differentiable in the edge weights."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gtbench.graph.adjacency import Adjacency, Aggregation
from gtbench.graph.features import Features
from gtbench.graph.sparse import at_columns, at_rows, row_sums, spmm

States = Tensor | Features


def project(h: States, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(h, Tensor):
        return F.linear(h, weight, bias)
    return h.project(weight) if bias is None else h.project(weight) + bias


def _linear_map(
    h: States,
    linear: nn.Linear,
    adj: Adjacency,
    how: Aggregation | None,
    masks: Tensor | None,
    then: Tensor | None,
) -> Tensor:
    """Column masks, aggregation, a linear layer and one more matrix, in the cheapest order."""
    weight: Tensor = linear.weight
    bias: Tensor = linear.bias
    if then is not None:
        weight, bias = then @ weight, None if bias is None else then @ bias
    if masks is not None:
        weight = (masks[:, None] * weight).flatten(0, 1)
        bias = None if bias is None else bias.repeat(len(masks))
    aggregate_first = weight.shape[1] <= weight.shape[0]
    if isinstance(h, Features):
        # Without gradients, an aggregation needs no backward pass and serves every later pass.
        reusable = not (h.requires_grad or adj.varies)
        worth_keeping = reusable and (h.constant or h.width <= 4 * weight.shape[0])
        aggregate_first = h.sparse is None and (aggregate_first or worth_keeping)
    if how is None:
        out = project(h, weight, bias)
    elif aggregate_first:
        out = F.linear(adj.aggregate(h, how), weight, bias)
    else:
        out = adj.aggregate(project(h, weight), how) + bias
    return out if masks is None else out.unflatten(1, (len(masks), -1))


class Layer(nn.Module):
    """Maps node states and edges to new node states: `layer(h, adj)`.

    With `masks`, K × width, the layer is applied to `h * mask` for each, and gives nodes × K × out;
    it takes such states too. With `then`, it gives `layer(h, adj) @ then.T`. A linear layer folds
    both into its weights.
    """

    linear: nn.Linear

    def forward(
        self, h: States, adj: Adjacency, masks: Tensor | None = None, then: Tensor | None = None
    ) -> Tensor:
        if masks is not None:
            h = (h.dense() if isinstance(h, Features) else h)[:, None] * masks
        if isinstance(h, Tensor) and h.dim() == 3:
            out = torch.stack([self.transform(each, adj) for each in h.unbind(1)], dim=1)
        else:
            out = self.transform(h, adj)
        return out if then is None else F.linear(out, then)

    def transform(self, h: States, adj: Adjacency) -> Tensor:
        """What a layer that folds nothing has to define."""
        raise NotImplementedError

    def input_linears(self) -> list[nn.Linear]:
        """The maps that read the input. The layer sees nothing outside the span of their rows."""
        return [self.linear]


class DenseLayer(Layer):
    """A linear layer, which ignores the edges."""

    aggregation: Aggregation | None = None

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(
        self, h: States, adj: Adjacency, masks: Tensor | None = None, then: Tensor | None = None
    ) -> Tensor:
        return _linear_map(h, self.linear, adj, self.aggregation, masks, then)


class GCNLayer(DenseLayer):
    """D^-1/2 (A + I) D^-1/2 H W + b (Kipf and Welling, 2017)."""

    aggregation = "gcn"

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)


class SAGELayer(DenseLayer):
    """W (the neighbours' mean) + W_root h + b (Hamilton et al., 2017)."""

    aggregation = "mean"

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.root = nn.Linear(in_channels, out_channels, bias=False)

    def forward(
        self, h: States, adj: Adjacency, masks: Tensor | None = None, then: Tensor | None = None
    ) -> Tensor:
        own = _linear_map(h, self.root, adj, None, masks, then)
        return super().forward(h, adj, masks, then) + own

    def input_linears(self) -> list[nn.Linear]:
        return [self.root, self.linear]


class GINLayer(Layer):
    """A two-layer perceptron on (A + I) H (Xu et al., 2019, with epsilon 0).

    Layer normalisation stands where the paper has batch normalisation: it tames the sums at hubs
    without making one node's output depend on every other node.
    """

    def __init__(self, in_channels: int, out_channels: int, hidden: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, hidden)
        self.rest = nn.Sequential(nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, out_channels))

    def forward(
        self, h: States, adj: Adjacency, masks: Tensor | None = None, then: Tensor | None = None
    ) -> Tensor:
        out = self.rest(_linear_map(h, self.linear, adj, "sum", masks, None))
        return out if then is None else F.linear(out, then)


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

    def transform(self, h: States, adj: Adjacency) -> Tensor:
        heads = project(h, self.linear.weight).chunk(len(self.source), dim=1)
        outputs = [
            _attend(head.contiguous(), source, target, adj)
            for head, source, target in zip(heads, self.source, self.target, strict=True)
        ]
        return torch.cat(outputs, dim=1) + self.bias


def _attend(h: Tensor, source: Tensor, target: Tensor, adj: Adjacency) -> Tensor:
    pattern = adj.pattern
    sent, received = h @ source, h @ target
    scores = F.leaky_relu_(at_rows(pattern, received) + at_columns(pattern, sent), 0.2)
    own_scores = F.leaky_relu(received + sent, 0.2)
    with torch.no_grad():
        present = scores.masked_fill(adj.weights == 0, -torch.inf)
        peak = own_scores.scatter_reduce(0, pattern.rows.long(), present, "amax")
    # Only an absent edge can score above the peak. The cap keeps 0 times its share at 0.
    shares = adj.weights * (scores - at_rows(pattern, peak)).clamp(max=30).exp_()
    own_share = (own_scores - peak).exp()
    total = row_sums(pattern, shares) + own_share
    return (spmm(pattern, shares, h) + own_share[:, None] * h) / total[:, None]
