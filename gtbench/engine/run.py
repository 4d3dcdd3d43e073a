"""Carrying out jobs on one device: training side by side where that pays, then predicting."""

from __future__ import annotations

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import Any

import torch

from gtbench.engine.attacking import draw
from gtbench.engine.cross_fitting import CrossFitted
from gtbench.engine.job import AttackJob, Failure, Job, OnEpochs, Outcome, Task, Training
from gtbench.engine.lane import Lane
from gtbench.engine.machine import hardware_of, peak_memory
from gtbench.engine.prediction import Predictor
from gtbench.errors import RunError, Skip
from gtbench.graph.graph import Graph
from gtbench.plugin.randomness import deterministic_kernels, fixed_arithmetic

MAX_LANES = 32  # torch has this many streams on a device
_EPOCHS_PER_TURN = 10

_log = logging.getLogger("gtbench")


def replays_on(device: torch.device) -> bool:
    return device.type == "cuda"


def run_jobs(
    graph: Graph, tasks: Sequence[Task], device: torch.device, on_epochs: OnEpochs
) -> Iterator[tuple[Task, Outcome]]:
    """The outcomes of jobs on one graph. A failing job stops no other."""
    replayable: dict[str, bool] = {}
    jobs: dict[bool, list[Job]] = {True: [], False: []}
    for task in tasks:
        if isinstance(task, AttackJob):
            yield task, _draw(task, graph, device, on_epochs)
            continue
        settings = _branches(task)
        if settings not in replayable:
            replayable[settings] = replays_on(device) and _can_replay(graph, task, device)
        jobs[replayable[settings]].append(task)
    for replay, alike in jobs.items():
        yield from _train(graph, alike, device, replay, on_epochs)


def _branches(job: Job) -> str:
    """What may decide which operations a step runs. Trials mostly differ in nothing of it."""
    values = vars(job.method.params).values()
    coarse = [
        "many"
        if type(v) is int and v >= 16
        else "some"
        if type(v) is float and v not in (0, 1, math.inf)
        else v
        for v in values
    ]
    return repr((job.method.cls, coarse, job.weights is None))


def _draw(job: AttackJob, graph: Graph, device: torch.device, on_epochs: OnEpochs) -> Outcome:
    started = time.perf_counter()
    try:
        drawn = draw(job, graph, device)
    except (Exception, SystemExit) as error:
        return Outcome(Failure.of(error))
    on_epochs(job, 1, time.perf_counter() - started)
    return Outcome(None, drawn={job.key: drawn})


def _train(
    graph: Graph, jobs: list[Job], device: torch.device, replay: bool, on_epochs: OnEpochs
) -> Iterator[tuple[Job, Outcome]]:
    width = MAX_LANES if replay else 1
    pending = list(jobs)
    while pending:
        batch, pending = pending[:width], pending[width:]
        outcomes = _run_batch(graph, batch, device, replay, on_epochs)
        retries = [job for job in batch if outcomes[job].out_of_memory and len(batch) > 1]
        if retries:
            width, pending = len(batch) // 2, retries + pending
        for job in (job for job in batch if job not in retries):
            if replay and outcomes[job].may_succeed_eagerly:
                outcomes |= _run_batch(graph, [job], device, False, on_epochs)
            yield job, outcomes[job]


@contextmanager
def _working_on(device: torch.device, replay: bool) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(fixed_arithmetic())
        stack.enter_context(redirect_stdout(sys.stderr))  # stdout is for results
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            torch.cuda.empty_cache()  # an earlier lane's blocks serve only its own stream
            torch.cuda.reset_peak_memory_stats()
            if not replay:
                stack.enter_context(deterministic_kernels())
        yield


def _can_replay(graph: Graph, job: Job, device: torch.device) -> bool:
    if job.weights is not None or not job.method.cls.replayable:
        return False
    try:
        with _working_on(device, replay=True):
            graph = graph.copy_to(device)
            _wait_for(device)
            # A spare lane, because torch picks other kernels for some operations while traced.
            spare = Lane(job, graph)
            obstacle: object = spare.find_obstacle() if spare.epochs else None
            _wait_for(device)
    except Skip:
        return False
    except (Exception, SystemExit) as error:
        obstacle = Failure.of(error).message
    if obstacle:
        _log.warning("%s runs without replay: %s", job.method.label, obstacle)
    return not obstacle


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def _run_batch(
    graph: Graph, jobs: list[Job], device: torch.device, replay: bool, on_epochs: OnEpochs
) -> dict[Job, Outcome]:
    try:
        with _working_on(device, replay):
            return _Batch(graph.copy_to(device), replay, on_epochs).run(jobs)
    except Exception as error:
        return dict.fromkeys(jobs, Outcome(Failure.of(error)))


