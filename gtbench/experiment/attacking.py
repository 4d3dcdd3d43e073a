"""Drawing an attack once for all methods, within its budget, and keeping it in the store."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from functools import cached_property
from typing import Any

from gtbench.errors import RunError, Skip
from gtbench.graph.graph import Graph
from gtbench.graph.perturbation import Perturbation
from gtbench.plugin.attack import Attack
from gtbench.plugin.randomness import CPU, RandomState, derive_seed, fixed_arithmetic
from gtbench.plugin.spec import Spec
from gtbench.store import keys
from gtbench.store.records import Store


class DrawnAttack:
    """One attack on one graph for one seed. A stored one is read only if a job needs it."""

    def __init__(
        self, attack: Spec[Attack], graph: Graph, data_key: str, seed: int, store: Store
    ) -> None:
        if reason := attack.cls.needs.unmet_by(graph):
            raise Skip(reason)
        self._attack, self._graph, self._seed, self._store = attack, graph, seed, store
        self._key = keys.attack_key(data_key, attack, seed)
        self._record = store.get("attacks", self._key)
        if self._record is None:
            perturbation, changes = self._drawn
            self.content_key = keys.content_key(perturbation)
        else:
            self.content_key, changes = self._record.meta["content"], self._record.meta["changes"]
        self.description: dict[str, Any] = {
            "label": attack.label,
            "settings": attack.settings,
            "source": attack.identity,
            "changes": changes,
        }

    @cached_property
    def perturbation(self) -> Perturbation:
        if self._record is not None and self._record.meta["has_perturbation"]:
            return Perturbation(**self._record.tensors("perturbation"))
        return self._drawn[0]

    def save(self) -> None:
        if self._record is None:
            whole = self._attack.cls.worth_storing
            meta = {**self.description, "content": self.content_key, "has_perturbation": whole}
            tensors = self.perturbation.tensors() if whole else {}
            self._record = self._store.put("attacks", self._key, meta, perturbation=tensors)

    @cached_property
    def _drawn(self) -> tuple[Perturbation, dict[str, float]]:
        attack = self._attack.cls(self._attack.params)
        evasion = attack.params.mode == "evasion"
        sees_all = evasion and attack.reads_test_labels
        graph = self._graph if sees_all else self._graph.without_test_labels()
        random = RandomState(derive_seed(self._seed, "attack"))
        with fixed_arithmetic(), random, redirect_stdout(sys.stderr):
            budget = attack.budget(graph.copy_to(CPU))
            perturbation = attack.perturb(graph.copy_to(CPU))
            if not isinstance(perturbation, Perturbation):
                raise RunError("an attack's perturb() must return a gtbench.Perturbation")
            if evasion and perturbation.labels is not None:
                raise RunError("an attack can change labels only as poisoning")
            parts = {name: part.detach().cpu() for name, part in perturbation.tensors().items()}
            perturbation = Perturbation(**parts)
            return perturbation, perturbation.audit(graph, budget)
