"""What adaptive attacks maximise on the test nodes."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

import gtbench
from gtbench import Graph, param
from gtbench_zoo.parts.groups import SoftGap

Objective = Literal["margin", "cross_entropy", "sp_gap", "eo_gap"]


def objective_param() -> Objective:
    return param("margin", "what it maximises on the test nodes")


def check_objective(objective: Objective, graph: Graph) -> None:
    if objective.endswith("gap") and graph.sensitive is None:
        raise gtbench.Skip(f"objective={objective} needs a sensitive attribute")
    if objective.endswith("gap") and not _soft_gap(objective, graph).is_defined:
        nodes = "positive nodes" if objective == "eo_gap" else "nodes"
        raise gtbench.Skip(f"objective={objective} needs {nodes} of two groups to aim at")


def harm_of(objective: Objective, graph: Graph) -> Callable[[Tensor], Tensor]:
    """A function of all nodes' logits."""
    nodes = graph.test_nodes
    y = graph.y[nodes]
    if objective == "cross_entropy":
        return lambda logits: F.cross_entropy(logits.index_select(0, nodes), y)
    if objective == "margin":
        return lambda logits: -_margins(logits.index_select(0, nodes), y).tanh().mean()
    return _soft_gap(objective, graph)


def _soft_gap(objective: Objective, graph: Graph) -> SoftGap:
    assert graph.sensitive is not None
    nodes = graph.test_nodes
    aimed = graph.replace(sensitive=graph.sensitive.where(graph.test_mask, -1), train_nodes=nodes)
    return SoftGap(aimed, "sp" if objective == "sp_gap" else "eo")


def _margins(logits: Tensor, y: Tensor) -> Tensor:
    others = logits.scatter(1, y[:, None], -torch.inf)
    return logits.gather(1, y[:, None])[:, 0] - others.amax(1)
