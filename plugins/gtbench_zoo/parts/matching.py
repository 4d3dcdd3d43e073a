"""Real counterfactuals: the nearest nodes, in representation space, that differ in a given way."""

import torch
from torch import Tensor

from gtbench import Graph, nn
from gtbench_zoo.parts.groups import groups_of

_QUERIES_AT_ONCE = 256
MAX_CANDIDATES = 16_384  # a random sample of more, so that a search stays linear in the nodes


class Matches:
    """Each node's nearest with the same label and another group; `other_label` swaps the two."""

    def __init__(self, graph: Graph, count: int, other_label: bool = False) -> None:
        count = min(count, graph.num_nodes - 1)
        self._graph, self._count, self._other_label = graph, count, other_label
        self.nodes = graph.y.new_zeros(graph.num_nodes, count)
        self.weights = graph.x.new_zeros(graph.num_nodes, count)
        """For a mean over all matches; 0 where a node has too few."""
        self._pattern = nn.from_lists(self.nodes, self.weights, graph.num_nodes).pattern

    @torch.no_grad()
    def refresh(self, h: Tensor, logits: Tensor) -> None:
        """Search again, in place. Outside the training set, a node's label is the predicted one."""
        graph, groups = self._graph, groups_of(self._graph)
        labels = graph.y.where(graph.train_mask, logits.argmax(1))
        same, other = (groups, labels) if self._other_label else (labels, groups)
        self.weights.zero_()
        for cell in torch.stack([same, other], 1)[groups >= 0].unique(dim=0):
            alike = (same == cell[0]) & (groups >= 0)
            queries = (alike & (other == cell[1])).nonzero()[:, 0]
            candidates = (alike & (other != cell[1])).nonzero()[:, 0]
            sample = torch.randperm(len(candidates), device=h.device)[:MAX_CANDIDATES]
            self._search(h, queries, candidates[sample])
        self.weights /= self.weights.sum().clamp(min=1)
        self._pattern.copy_(nn.from_lists(self.nodes, self.weights, len(h)).pattern)

    def _search(self, h: Tensor, queries: Tensor, candidates: Tensor) -> None:
        count, points = min(self._count, len(candidates)), h[candidates]
        half_norms = points.square().sum(1) / 2
        for block in queries.split(_QUERIES_AT_ONCE):
            closeness = torch.addmm(half_norms, h[block], points.T, beta=-1)
            self.nodes[block, :count] = candidates[closeness.topk(count, sorted=False).indices]
            self.weights[block, :count] = 1

    def weighted_sum(self, h: Tensor) -> Tensor:
        """Of the rows of each node's matches."""
        return nn.spmm(self._pattern, self.weights.flatten(), h)

    def distance(self, unit: Tensor) -> Tensor:
        """The mean of 1 - |cosine| between rows of unit length and their matches."""
        return (1 - nn.sddmm(self._pattern, unit, unit).abs()) @ self.weights.flatten()
