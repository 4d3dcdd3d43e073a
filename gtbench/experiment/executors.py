"""Where jobs run. An executor takes groups of like jobs and yields each outcome as it arrives."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from gtbench.engine.job import Job, OnEpochs, Outcome
from gtbench.engine.run import run_jobs
from gtbench.graph.graph import Graph

Outcomes = Generator[tuple[Job, Outcome], None, None]


@dataclass(frozen=True, eq=False)
class Group:
    """Jobs of one method on one graph, which therefore take about equally long."""

    label: str
    graph: Graph
    jobs: list[Job]


class Executor(Protocol):
    def __call__(self, groups: Sequence[Group], on_epochs: OnEpochs) -> Outcomes: ...


@dataclass(frozen=True)
class InProcess:
    device: torch.device

    def __call__(self, groups: Sequence[Group], on_epochs: OnEpochs) -> Outcomes:
        for group in groups:
            yield from run_jobs(group.graph, group.jobs, self.device, on_epochs)
