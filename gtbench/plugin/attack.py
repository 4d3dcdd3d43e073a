"""The base of every attack."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from gtbench.graph.graph import Graph
from gtbench.graph.perturbation import Budget, Perturbation
from gtbench.plugin.component import Component, Needs
from gtbench.plugin.params import param


class Attack(Component):
    """Says how to change a graph. The harness seeds it, checks its budget and applies the change.

    An attack declares its modes by declaring `mode` again with a narrower type or another default.
    """

    @dataclass(frozen=True)
    class Params(Component.Params):
        mode: Literal["evasion", "poisoning"] = param(
            "evasion", "attack after training (evasion) or before it (poisoning)"
        )

    needs: ClassVar[Needs] = Needs()
    reads_test_labels: ClassVar[bool] = False
    """It is given the test labels, under evasion only."""
    worth_storing: ClassVar[bool] = True
    """False for a large perturbation that is quicker to draw again than to read."""

    @classmethod
    def facts(cls) -> list[str]:
        return [*cls.needs.in_words(), *["Reads the test labels."] * cls.reads_test_labels]

    def budget(self, graph: Graph) -> Budget:
        """The most that `perturb` may change. Raises `Skip` if that cannot be spent on `graph`."""
        raise NotImplementedError(f"{type(self).__name__} must define budget(graph)")

    def perturb(self, graph: Graph) -> Perturbation:
        raise NotImplementedError(f"{type(self).__name__} must define perturb(graph)")
