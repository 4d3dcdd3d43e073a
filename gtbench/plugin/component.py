"""What methods, attacks, metrics and datasets have in common."""

from __future__ import annotations

import inspect
import uuid
from dataclasses import dataclass
from typing import Any, ClassVar

from gtbench.files import digest
from gtbench.graph.graph import Graph
from gtbench.plugin.registry import default_name
from gtbench.plugin.source import module_fingerprint
from gtbench.plugin.state import state_fingerprint

_CORE = "core"  # the store's keys cover the core's source by themselves


@dataclass(frozen=True)
class Needs:
    """What a method or an attack asks of a graph. On any other it is skipped, with the reason."""

    sensitive: bool = False
    sensitive_feature: bool = False
    two_groups: bool = False
    two_classes: bool = False
    max_nodes: int | None = None
    max_nodes_on_cpu: int | None = None
    dense_arrays: int = 0
    """How many nodes × nodes arrays it holds, from which a refusal says what memory it needs."""
    instead: str = ""
    """What a refusal recommends for a graph that is too large."""

    def in_words(self) -> list[str]:
        wants = {
            "a sensitive attribute": self.sensitive,
            "the sensitive attribute among the features": self.sensitive_feature,
            "two groups": self.two_groups,
            "two classes": self.two_classes,
            f"at most {self.max_nodes or 0:,} nodes": self.max_nodes,
            f"a GPU above {self.max_nodes_on_cpu or 0:,} nodes": self.max_nodes_on_cpu,
        }
        return [f"Needs {what}." for what, wanted in wants.items() if wanted]

    def unmet_by(self, graph: Graph, on_gpu: bool = False) -> str | None:
        needs_groups = self.sensitive or self.sensitive_feature or self.two_groups
        if needs_groups and graph.sensitive is None:
            return "needs a sensitive attribute"
        if self.sensitive_feature and len(graph.sensitive_columns) == 0:
            return "needs the sensitive attribute among the features"
        if self.two_groups and graph.num_groups != 2:
            return f"needs two groups, and the graph has {graph.num_groups}"
        if self.two_classes and graph.num_classes != 2:
            return f"needs two classes, and the graph has {graph.num_classes}"
        if self.max_nodes is not None and graph.num_nodes > self.max_nodes:
            return self._too_large(graph, f"{self.max_nodes:,} nodes")
        if not on_gpu and graph.num_nodes > (self.max_nodes_on_cpu or graph.num_nodes):
            return self._too_large(graph, f"{self.max_nodes_on_cpu:,} nodes on a CPU")
        return None

    def _too_large(self, graph: Graph, limit: str) -> str:
        reason = f"takes at most {limit}, and the graph has {graph.num_nodes:,}"
        if self.dense_arrays:
            gigabytes = 4 * self.dense_arrays * graph.num_nodes**2 / 1e9
            reason += f", for which it would need about {gigabytes:,.1f} GB"
        return f"{reason}. Use {self.instead}" if self.instead else reason


class Component:
    """Something with a name and parameters."""

    name: ClassVar[str]
    """By default the class's name, in lower case with hyphens."""
    fingerprint: ClassVar[str | None]
    """A hash of the class's source. Without one, its results are never served from the store."""

    @dataclass(frozen=True)
    class Params:
        pass

    def __init__(self, params: Any = None) -> None:
        super().__init__()
        self.params: Any = params or self.Params()

    @classmethod
    def facts(cls) -> list[str]:
        """What `gtbench show` says about it, besides its docstring and parameters."""
        return []

    @classmethod
    def identity(cls) -> str:
        """Stands for the class's source and the values it reads. Random if either is unknown."""
        bases: list[type] = [
            base for base in cls.__mro__ if vars(base).get("fingerprint", _CORE) != _CORE
        ]
        state = state_fingerprint(bases) if cls.fingerprint else None
        return digest(cls.fingerprint, state) if state else uuid.uuid4().hex

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = default_name(cls.__name__)
        if "__dataclass_fields__" not in vars(cls.Params):
            dataclass(frozen=True)(cls.Params)
        for name in vars(cls.Params).keys() - inspect.get_annotations(cls.Params).keys():
            if name in cls.Params.__dataclass_fields__:
                raise TypeError(f"{cls.__name__}.Params.{name} needs a type, as in `{name}: float`")
        # Taken now, because the file may be edited while this version of it is still running.
        cls.fingerprint = _fingerprint(cls)


def _fingerprint(cls: type[Component]) -> str | None:
    if cls.__module__.startswith("gtbench."):
        return _CORE
    inherited = [
        base.fingerprint
        for base in cls.__bases__
        if issubclass(base, Component) and base is not Component
    ]
    own = module_fingerprint(cls.__module__)
    if own is None or None in inherited or not _defined_at_top_level():
        return None
    return digest(cls.__qualname__, own, inherited)


def _defined_at_top_level() -> bool:
    """A class made inside a function may depend on arguments that its source does not show."""
    frame = inspect.currentframe()
    machinery = {"_defined_at_top_level", "_fingerprint", "__init_subclass__", "__new__"}
    while frame is not None and frame.f_code.co_name in machinery:
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name == "<module>"
