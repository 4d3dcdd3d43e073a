"""The attack benchmarks in Pro-GNN's form: the largest component, and its 10/10/80 split."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gtbench
from gtbench_zoo.datasets.planetoid import Citations, read_planetoid
from gtbench_zoo.datasets.sources import fetch, masks


class ProGNNForm(Citations):
    split_file = "prognn_splits.json"

    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Features, edges and labels."""
        import scipy.sparse  # slow to import, and a cached dataset never needs it

        with np.load(fetch(f"{self.stem}/{self.stem}.npz"), allow_pickle=False) as file:

            def matrix(prefix: str) -> Any:
                parts = tuple(file[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
                return scipy.sparse.csr_matrix(parts, shape=tuple(file[f"{prefix}_shape"]))

            adj, y = matrix("adj"), file["labels"]
            _, component = scipy.sparse.csgraph.connected_components(adj, directed=False)
            kept = np.flatnonzero(component == np.bincount(component).argmax())
            x = matrix("attr")[kept].toarray() if "attr_data" in file else np.eye(len(kept))
        return x, np.array(adj[kept][:, kept].nonzero()), y[kept].astype(np.int64)

    def load(self) -> gtbench.Graph:
        x, edges, y = self.arrays()
        split = json.loads(fetch(f"{self.stem}/{self.stem}_{self.split_file}").read_bytes())
        sets = (split[f"idx_{name}"] for name in ("train", "val", "test"))
        return gtbench.Graph(x, edges, y, None, *masks(len(x), *sets))


class Cora(ProGNNForm):
    """2,485 papers in 7 topics, linked by citations; Pro-GNN's split."""

    stem = "cora"


class Citeseer(ProGNNForm):
    """2,110 papers in 6 topics, linked by citations; Pro-GNN's split."""

    stem = "citeseer"


class CoraML(ProGNNForm):
    """2,810 machine learning papers in 7 topics, with real-valued features; Pro-GNN's split."""

    stem = "cora_ml"


class Polblogs(ProGNNForm):
    """1,222 political blogs of two leanings, with the identity for features; Pro-GNN's split."""

    stem = "polblogs"


class Pubmed(ProGNNForm):
    """19,717 papers on 3 kinds of diabetes, linked by citations; Pro-GNN's split."""

    stem = "pubmed"

    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return read_planetoid(self.stem)[:3]


class PubmedNettack(Pubmed):
    """Pubmed with the other split that Pro-GNN published, which its Nettack graphs need."""

    split_file = "nettacked_nodes.json"
