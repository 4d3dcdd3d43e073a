"""The graph that datasets return and that methods and attacks receive."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gtbench.errors import RequestError
from gtbench.graph import inputs
from gtbench.graph.adjacency import Adjacency
from gtbench.graph.features import Features
from gtbench.graph.pattern import Pattern

SPLITS = ("train", "val", "test")


class Graph:
    """An undirected graph with node features, labels, an optional sensitive attribute and a split.

    Labels and groups are numbered from 0, with -1 for unknown. Edges are made symmetric, and
    repeats and self-loops are dropped. Treat a graph as read-only: `replace` makes a changed one.
    """

    features: Features
    adj: Adjacency
    y: Tensor
    sensitive: Tensor | None
    train_nodes: Tensor
    val_nodes: Tensor
    test_nodes: Tensor
    num_classes: int
    num_groups: int
    sensitive_columns: Tensor
    """The columns of `x` that only restate the sensitive attribute."""
    group_codes: Tensor
    """What those columns hold for each group."""
    group_noise: Tensor
    """The published chance that a node's group was randomised; 0 for true groups."""
    derived: Mapping[str, Any]
    """Whatever a method's `prepare` worked out about the graph."""

    def __init__(
        self,
        x: Any,
        edge_index: Any,
        y: Any,
        sensitive: Any = None,
        train_mask: Any = None,
        val_mask: Any = None,
        test_mask: Any = None,
    ) -> None:
        self.features = Features(inputs.features(x), constant=True)
        n = self.x.shape[0]
        self.adj = Adjacency.from_edges(inputs.edges(edge_index, n), n)
        self.y = inputs.categories(y, "y", n)
        self.num_classes = int(self.y.max()) + 1
        self.sensitive = None if sensitive is None else inputs.categories(sensitive, "sensitive", n)
        self.num_groups = 0 if self.sensitive is None else int(self.sensitive.max()) + 1
        self.sensitive_columns, self.group_codes = _find_sensitive_columns(self.x, self.sensitive)
        self.group_noise, self.derived = torch.zeros(()), {}
        masks = [
            inputs.mask(mask, f"{split}_mask", n) & (self.y >= 0)
            for split, mask in zip(SPLITS, (train_mask, val_mask, test_mask), strict=True)
        ]
        if shared := int((torch.stack(masks).sum(0) > 1).sum()):
            raise RequestError(
                f"{shared} nodes are in more than one mask; make the masks disjoint."
            )
        self.train_nodes, self.val_nodes, self.test_nodes = (m.nonzero()[:, 0] for m in masks)

    @staticmethod
    def from_pyg(data: Any) -> Graph:
        """From a PyG `Data` with `x`, `edge_index` and `y`, and maybe `sensitive` and masks."""
        for name in ("x", "edge_index", "y"):
            if getattr(data, name, None) is None:
                raise RequestError(f"The graph has no `{name}`; it needs x, edge_index and y.")
        optional = ("sensitive", "train_mask", "val_mask", "test_mask")
        return Graph(data.x, data.edge_index, data.y, *(getattr(data, n, None) for n in optional))

    def to_pyg(self) -> Any:
        """A PyG `Data` with its own copy of all that `from_pyg` reads."""
        try:
            from torch_geometric.data import Data
        except ImportError as error:
            raise RequestError("to_pyg needs PyG: pip install torch-geometric.") from error
        names = ("x", "edge_index", "y", "sensitive", *(f"{split}_mask" for split in SPLITS))
        return Data(**{n: value.clone() for n in names if (value := getattr(self, n)) is not None})

    @property
    def x(self) -> Tensor:
        return self.features.dense()

    @property
    def edge_index(self) -> Tensor:
        return self.adj.edge_index

    @property
    def edge_weight(self) -> Tensor:
        return self.adj.edge_weight

    @property
    def num_nodes(self) -> int:
        return self.adj.num_nodes

    @property
    def num_edges(self) -> int:
        """Undirected edges, each counted once."""
        return self.adj.pairs.shape[1]

    @property
    def num_features(self) -> int:
        return self.features.width

    @property
    def device(self) -> torch.device:
        return self.y.device

    @property
    def train_mask(self) -> Tensor:
        return self.mask_of(self.train_nodes)

    @property
    def val_mask(self) -> Tensor:
        return self.mask_of(self.val_nodes)

    @property
    def test_mask(self) -> Tensor:
        return self.mask_of(self.test_nodes)

    def mask_of(self, nodes: Tensor) -> Tensor:
        return torch.zeros_like(self.y, dtype=torch.bool).index_fill_(0, nodes, True)

    def replace(self, **changes: Any) -> Graph:
        """A graph with other `x`, `features`, `adj`, `y` and so on. Nothing is checked."""
        if "x" in changes:
            changes["features"] = Features(changes.pop("x"))
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"a graph has no field {', '.join(sorted(unknown))}")
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def with_sensitive(self, sensitive: Tensor) -> Graph:
        """The graph with other groups, in the features too. Its shapes do not depend on them."""
        columns = self.sensitive_columns
        if len(columns) == 0:
            return self.replace(sensitive=sensitive)
        codes = self.group_codes.index_select(0, sensitive.clamp(min=0))
        codes = torch.where(sensitive[:, None] >= 0, codes, self.x.index_select(1, columns))
        return self.replace(sensitive=sensitive, x=self.x.index_copy(1, columns, codes))

    def counterfactuals(self) -> list[Graph]:
        """The graphs in which every node's sensitive feature names another group; often one."""
        groups = self.sensitive
        if groups is None or len(self.sensitive_columns) == 0:
            return []
        moves = ((groups + step) % self.num_groups for step in range(1, self.num_groups))
        return [self.with_sensitive(moved.where(groups >= 0, -1)).settled() for moved in moves]

    def settled(self) -> Graph:
        """The same graph, for keeping: layers then compute what they can about it only once."""
        return self.replace(features=Features(self.x.detach(), constant=True))

    def without_test_labels(self) -> Graph:
        """Only training and validation nodes keep their labels."""
        return self.replace(y=self.y.where(self.train_mask | self.val_mask, -1))

    def copy_to(self, device: torch.device) -> Graph:
        return Graph.from_tensors({k: v.to(device, copy=True) for k, v in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        """The graph's whole content, for saving and hashing."""
        pattern = self.adj.pattern
        return {
            **{name: value for name, value in vars(self).items() if isinstance(value, Tensor)},
            "x": self.x,
            "rows": pattern.rows,
            "columns": pattern.columns,
            "weights": self.adj.weights,
            "sizes": torch.tensor([self.num_classes, self.num_groups, self.adj.symmetric]),
        }

    @staticmethod
    def from_tensors(tensors: Mapping[str, Tensor]) -> Graph:
        fields, graph = dict(tensors), Graph.__new__(Graph)
        graph.num_classes, graph.num_groups, symmetric = fields.pop("sizes").tolist()
        graph.features = Features(fields.pop("x"), constant=True)
        n = len(fields["y"])
        pattern = Pattern(fields.pop("rows"), fields.pop("columns"), (n, n))
        graph.adj = Adjacency(pattern, fields.pop("weights"), bool(symmetric))
        vars(graph).update({"sensitive": None, "derived": {}, **fields})
        return graph

    def __repr__(self) -> str:
        return (
            f"Graph(nodes={self.num_nodes}, edges={self.num_edges}, features={self.num_features}, "
            f"classes={self.num_classes}, groups={self.num_groups})"
        )


def _find_sensitive_columns(x: Tensor, sensitive: Tensor | None) -> tuple[Tensor, Tensor]:
    """The columns that are constant within every group and differ between groups."""
    if sensitive is None:
        return torch.empty(0, dtype=torch.long), x.new_empty(0, 0)
    bounds = [x[sensitive == group].aminmax(dim=0) for group in range(int(sensitive.max()) + 1)]
    low, high = (torch.stack(side) for side in zip(*bounds, strict=True))
    columns = ((low == high).all(0) & (low != low[0]).any(0)).nonzero()[:, 0]
    return columns, low[:, columns]
