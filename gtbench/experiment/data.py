"""A loaded dataset, and the parts of it that methods and tuners may see."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from gtbench.data.loading import load_dataset
from gtbench.engine.selection import Rule, choose_rule
from gtbench.errors import RequestError
from gtbench.experiment.request import Request
from gtbench.graph.graph import Graph
from gtbench.plugin.dataset import Dataset
from gtbench.plugin.spec import Spec
from gtbench.store import keys


@dataclass(eq=False)
class Data:
    spec: Spec[Dataset]
    graph: Graph
    """With every label."""
    rule: Rule

    @cached_property
    def key(self) -> str:
        return keys.content_key(self.graph)

    @cached_property
    def for_methods(self) -> Graph:
        return self.graph.without_test_labels()

    @cached_property
    def for_tuning(self) -> Data:
        """Without test labels, and with the validation nodes for attacks to aim at."""
        aimed = Data(
            self.spec, self.for_methods.replace(test_nodes=self.graph.val_nodes), self.rule
        )
        aimed.for_methods = self.for_methods
        return aimed


def load_all(request: Request) -> list[Data]:
    loaded = []
    for spec in request.datasets:
        graph = load_dataset(spec)
        try:
            loaded.append(Data(spec, graph, choose_rule(request.select, graph, request.registry)))
        except RequestError as error:
            raise RequestError(f"{spec.label}: {error}") from error
    return loaded
