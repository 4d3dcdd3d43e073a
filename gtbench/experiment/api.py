"""`gtbench.run` and `gtbench.load`."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gtbench.experiment.execute import execute
from gtbench.experiment.history import stored_rows
from gtbench.experiment.plan import Plan
from gtbench.experiment.request import make_request, resolve_metrics
from gtbench.experiment.results import as_frame, collect, explanations
from gtbench.plugin.registry import installed
from gtbench.store.records import Store

if TYPE_CHECKING:
    import pandas as pd
    import torch

_log = logging.getLogger("gtbench")


def run(
    datasets: Any = None,
    methods: Any = None,
    attacks: Any = None,
    *,
    seeds: int | Iterable[int] = 5,
    epochs: int | None = None,
    metrics: Any = None,
    select: str | None = None,
    device: str | torch.device = "auto",
    jobs: int | None = None,
    store: str | Path = "results",
    progress: bool = True,
) -> pd.DataFrame:
    """Train what the store lacks, and return one row for each dataset, method, attack and seed.

    `datasets`, `methods`, `attacks` and `metrics` each take one item or a list. An item is
    `"name:key=value,..."`, a plugin class, or a pair of either and a dict of parameters. A dataset
    may also be a `Graph` or a PyG `Data`. `seeds` is a count or the seeds themselves. The other
    arguments are those of `gtbench run`.

    A wrong request raises `RequestError` before any training. A run that fails is a row with that
    status; `frame.attrs["notes"]` gives the reasons, and the selection rules are in
    `frame.attrs["select"]`.
    """
    request = make_request(
        installed(), datasets, methods, attacks, metrics, seeds, epochs, select, device, jobs
    )
    plan = Plan(request, Store(store))
    with request.executor() as executor:
        rows = collect(plan, execute(plan, executor, progress))
    for note in explanations(rows):
        _log.warning("%s", note)
    frame = as_frame(rows, request.metrics)
    frame.attrs["select"] = {data.spec.label: str(data.rule) for data in plan.datasets}
    return frame


def load(store: str | Path = "results", metrics: Any = None) -> pd.DataFrame:
    """Score everything in a store, without training, as rows like those of `run`.

    Where one label stands for results of different settings, rules, code or data, what differs
    follows it in brackets: `gcn [epochs=100]`.
    """
    chosen = resolve_metrics(metrics, installed())
    return as_frame(stored_rows(Store(store), chosen), chosen)
