"""Importing DeepRobust 0.2.11, silencing it, and giving it graphs in its own form."""

import importlib
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

import gtbench
from gtbench import Graph, nn
from gtbench_zoo.parts.pagerank import as_scipy

# It imports these, without declaring them all, for methods that are not offered here.
_UNUSED = {
    "gensim": (),
    "gensim.models": ("Word2Vec", "KeyedVectors"),
    "torch_sparse": ("SparseTensor", "set_diag", "coalesce", "matmul"),
    "torch_scatter": ("scatter_add",),
}
DENSE = gtbench.Needs(max_nodes=20_000, max_nodes_on_cpu=5_000, dense_arrays=20)


@contextmanager
def quietly() -> Iterator[None]:
    sink = io.StringIO()
    with redirect_stdout(sink), redirect_stderr(sink), warnings.catch_warnings(action="ignore"):
        yield


@cache
def deeprobust(part: str) -> Any:
    """`deeprobust.graph.<part>`. Stand-ins for what it lacks exist only while it is imported."""
    with quietly(), torch.random.fork_rng(devices=[]):
        importlib.import_module("torch_geometric.nn")  # first, so that it never meets a stand-in
        absent = [name for name in _UNUSED if name not in sys.modules]
        for name in absent:
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(dict.fromkeys(_UNUSED[name], object))
        try:
            return importlib.import_module(f"deeprobust.graph.{part}")
        finally:
            for name in absent:
                del sys.modules[name]


def features_of(graph: Graph) -> Any:
    import scipy.sparse

    return scipy.sparse.csr_matrix(graph.x.detach().cpu().numpy())


def adjacency_of(graph: Graph) -> Any:
    import scipy.sparse

    return scipy.sparse.csr_matrix(as_scipy(graph.adj))


def array(values: Tensor) -> Any:
    """Its losses read every node's label, if only to print them, so unknown becomes 0."""
    return values.clamp(min=0).cpu().numpy()


def training_data(graph: Graph) -> tuple[Any, ...]:
    nodes = array(graph.train_nodes), array(graph.val_nodes)
    return features_of(graph), adjacency_of(graph), array(graph.y), *nodes


def flips_to(attacked: Any, graph: Graph) -> Tensor:
    """The pairs in which a matrix of DeepRobust's differs from the graph."""
    is_tensor = isinstance(attacked, Tensor)
    edges = attacked.nonzero().T if is_tensor else torch.from_numpy(np.array(attacked.nonzero()))
    return graph.adj.flipped(nn.Adjacency.from_edges(edges, graph.num_nodes).pairs).pairs
