"""NAGphormer's network (Chen et al., 2023): attention among each node's own few tokens."""

import math

import torch
from torch import Tensor, nn

from gtbench.graph.adjacency import Adjacency
from gtbench.graph.features import Features
from gtbench.nn.dropout import Dropout
from gtbench.nn.layers import Layer, States, project

HOPS = 2


class TransformerBlock(nn.Module):
    """A pre-norm encoder layer, written out because fused attention has no second derivative."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.attention_dropout = Dropout(dropout)
        self.merge = nn.Sequential(nn.Linear(width, width), Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.queries_keys_values(self.attention_norm(tokens))
        queries, keys, values = parts.unflatten(2, (3, self.heads, -1)).unbind(2)
        # With a handful of tokens, broadcasting beats a batch of tiny matrix products.
        scores = (queries[:, :, None] * keys[:, None]).sum(-1) / math.sqrt(keys.shape[-1])
        shares = self.attention_dropout(scores.softmax(2))
        tokens = tokens + self.merge((shares[..., None] * values[:, None]).sum(2).flatten(2))
        return tokens + self.feed_forward(tokens)


class TokenTransformer(Layer):
    """As a layer, its tokens are a node's features after 0, 1 and 2 rounds of GCN aggregation.

    `on_tokens` takes any others, as nodes × tokens × in_channels.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int,
        layers: int,
        heads: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, hidden)
        blocks = (TransformerBlock(hidden, heads, dropout) for _ in range(layers))
        self.encoder = nn.Sequential(*blocks, nn.LayerNorm(hidden))
        # The paper also scores the node's own token, which cancels in the softmax.
        self.hop_score = nn.Linear(hidden, 1, bias=False)
        narrow = (hidden + 1) // 2
        self.out = nn.Sequential(
            nn.Linear(hidden, narrow), nn.ReLU(), nn.Linear(narrow, out_channels)
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02 / math.sqrt(layers))
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def transform(self, h: States, adj: Adjacency, nodes: Tensor | None = None) -> Tensor:
        narrow = self.linear.in_features <= self.linear.out_features
        h = h if narrow else project(h, self.linear.weight)
        hops = [h.dense() if isinstance(h, Features) else h, adj.aggregate(h, "gcn")]
        while len(hops) <= HOPS:
            hops.append(adj.aggregate(hops[-1], "gcn"))
        tokens = torch.stack(
            [hop if nodes is None else hop.index_select(0, nodes) for hop in hops], 1
        )
        return self._read_out(self.linear(tokens) if narrow else tokens + self.linear.bias)

    def on_tokens(self, tokens: Tensor) -> Tensor:
        return self._read_out(self.linear(tokens))

    def _read_out(self, tokens: Tensor) -> Tensor:
        own, hops = self.encoder(tokens).split([1, tokens.shape[1] - 1], dim=1)
        return self.out(own.squeeze(1) + (self.hop_score(hops).softmax(1) * hops).sum(1))
