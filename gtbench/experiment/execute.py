"""Doing a plan's outstanding work, and storing each outcome the moment it arrives."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from gtbench.engine.job import Failure, Outcome, Tensors, Training
from gtbench.experiment.attacking import DrawnAttack
from gtbench.experiment.executors import Executor, Group, InProcess
from gtbench.experiment.plan import Data, Plan, Run
from gtbench.experiment.progress import ProgressBar
from gtbench.experiment.request import Request
from gtbench.files import digest
from gtbench.store import keys
from gtbench.store.records import Store


@dataclass
class Work:
    """What one execution did."""

    trained: set[str] = field(default_factory=set)
    """The keys of the runs that were not served from the store."""
    failures: dict[str, Failure] = field(default_factory=dict)
    """By the key of the run or the evasion."""


def execute(plan: Plan, show_progress: bool) -> Work:
    store, work = plan.store, Work()
    groups: dict[tuple[Data, str], Group] = {}
    for run in plan.runs.values():
        if job := run.job(store):
            label = f"{run.method.label} on {run.data.spec.label}"
            group = Group(label, run.data.for_methods, [])
            groups.setdefault((run.data, run.method.label), group).jobs.append(job)
    _store_inputs(plan)
    if not groups:
        return work
    store.check_writable()
    listed = list(groups.values())
    with (
        ProgressBar(listed, show_progress) as bar,
        closing(_executor(plan.request)(listed, bar.on_epochs)) as outcomes,
    ):
        for job, outcome in outcomes:
            _store_outcome(plan, plan.runs[job.key], outcome, work)
            bar.on_finished(job)
    return work


def _executor(request: Request) -> Executor:
    if request.device.type == "cuda" or request.jobs == 1:
        return InProcess(request.device)
    import loky  # counts only the cores that a container or a scheduler grants

    from gtbench.experiment.pool import ProcessPool

    return ProcessPool(request.jobs or loky.cpu_count())


def _store_inputs(plan: Plan) -> None:
    for data in plan.datasets:
        if plan.store.get("data", data.key) is None:
            graph = data.graph
            wanted = ("y", "sensitive", "train_nodes", "val_nodes", "test_nodes")
            truth = {name: t for name, t in graph.tensors().items() if name in wanted}
            meta = {"label": data.spec.label, "num_groups": graph.num_groups}
            plan.store.put("data", data.key, meta, truth=truth)
    for (data, label, seed), attack in plan.attacks.items():
        if isinstance(attack, DrawnAttack):
            attack.save()
        else:
            meta = {"dataset": data.spec.label, "attack": {"label": label}, "seed": seed}
            _store_failure(plan.store, digest(data.key, label, seed), meta, attack)


def _store_outcome(plan: Plan, run: Run, outcome: Outcome, work: Work) -> None:
    store, training = plan.store, outcome.training
    meta = _describe(run, plan.request)
    if training is not None:
        work.trained.add(run.key)
    if isinstance(training, Failure):
        work.failures[run.key] = training
        _store_failure(store, run.key, meta, training)
    elif isinstance(training, Training) and store.get("runs", run.key) is None:
        store.put(
            "runs",
            run.key,
            {**meta, **training.facts, "has_weights": training.weights is not None},
            outputs=training.outputs | _scored_nodes(run.poisoning),
            weights=training.weights or {},
            curves=training.curves,
        )
    for key, outputs in outcome.evasions.items():
        attack = run.evasions[key]
        attacked = {**meta, "attack": attack.description, "clean_run": run.key}
        if isinstance(outputs, Failure):
            work.failures[key] = outputs
            _store_failure(store, key, attacked, outputs)
        else:
            store.put("evasions", key, attacked, outputs=outputs | _scored_nodes(attack))


def _describe(run: Run, request: Request) -> dict[str, Any]:
    return {
        "dataset": run.data.spec.label,
        "data": run.data.key,
        "method": run.method.label,
        "settings": run.method.settings,
        "code": keys.code_version(run.method),
        "caveats": run.method.cls.caveats(),
        "seed": run.seed,
        "select": str(run.data.rule),
        "device": request.device.type,
        "attack": run.poisoning.description if run.poisoning else None,
        "clean_run": run.clean.key if run.clean else None,
    }


def _scored_nodes(attack: DrawnAttack | None) -> Tensors:
    nodes = attack.perturbation.scored_nodes if attack else None
    return {} if nodes is None else {"scored_nodes": nodes}


def _store_failure(store: Store, key: str, meta: dict[str, Any], failure: Failure) -> None:
    if not failure.skipped:
        store.put(
            "failures", key, {**meta, "error": failure.message, "traceback": failure.traceback}
        )
