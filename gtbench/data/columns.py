"""The feature columns that a method sees: their scale, and whether the sensitive one is there."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gtbench.errors import RequestError
from gtbench.graph.graph import Graph
from gtbench.plugin.dataset import Scale

_LARGEST = 1e15  # not far above, squared gradients overflow and Adam silently stops moving


def scale_features(graph: Graph, how: Scale) -> Graph:
    """Scale each column over all nodes. Constant columns become 0; sensitive ones are left."""
    if how == "none":
        if (largest := max(abs(float(bound)) for bound in graph.x.aminmax())) > _LARGEST:
            raise RequestError(
                f"its features reach {largest:.3g}, too large to train on in single precision. "
                "Give the dataset scale=standard."
            )
        return graph
    x = scaled(graph.x, how)
    x[:, graph.sensitive_columns] = graph.x[:, graph.sensitive_columns]
    return graph.replace(x=x).settled()


def scaled(x: Tensor, how: Scale) -> Tensor:
    x = x.double()
    low, high = x.aminmax(dim=0)
    if how == "standard":
        centre, spread = x.mean(0), x.std(0, correction=0)
    else:
        centre, spread = (high + low) / 2, (high - low) / 2
    return ((x - centre) / spread).where(high > low, 0).float()


def set_sensitive_feature(graph: Graph, wanted: bool) -> Graph:
    """Append the sensitive attribute to the features, or take it out of them."""
    columns = graph.sensitive_columns
    if graph.sensitive is None or wanted == bool(len(columns)):
        return graph
    if wanted:
        # Row 0 is for unknown groups. Two groups share one column, where unknown lies between.
        codes = F.pad(torch.eye(graph.num_groups), (0, 0, 1, 0))
        if graph.num_groups == 2:
            codes = torch.tensor([[0.5], [0.0], [1.0]])
        x = torch.cat([graph.x, codes[graph.sensitive + 1]], dim=1)
        columns, codes = torch.arange(graph.num_features, x.shape[1]), codes[1:]
    else:
        if len(columns) == graph.num_features:
            raise RequestError("sensitive_feature=false would leave no features.")
        x = graph.x[:, ~torch.isin(torch.arange(graph.num_features), columns)]
        columns, codes = columns[:0], graph.group_codes[:, :0]
    return graph.replace(x=x, sensitive_columns=columns, group_codes=codes).settled()
