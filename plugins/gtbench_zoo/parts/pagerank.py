"""Each node's most relevant others by personalised PageRank, without any n × n matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gtbench import nn, param

_SOURCES_AT_ONCE = 256
_EXACT_UP_TO = 10**9  # nodes × entries
_LARGE_GRAPH_TOLERANCE = 1e-4


def tolerance_param() -> float | None:
    return param(None, "least mass per edge that PageRank follows, if not by size", min=0, max=1)


def as_scipy(adj: nn.SparseMatrix) -> Any:
    import scipy.sparse  # slow to import, and a cached run never needs it

    parts = adj.weights, adj.pattern.columns, adj.pattern.offsets
    arrays = tuple(part.detach().cpu().numpy().copy() for part in parts)
    return scipy.sparse.csr_array(arrays, shape=adj.pattern.shape)


def with_loops(adj: nn.Adjacency) -> Any:
    import scipy.sparse

    return as_scipy(adj) + scipy.sparse.eye_array(adj.num_nodes, dtype=np.float32)


def identity_blocks(n: int) -> Iterator[Any]:
    """The rows of the identity, a block at a time."""
    import scipy.sparse

    for start in range(0, n, _SOURCES_AT_ONCE):
        rows = min(_SOURCES_AT_ONCE, n - start)
        yield scipy.sparse.eye_array(rows, n, k=start, dtype=np.float32, format="csr")


def pagerank_blocks(
    walk: Any, restart: float, steps: int, tolerance: float | None
) -> Iterator[Any]:
    """Blocks of rows of what `steps` iterations of r <- restart e + (1 - restart) r P give.

    Mass is not followed from a node where it has thinned to under `tolerance` for each edge. That
    bounds the work for a source, whatever the size of the graph. Tolerance 0 is exact, and None is
    exact where that takes no more than seconds.
    """
    if tolerance is None:
        tolerance = 0 if walk.shape[0] * walk.nnz <= _EXACT_UP_TO else _LARGE_GRAPH_TOLERANCE
    if tolerance == 0:
        return _exact_blocks(walk, restart, steps)
    return _pruned_blocks(walk, restart, steps, tolerance)


def _exact_blocks(walk: Any, restart: float, steps: int) -> Iterator[Any]:
    entries = (walk.T * (1 - restart)).tocsr().tocoo()
    pattern = nn.Pattern(torch.tensor(entries.row), torch.tensor(entries.col), entries.shape)
    onward = nn.SparseMatrix(pattern, torch.tensor(entries.data, dtype=torch.float32))
    for sources in identity_blocks(walk.shape[0]):
        ranks = start = torch.from_numpy(sources.T.toarray()).contiguous()
        for _ in range(steps):
            ranks = (onward @ ranks).add_(start, alpha=restart)
        yield type(sources)(ranks.T.numpy())


def _pruned_blocks(walk: Any, restart: float, steps: int, tolerance: float) -> Iterator[Any]:
    least = tolerance * np.diff(walk.indptr)
    onward = (walk * (1 - restart)).astype(np.float32)
    for mass in identity_blocks(walk.shape[0]):
        stopped = []
        for step in range(steps):
            stopped.append(mass * restart)
            if step:  # even a hub is followed from itself
                mass.data[mass.data < least[mass.indices]] = 0
                mass.eliminate_zeros()
            mass = mass @ onward
            if mass.nnz == 0:
                break
        yield sum(reversed(stopped), mass)


def top_others(blocks: Iterator[Any], k: int) -> tuple[Tensor, Tensor]:
    """For each row, its `k` highest-scoring other nodes, and which of the `k` places are filled."""
    members, scores = top_scores(blocks, k, others_only=True)
    return members, scores > 0


def top_scores(blocks: Iterator[Any], k: int, others_only: bool = False) -> tuple[Tensor, Tensor]:
    """For each row, its `k` highest-scoring nodes and their scores.

    An empty place holds the node itself, with a score of 0.
    """
    members: list[NDArray[np.int64]] = []
    kept: list[NDArray[np.float32]] = []
    for block in blocks:
        for start, stop in zip(block.indptr[:-1], block.indptr[1:], strict=True):
            node, columns, scores = len(members), block.indices[start:stop], block.data[start:stop]
            wanted = np.flatnonzero((scores > 0) & (columns != (node if others_only else -1)))
            if len(wanted) > k:
                wanted = wanted[np.argpartition(-scores[wanted], k)[:k]]
            wanted = wanted[np.argsort(columns[wanted])]
            members.append(np.full(k, node))
            kept.append(np.zeros(k, np.float32))
            members[-1][: len(wanted)], kept[-1][: len(wanted)] = columns[wanted], scores[wanted]
    return torch.from_numpy(np.stack(members)), torch.from_numpy(np.stack(kept))
