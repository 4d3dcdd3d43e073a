"""Slow work on the edges alone, done once for graphs that differ only in features or labels."""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from gtbench import nn

P = ParamSpec("P")
R = TypeVar("R")
Work = Callable[Concatenate[nn.Adjacency, P], R]

_KEPT = 4


def remembered(work: Work[P, R]) -> Work[P, R]:
    """Callers share a result, so they must not change it in place."""
    results: dict[object, R] = {}

    @wraps(work)
    def recall(adj: nn.Adjacency, /, *args: P.args, **kwargs: P.kwargs) -> R:
        parts = adj.pattern.offsets, adj.pattern.columns, adj.weights.detach()
        content = [hashlib.sha256(part.cpu().contiguous().numpy().data).digest() for part in parts]
        key = (*content, *args, *kwargs.items())
        results[key] = results.pop(key) if key in results else work(adj, *args, **kwargs)
        if len(results) > _KEPT:
            del results[next(iter(results))]
        return results[key]

    return recall