class _Batch:
    def __init__(self, graph: Graph, replay: bool, on_epochs: OnEpochs) -> None:
        self._graph = graph
        self._replay = replay
        self._on_epochs = on_epochs
        self._lanes: dict[Job, Lane] = {}
        self._outcomes: dict[Job, Outcome] = {}

    def run(self, jobs: list[Job]) -> dict[Job, Outcome]:
        shared = self._graph.tensors()
        versions = {name: tensor._version for name, tensor in shared.items()}
        started = time.perf_counter()
        for job in jobs:
            self._attempt(job, self._start if job.weights is None else self._evade_from_weights)
        lanes = len(self._lanes)
        while turns := [job for job, lane in self._lanes.items() if lane.done < lane.epochs]:
            for job in turns:
                self._attempt(job, self._take_turn)
        _wait_for(self._graph.device)
        seconds = (time.perf_counter() - started) / max(lanes, 1)
        for job in list(self._lanes):
            self._attempt(job, partial(self._finish, seconds=seconds, lanes=lanes))
        if changed := [name for name in shared if shared[name]._version != versions[name]]:
            raise RunError(f"it changed the graph's {changed[0]} in place; change a clone instead")
        return self._outcomes

    def _attempt(self, job: Job, action: Callable[[Job], None]) -> None:
        try:
            if job.trial is None or time.time() < job.trial.deadline:
                return action(job)
            failure = Failure("the study's time ran out", timed_out=True)
        except (Exception, SystemExit) as error:
            failure = Failure.of(error)
        self._outcomes[job] = Outcome(failure)
        _wait_for(self._graph.device)
        self._lanes.pop(job, None)
        return None

    def _training_graph(self, job: Job) -> Graph:
        graph = self._graph if job.poisoning is None else job.poisoning.apply(self._graph)
        _wait_for(self._graph.device)  # a lane reads it, and earlier caches, on its own stream
        return graph

    def _start(self, job: Job) -> None:
        lane = self._lanes[job] = Lane(job, self._training_graph(job))
        if self._replay:
            lane.start_replaying()
        else:
            lane.advance(1)
        self._on_epochs(job, lane.done, 0)

    def _take_turn(self, job: Job) -> None:
        lane = self._lanes[job]
        started, done = time.perf_counter(), lane.done
        lane.advance(_EPOCHS_PER_TURN)
        if not self._replay:  # reading a value would stall every other lane
            lane.raise_if_diverged()
        self._on_epochs(job, lane.done - done, time.perf_counter() - started)

    def _finish(self, job: Job, seconds: float, lanes: int) -> None:
        lane = self._lanes.pop(job)
        lane.raise_if_diverged()
        curves = lane.checkpoint.curves()
        facts: dict[str, Any] = {"seconds": seconds, "hardware": hardware_of(lane.graph.device)}
        if lane.pruned:
            self._outcomes[job] = Outcome(Training({}, None, curves, facts))
            return
        facts |= lane.finish() | {"peak_memory": peak_memory(lane.graph.device, lanes)}
        predictor: Predictor | CrossFitted
        if job.trial and lane.cross_fitted:
            predictor, weights = lane.cross_fitted, None
        elif job.trial and not job.evasions:
            predictor, weights = Predictor(job, lane.graph, None, lane.method), None
        else:
            predictor = Predictor.after_training(job, lane.graph, lane.method)
            weights = None if job.trial else predictor.weights
        training = Training(predictor.outputs(), weights, curves, facts)
        self._outcomes[job] = _evade(job, predictor, Outcome(training))

    def _evade_from_weights(self, job: Job) -> None:
        predictor = Predictor(job, self._training_graph(job), job.weights)
        self._outcomes[job] = _evade(job, predictor, Outcome(None))


def _evade(job: Job, predictor: Predictor | CrossFitted, outcome: Outcome) -> Outcome:
    for key, evasion in job.evasions.items():
        try:
            if isinstance(evasion, AttackJob):
                outcome.drawn[key] = predictor.attack(evasion)
                evasion = outcome.drawn[key].perturbation
            outcome.evasions[key] = predictor.outputs(evasion)
        except Exception as error:
            outcome.evasions[key] = Failure.of(error)
    return outcome
