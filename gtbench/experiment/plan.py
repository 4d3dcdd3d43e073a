"""From a request to the cells of its tables, and to the work that the store does not hold yet."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gtbench.data.loading import load_dataset
from gtbench.engine.job import Failure, Job
from gtbench.engine.selection import Rule, choose_rule
from gtbench.errors import RequestError
from gtbench.experiment.attacking import DrawnAttack
from gtbench.experiment.request import Request
from gtbench.graph.graph import Graph
from gtbench.plugin.attack import Attack
from gtbench.plugin.dataset import Dataset
from gtbench.plugin.method import Method
from gtbench.plugin.spec import Spec
from gtbench.store import keys
from gtbench.store.records import Store

CLEAN = "clean"


@dataclass(eq=False)
class Data:
    """A loaded dataset, with every label."""

    spec: Spec[Dataset]
    graph: Graph
    rule: Rule

    @cached_property
    def key(self) -> str:
        return keys.content_key(self.graph)

    @cached_property
    def for_methods(self) -> Graph:
        return self.graph.without_test_labels()


@dataclass(eq=False)
class Run:
    """One training, and the evasion attacks on its result by their keys."""

    key: str
    data: Data
    method: Spec[Method]
    seed: int
    poisoning: DrawnAttack | None = None
    clean: Run | None = None
    evasions: dict[str, DrawnAttack] = field(default_factory=dict)

    def job(self, store: Store) -> Job | None:
        """What is left to do, if anything."""
        record = store.get("runs", self.key)
        evasions = {
            key: attack.perturbation
            for key, attack in self.evasions.items()
            if store.get("evasions", key) is None
        }
        if record is not None and not evasions:
            return None
        weights = record.tensors("weights") if record and record.meta["has_weights"] else None
        poisoning = self.poisoning.perturbation if self.poisoning else None
        return Job(self.key, self.method, self.seed, self.data.rule, poisoning, evasions, weights)


@dataclass(frozen=True)
class Cell:
    """One row of the results: where its predictions will be, or why there will be none."""

    data: Data
    method: Spec[Method]
    attack: Spec[Attack] | None
    seed: int
    run: Run | None = None
    evasion_key: str | None = None
    obstacle: Failure | None = None


class Plan:
    """Making a plan loads the data and draws the attacks. It writes nothing to the store."""

    def __init__(self, request: Request, store: Store) -> None:
        self.request = request
        self.store = store
        self.datasets = [self._load(spec) for spec in request.datasets]
        self.runs: dict[str, Run] = {}
        self.attacks: dict[Any, DrawnAttack | Failure] = {}
        self.cells = [
            cell
            for data in self.datasets
            for method in request.methods
            for cell in self._cells(data, method)
        ]

    def _load(self, spec: Spec[Dataset]) -> Data:
        graph = load_dataset(spec)
        try:
            return Data(spec, graph, choose_rule(self.request.select, graph, self.request.registry))
        except RequestError as error:
            raise RequestError(f"{spec.label}: {error}") from error

    def _cells(self, data: Data, method: Spec[Method]) -> list[Cell]:
        attacks, seeds = self.request.attacks, self.request.seeds
        if reason := method.cls.needs.unmet_by(data.graph):
            skip = Failure(reason, skipped=True)
            return [
                Cell(data, method, a, s, obstacle=skip) for a in [None, *attacks] for s in seeds
            ]
        clean = [self._run(data, method, seed) for seed in seeds]
        return [
            *(Cell(data, method, None, run.seed, run) for run in clean),
            *(self._attacked(data, method, attack, run) for attack in attacks for run in clean),
        ]

    def _attacked(self, data: Data, method: Spec[Method], attack: Spec[Attack], clean: Run) -> Cell:
        seed = clean.seed
        drawn = self._draw(data, attack, seed)
        if isinstance(drawn, Failure):
            return Cell(data, method, attack, seed, obstacle=drawn)
        if attack.params.mode == "poisoning":
            return Cell(data, method, attack, seed, self._run(data, method, seed, drawn, clean))
        key = keys.evasion_key(clean.key, drawn.content_key)
        clean.evasions.setdefault(key, drawn)
        return Cell(data, method, attack, seed, clean, key)

    def _run(
        self,
        data: Data,
        method: Spec[Method],
        seed: int,
        poisoning: DrawnAttack | None = None,
        clean: Run | None = None,
    ) -> Run:
        content = poisoning.content_key if poisoning else None
        key = keys.run_key(data.key, content, method, seed, data.rule, self.request.device)
        return self.runs.setdefault(key, Run(key, data, method, seed, poisoning, clean))

    def _draw(self, data: Data, attack: Spec[Attack], seed: int) -> DrawnAttack | Failure:
        which = (data, attack.label, seed)
        if which not in self.attacks:
            try:
                self.attacks[which] = DrawnAttack(attack, data.graph, data.key, seed, self.store)
            except RequestError:
                raise
            except Exception as error:
                self.attacks[which] = Failure.of(error)
        return self.attacks[which]
