"""A few eigenvectors of a graph, the same every time."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from gtbench import nn
from gtbench_zoo.parts.pagerank import as_scipy
from gtbench_zoo.parts.remembering import remembered

_DENSE_UP_TO = 600
# The gaps between eigenvalues close as a graph grows, and telling them apart takes ever more steps.
_TOLERANCE, _LARGE_GRAPH_TOLERANCE, _LARGE_FROM = 1e-6, 1e-3, 50_000


@remembered
def adjacency_eigenvectors(adj: nn.Adjacency, count: int) -> Tensor:
    """Those whose eigenvalues are largest in magnitude."""
    return _leading(
        as_scipy(adj).astype(np.float64), count if adj.pairs.numel() else 0, count, "LM"
    )


@remembered
def laplacian_eigenvectors(adj: nn.Adjacency, count: int) -> Tensor:
    """Those of the normalised Laplacian's lowest eigenvalues, without each component's zero."""
    import scipy.sparse  # slow to import, and a cached run never needs it

    links = as_scipy(adj).astype(np.float64)
    degrees = np.maximum(links.sum(1), 1)
    components, component = scipy.sparse.csgraph.connected_components(links, directed=False)
    lengths = np.sqrt(degrees / np.bincount(component, degrees)[component])
    trivial = scipy.sparse.csr_array((lengths, (component, np.arange(len(component)))))
    scale, operator = scipy.sparse.diags_array(degrees**-0.5), scipy.sparse.linalg.aslinearoperator
    # I - L, with its trivial eigenvalues moved below all the others.
    deflated = operator(scale @ links @ scale) - 2.1 * operator(trivial.T) @ operator(trivial)
    return _leading(deflated, min(count, adj.num_nodes - components), count, "LA")


def _leading(matrix: Any, available: int, count: int, which: Literal["LA", "LM"]) -> Tensor:
    """nodes × count, with zeros after the `available` ones."""
    import scipy.sparse.linalg

    n = matrix.shape[0]
    found = np.zeros((n, count))
    if available:
        if n <= max(_DENSE_UP_TO, available):  # ARPACK cannot find them all
            values, vectors = np.linalg.eigh(matrix @ np.eye(n))
        else:
            tolerance = _TOLERANCE if n < _LARGE_FROM else _LARGE_GRAPH_TOLERANCE
            start = np.random.default_rng(0).standard_normal(n)
            values, vectors = scipy.sparse.linalg.eigsh(
                matrix, available, which=which, v0=start, ncv=2 * available + 32, tol=tolerance
            )
        vectors = vectors[:, np.argsort(-abs(values) if which == "LM" else -values)[:available]]
        # The sign of the skew changes less under an attack than that of any one entry.
        found[:, : vectors.shape[1]] = vectors * np.where((vectors**3).sum(0) < 0, -1, 1)
    return torch.from_numpy(found)
