"""The base of every dataset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from gtbench.graph.graph import Graph
from gtbench.plugin.component import Component
from gtbench.plugin.params import param

Scale = Literal["standard", "minmax", "none"]


class Dataset(Component):
    """Gives a graph with raw features. The harness applies the options below to it."""

    @dataclass(frozen=True)
    class Params(Component.Params):
        split: Literal["standard"] | int = param(
            "standard", "a number draws another split of the same sizes", min=0
        )
        labels: int | None = param(None, "size of the training set, if not the split's own", min=1)
        scale: Scale = param("standard", "how feature columns are scaled")
        sensitive_feature: bool = param(True, "whether the sensitive attribute is also a feature")

    cached: ClassVar[bool] = False
    """The graph depends on this class's source and parameters alone, so it is parsed only once."""
    note: ClassVar[str] = ""
    """What has to be said wherever results on it are shown."""
    class_names: ClassVar[tuple[str, ...]] = ()
    """What `gtbench data show` calls classes 0, 1 and so on."""
    group_names: ClassVar[tuple[str, ...]] = ()

    def load(self) -> Graph:
        """The graph, with its standard split as masks if it has one."""
        raise NotImplementedError(f"{type(self).__name__} must define load()")

    def column_names(self) -> Sequence[str]:
        """The names of the columns of `load().x`, if they have any."""
        return ()

    def node_ids(self) -> Sequence[str]:
        """What the source calls each node, if not its number."""
        return ()
