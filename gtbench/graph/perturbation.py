"""What an attack changes, and how much it was allowed to."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from gtbench.errors import RunError
from gtbench.graph.adjacency import pair_keys
from gtbench.graph.graph import Graph
from gtbench.graph.sampling import are_edges


@dataclass(frozen=True)
class Budget:
    """The most that an attack may change. What it leaves at 0 it may not touch."""

    edges: int = 0
    """Unordered pairs added or removed."""
    features: float = 0.0
    """The root mean square of the moves, each in units of its column's standard deviation."""
    labels: int = 0
    groups: int = 0
    entries: int = 0
    """Feature values changed, each within its column's range. It stands instead of `features`."""


@dataclass(frozen=True, eq=False)
class Perturbation:
    """An attack's result. Anything left out stays as it is."""

    edges: Tensor | None = None
    """2 × k pairs to flip: an edge is removed, a non-edge added."""
    features: Tensor | None = None
    """Added to `x`."""
    labels: Tensor | None = None
    """Every node's new label."""
    groups: Tensor | None = None
    """Every node's new group. The sensitive features follow it."""
    group_noise: Tensor | None = None
    """The chance with which a group was changed, where methods may know it."""
    scored_nodes: Tensor | None = None
    """The test nodes on which the attack is scored, if not all."""

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def apply(self, graph: Graph) -> Graph:
        if self.edges is not None:
            graph = graph.replace(adj=graph.adj.flipped(self.edges))
        if self.features is not None:
            graph = graph.replace(x=graph.x + self.features.to(graph.x)).settled()
        if self.groups is not None:
            graph = graph.with_sensitive(self.groups.to(graph.y)).settled()
        if self.group_noise is not None:
            graph = graph.replace(group_noise=self.group_noise.to(graph.x))
        if self.labels is not None:
            graph = graph.replace(y=self.labels.to(graph.y))
        return graph

    def audit(self, graph: Graph, budget: Budget) -> dict[str, float]:
        """What really changes in `graph`. Raises RunError if that is malformed or over budget."""
        changes: dict[str, float] = {}
        if self.edges is not None:
            changes |= _edge_changes(self.edges, graph)
        if self.features is not None:
            changes |= _feature_changes(self.features, graph, by_count=budget.entries > 0)
        if self.labels is not None:
            changes["labels"] = _count_changes(self.labels, graph.y, graph.num_classes, "labels")
        if self.groups is not None:
            changes["groups"] = _count_changes(
                self.groups, graph.sensitive, graph.num_groups, "groups"
            )
        for kind, allowed in vars(budget).items():
            rounding = 1e-4 * allowed if kind == "features" else 0
            if not changes.get(kind, 0) <= allowed + rounding:
                raise RunError(
                    f"the attack changed {kind} by {changes[kind]:g}, but its budget() allows "
                    f"{allowed:g}"
                )
        scored = self.scored_nodes
        if scored is not None and not (len(scored) and torch.isin(scored, graph.test_nodes).all()):
            raise RunError("an attack's scored_nodes must be some of the test nodes")
        return changes


def _edge_changes(pairs: Tensor, graph: Graph) -> dict[str, float]:
    n = graph.num_nodes
    if pairs.dim() != 2 or pairs.shape[0] != 2 or pairs.is_floating_point():
        raise RunError("an attack's edges must be a 2 × k tensor of node numbers")
    if ((pairs < 0) | (pairs >= n)).any() or (pairs[0] == pairs[1]).any():
        raise RunError("the attack flips a self-loop, or a pair with a node that does not exist")
    if len(pair_keys(pairs, n).unique()) < pairs.shape[1]:
        raise RunError("the attack flips a pair twice; list each pair once, in one direction")
    removed = are_edges(graph.adj, pairs)
    before = graph.adj.degrees()
    after = before.index_add(0, pairs.flatten(), (1 - 2 * removed.float()).repeat(2))
    return {
        "edges": pairs.shape[1],
        "edges_added": int((~removed).sum()),
        "edges_removed": int(removed.sum()),
        "nodes_isolated": int(((after == 0) & (before > 0)).sum()),
    }


def _feature_changes(moves: Tensor, graph: Graph, by_count: bool) -> dict[str, float]:
    if moves.shape != graph.x.shape:
        raise RunError(f"an attack's features must have the shape of x, {tuple(graph.x.shape)}")
    if moves[:, graph.sensitive_columns].any():
        raise RunError("the attack moves the sensitive feature; change `groups` for that")
    if by_count:
        moved, (low, high) = graph.x + moves, graph.x.aminmax(dim=0)
        slack = 1e-4 * (high - low)
        if not ((moved >= low - slack) & (moved <= high + slack)).all():
            raise RunError("the attack moves a feature outside its column's range")
        return {"entries": int(moves.count_nonzero())}
    squares = moves.square().mean(0)
    return {"features": float((squares / graph.x.var(0)).where(squares != 0, 0).mean().sqrt())}


def _count_changes(new: Tensor, old: Tensor | None, num_values: int, name: str) -> int:
    if old is None or new.shape != old.shape or ((new < -1) | (new >= num_values)).any():
        raise RunError(f"an attack's {name} must give each node one of the graph's {name}")
    if ((new < 0) != (old < 0)).any():
        raise RunError(
            f"an attack's {name} must leave unknown {name} unknown, and known ones known"
        )
    return int((new != old).sum())
