from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn, param
from gtbench_zoo.attacks.shares import require_some, share_of

_REWIRING_ROUNDS = 100


class RandomEdges(gtbench.Attack):
    """Removes random edges, adds random non-edges, or does both in equal parts.

    It flips rate × edges pairs in all, so with kind=both a rate of 0.4 removes 20% of the edges and
    adds as many. With preserve_degrees, the ends of the removed edges are paired up anew.
    """

    @dataclass(frozen=True)
    class Params(gtbench.Attack.Params):
        rate: float = param(0.2, "pairs flipped, as a share of the edges", min=0, max=1)
        kind: Literal["both", "add", "remove"] = param("both", "what happens to edges")
        preserve_degrees: bool = param(False, "every node keeps its degree")

        def __post_init__(self) -> None:
            if self.preserve_degrees and self.kind != "both":
                raise ValueError("preserve_degrees needs kind=both")

    params: Params

    def budget(self, graph: Graph) -> gtbench.Budget:
        removals, additions = self._counts(graph)
        if additions > (free := nn.count_non_edges(graph.adj)):
            raise gtbench.Skip(
                f"it would add {additions:,} edges, but only {free:,} pairs are free"
            )
        among = f"the graph's {graph.num_edges} edges"
        return gtbench.Budget(edges=require_some(removals + additions, self.params.rate, among))

    def perturb(self, graph: Graph) -> gtbench.Perturbation:
        removals, additions = self._counts(graph)
        removed = graph.adj.pairs[:, torch.randperm(graph.num_edges)[:removals]]
        if self.params.preserve_degrees:
            removed, added = _rewire(graph.adj, removed)
            if self.params.rate and not removed.numel():
                raise gtbench.Skip("it found no two edges whose ends can be swapped")
        else:
            added = nn.sample_non_edges(graph.adj, additions)
        return gtbench.Perturbation(edges=torch.cat([removed, added], dim=1))

    def _counts(self, graph: Graph) -> tuple[int, int]:
        flips = share_of(self.params.rate, graph.num_edges)
        removals = {"both": flips // 2, "add": 0, "remove": flips}[self.params.kind]
        return removals, flips - removals


def _rewire(adj: nn.Adjacency, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The edges to remove and to add, after rounds of swapping ends between two of `edges`.

    A swap is made only if both new pairs are free, so degrees hold after every round. An edge that
    never finds a partner stays.
    """
    current = edges.clone()
    moved = torch.zeros(edges.shape[1], dtype=torch.bool)
    for _ in range(_REWIRING_ROUNDS):
        waiting = int((~moved).sum())
        half = min(waiting, len(moved) // 2)
        if half == 0:
            break
        order = (torch.rand(len(moved)) + moved).argsort()  # those still waiting come first
        first, second = order[: 2 * half].view(2, half)
        ours, theirs = current[:, first], current[:, second]
        theirs = torch.where(torch.rand(half) < 0.5, theirs, theirs.flip(0))
        new = torch.cat([torch.stack([ours[0], theirs[0]]), torch.stack([ours[1], theirs[1]])], 1)
        keys = nn.pair_keys(torch.cat([new, current], dim=1), adj.num_nodes)
        _, which, counts = keys.unique(return_inverse=True, return_counts=True)
        free = (new[0] != new[1]) & ~nn.are_edges(adj, new) & (counts[which[: 2 * half]] == 1)
        swapped = free.view(2, half).all(0).repeat(2)
        changed = order[: 2 * half][swapped]
        current[:, changed] = new[:, swapped]
        moved[changed] = True
    return edges[:, moved], current[:, moved]
