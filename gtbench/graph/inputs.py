"""Checks on the arrays that a graph is built from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtbench.errors import RequestError

MAX_CATEGORIES = 256
MAX_EDGES = 2**30 - 1  # both directions are indexed with 32 bits


def _tensor(values: Any, name: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu().to_dense()
    try:
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError) as error:
        raise RequestError(f"`{name}` must be an array of numbers: {error}") from error


def _whole(values: Tensor, name: str) -> Tensor:
    if values.is_floating_point() and not bool((values % 1 == 0).all()):
        raise RequestError(f"`{name}` must hold whole numbers.")
    return values.long()


def _per_node(values: Tensor, name: str, num_nodes: int) -> Tensor:
    if values.shape not in ((num_nodes,), (num_nodes, 1)):
        raise RequestError(
            f"`{name}` has shape {tuple(values.shape)}; give one value for each of the "
            f"{num_nodes} nodes."
        )
    return values.reshape(num_nodes)


def features(x: Any) -> Tensor:
    x = _tensor(x, "x").float().contiguous()
    if x.dim() != 2 or 0 in x.shape:
        raise RequestError(f"`x` has shape {tuple(x.shape)}; give a nodes × features matrix.")
    if not all(bound.isfinite() for bound in x.aminmax()):
        node, column = (~x.isfinite()).nonzero()[0].tolist()
        raise RequestError(
            f"`x` is missing or infinite at node {node}, column {column}; fill or drop such values."
        )
    return x


def edges(edge_index: Any, num_nodes: int) -> Tensor:
    pairs = _whole(_tensor(edge_index, "edge_index"), "edge_index")
    if pairs.numel() == 0:
        return pairs.reshape(2, 0)
    if pairs.dim() != 2 or pairs.shape[0] != 2:
        raise RequestError(f"`edge_index` has shape {tuple(pairs.shape)}; give it as 2 × edges.")
    if pairs.shape[1] > MAX_EDGES:
        raise RequestError(f"`edge_index` lists more than the limit of {MAX_EDGES:,} edges.")
    for node in map(int, pairs.aminmax()):
        if not 0 <= node < num_nodes:
            raise RequestError(
                f"`edge_index` names node {node}; number the nodes from 0 to {num_nodes - 1}."
            )
    return pairs


def categories(values: Any, name: str, num_nodes: int) -> Tensor:
    """Labels or groups, numbered from 0 without gaps. NaN and -1 stand for unknown."""
    values = _per_node(_tensor(values, name), name, num_nodes)
    values = _whole(values.nan_to_num(-1) if values.is_floating_point() else values, name)
    known = values[values != -1].unique().tolist()
    if not 2 <= len(known) <= MAX_CATEGORIES or known != list(range(len(known))):
        raise RequestError(
            f"`{name}` holds {known[:6]}{' and more' if len(known) > 6 else ''}. It needs 2 to "
            f"{MAX_CATEGORIES} different values, numbered 0, 1, 2 and so on, with -1 for unknown."
        )
    return values


def mask(values: Any, name: str, num_nodes: int) -> Tensor:
    if values is None:
        return torch.zeros(num_nodes, dtype=torch.bool)
    values = _per_node(_tensor(values, name), name, num_nodes)
    if not bool(((values == 0) | (values == 1)).all()):
        raise RequestError(f"`{name}` must be true or false for each node.")
    return values.bool()
