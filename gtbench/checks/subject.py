"""What a check is given, and how it ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic

import torch

from gtbench.files import digest
from gtbench.graph.graph import Graph
from gtbench.plugin.registry import Registry
from gtbench.plugin.spec import C, Spec


class CheckFailed(AssertionError):
    """A plugin broke a promise. The message says how, and what to change."""


@dataclass(eq=False)
class Subject(Generic[C]):
    spec: Spec[C]
    graph: Graph
    registry: Registry


def require(kept: object, message: str) -> None:
    if not kept:
        raise CheckFailed(message)


@contextmanager
def unchanged(tensors: dict[str, torch.Tensor], owner: str) -> Iterator[None]:
    before = {name: digest(tensor) for name, tensor in tensors.items()}
    yield
    for name, tensor in tensors.items():
        require(
            digest(tensor) == before[name],
            f"it changed {owner}'s {name} in place. Change a clone instead",
        )


def small_graph(classes: int = 2, groups: int = 2, nodes: int = 96) -> Graph:
    """One that can be learnt. Column 0 is the group, and the last node is isolated."""
    generator, order = torch.Generator().manual_seed(0), torch.arange(nodes)
    y = order // 3 % classes
    x = torch.randn(nodes, 6, generator=generator) + torch.eye(6)[1 + y]
    sensitive = order // (3 * classes) % groups if groups else None
    if sensitive is not None:
        x[:, 0] = sensitive
    pairs = torch.randint(nodes - 1, (2, 10 * nodes), generator=generator)
    kept = (y[pairs[0]] == y[pairs[1]]) | (torch.rand(10 * nodes, generator=generator) < 0.3)
    return Graph(x, pairs[:, kept], y, sensitive, *(order % 3 == part for part in range(3)))
