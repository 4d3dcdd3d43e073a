"""A request, checked in full before any data is loaded."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from gtbench.data.loading import as_graph
from gtbench.errors import RequestError
from gtbench.graph.graph import Graph
from gtbench.plugin.attack import Attack
from gtbench.plugin.component import Component
from gtbench.plugin.dataset import Dataset, Scale
from gtbench.plugin.method import Method
from gtbench.plugin.metric import Metric
from gtbench.plugin.params import param
from gtbench.plugin.registry import Registry
from gtbench.plugin.spec import Spec, resolve, split_params

C = TypeVar("C", bound=Component)

DEFAULT_DATASETS = ("synthetic",)
DEFAULT_METHODS = ("mlp", "gcn", "dict")
DEFAULT_ATTACKS = ("random-edges:rate=0.4",)
MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Request:
    datasets: list[Spec[Dataset]]
    methods: list[Spec[Method]]
    attacks: list[Spec[Attack]]
    metrics: list[Spec[Metric]]
    seeds: list[int]
    select: str | None
    device: torch.device
    jobs: int | None
    registry: Registry


def make_request(
    registry: Registry,
    datasets: Any = None,
    methods: Any = None,
    attacks: Any = None,
    metrics: Any = None,
    seeds: int | Iterable[int] = 5,
    epochs: int | None = None,
    select: str | None = None,
    device: str | torch.device = "auto",
    jobs: int | None = None,
) -> Request:
    if not (datasets or methods) and attacks is None:
        attacks = DEFAULT_ATTACKS
    if not isinstance(select, str | None):
        raise RequestError(f"select must be text, such as 'accuracy - sp_gap'; got {select!r}.")
    overrides = {} if epochs is None else {"epochs": _count("epochs", epochs, 1_000_000)}
    return Request(
        _distinct(_dataset(item, registry) for item in _listed(datasets) or DEFAULT_DATASETS),
        _distinct(
            resolve(item, Method, registry, overrides)
            for item in _listed(methods) or DEFAULT_METHODS
        ),
        _distinct(resolve(item, Attack, registry) for item in _listed(attacks) if item != "clean"),
        resolve_metrics(metrics, registry),
        _seeds(seeds),
        select,
        _device(str(device)),
        None if jobs is None else _count("jobs", jobs, 4096),
        registry,
    )


def resolve_metrics(metrics: Any, registry: Registry) -> list[Spec[Metric]]:
    """The metrics asked for or, by default, every registered one that loads."""
    if metrics:
        return _distinct(_metric(item, registry) for item in _listed(metrics))
    usable = []
    for name in registry.entries["metric"]:
        try:
            usable.append(_metric(name, registry))
        except RequestError as problem:
            registry.report(str(problem))
    return usable


def _metric(item: Any, registry: Registry) -> Spec[Metric]:
    spec = resolve(item, Metric, registry)
    try:
        spec.cls(spec.params)
    except Exception as error:
        raise RequestError(f"The metric {spec.label} cannot be built: {error!r}") from error
    return spec


def _listed(given: Any) -> Sequence[Any]:
    if isinstance(given, list | tuple) and split_params(given)[0] is given:
        return given
    return [] if given is None else [given]


def _distinct(specs: Iterable[Spec[C]]) -> list[Spec[C]]:
    """Without repeats, and with a number after a label that two different things have."""
    kept: dict[str, Spec[C]] = {}
    for spec in specs:
        label, number = spec.label, 1
        while label in kept and (kept[label].cls, kept[label].params) != (spec.cls, spec.params):
            number += 1
            label = f"{spec.label}-{number}"
        kept[label] = replace(spec, label=label)
    return list(kept.values())


def _dataset(item: Any, registry: Registry) -> Spec[Dataset]:
    given, options = split_params(item)
    if not hasattr(given, "edge_index"):
        return resolve(item, Dataset, registry)

    class InMemory(Dataset):
        name = str(getattr(given, "name", None) or "graph")

        class Params(Dataset.Params):
            scale: Scale = param("none")

        def load(self) -> Graph:
            return as_graph(given)

    return resolve((InMemory, options), Dataset, registry)


def _count(name: str, value: Any, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not 1 <= int(value) <= most
    ):
        raise RequestError(f"{name} must be a whole number from 1 to {most:,}; got {value!r}.")
    return int(value)


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(_count("seeds", seeds, MAX_SEEDS)))
    listed = list(dict.fromkeys(seeds))
    if not listed or not all(isinstance(s, numbers.Integral) and 0 <= s < 2**32 for s in listed):
        raise RequestError("seeds must be a count, or whole numbers from 0 to 2**32 - 1.")
    return [int(seed) for seed in listed]


def _device(text: str) -> torch.device:
    name = text.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", name):
        raise RequestError(f"There is no device '{text}'. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise RequestError(
            f"Cannot use {name}: torch {torch.__version__} {cause}. Use --device cpu."
        )
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise RequestError(f"There is no {name}. The GPUs here are cuda:0 to cuda:{count - 1}.")
    torch.cuda.init()
    return torch.device("cuda", index)
