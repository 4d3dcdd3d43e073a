"""Prints the seconds that one of PyGDebias's methods takes for an epoch. For timing only.

It has a process to itself because importing PyGDebias reads the command line, reseeds the
generators and resets the CPU affinity. Arguments come as JSON on stdin.
"""

import contextlib
import json
import sys
import time
import warnings
from unittest.mock import MagicMock

import torch
import torch_geometric.utils
from safetensors.torch import load_file

NEVER_CALLED = """cytoolz dgl dgl.data dgl.function dgl.nn gdown gensim gensim.models matplotlib
matplotlib.pyplot six six.moves torch_scatter torch_sparse"""


def import_pygdebias():
    sys.modules |= {name: MagicMock() for name in NEVER_CALLED.split()}
    scatter = torch_geometric.utils.scatter
    sys.modules["torch_scatter"].scatter = sys.modules["torch_scatter"].scatter_add = scatter
    from pygdebias import debiasing

    return debiasing


def fit(debiasing, method, graph, epochs, device, settings):
    """Seconds for a whole fit."""
    n, nodes = len(graph["y"]), torch.arange(len(graph["y"]))
    # The authors' loaders add self-loops.
    indices = torch.stack([torch.cat([graph[end].long(), nodes]) for end in ("rows", "columns")])
    adj = torch.sparse_coo_tensor(indices, torch.ones(indices.shape[1]), (n, n)).coalesce()
    split = [graph[f"{name}_nodes"] for name in ("train", "val", "test")]
    data = (adj, graph["x"].clone(), graph["y"], *split, graph["sensitive"].float())
    column = int(graph["sensitive_columns"][0])
    if method == "nifty":
        model = debiasing.NIFTY(*data, column, sim_coeff=0.6, device=device)
        model.drop_edge_rate_1 = model.drop_edge_rate_2 = 0.001
        model.drop_feature_rate_1 = model.drop_feature_rate_2 = 0.1
        started = time.perf_counter()
        model.fit(epochs)
    elif method == "fairgnn":
        model = debiasing.FairGNN(graph["x"].shape[1], acc=0, epoch=epochs)
        edges = MagicMock()  # it would find the edges in a dense n × n copy
        edges.to_dense().nonzero.return_value = adj.indices().T
        started = time.perf_counter()
        model.fit(edges, *data[1:], nodes, device=device)
    else:
        started = time.perf_counter()
        debiasing.FairVGNN().fit(*data, column, epochs=epochs, **settings)
    return time.perf_counter() - started


def main():
    task = json.load(sys.stdin)
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        debiasing = import_pygdebias()
        torch.set_num_threads(1)
        graph, epochs = load_file(task["graph"]), task["epochs"]
        # The difference between a short and a long fit leaves out all set-up.
        _, short, long = (
            fit(debiasing, task["method"], graph, count, task["device"], task["settings"])
            for count in (1, 1, 1 + epochs)
        )
    print((long - short) / epochs)


if __name__ == "__main__":
    main()
