"""The epoch loop of one run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from gtbench.engine.checkpoint import Checkpoint
from gtbench.engine.job import Job
from gtbench.engine.prediction import build, logits_of
from gtbench.engine.randomness import RandomState
from gtbench.engine.replay import capture
from gtbench.engine.trace import Obstacle, find_obstacle
from gtbench.errors import RunError
from gtbench.graph.graph import Graph
from gtbench.plugin.predictions import Predictions


class Lane:
    """One run in training, with its own generators and, on a GPU, its own stream."""

    def __init__(self, job: Job, graph: Graph) -> None:
        self.job = job
        self.graph = graph
        self.done = 0
        self._random = RandomState(job.seed, graph.device)
        self._stream = torch.cuda.Stream(graph.device) if graph.device.type == "cuda" else None
        self._replay: Callable[[], None] | None = None
        with self._active():
            self.method = build(job, graph)
            self.method.fit()
            trainable = any(parameter.requires_grad for parameter in self.method.parameters())
            self.epochs = job.epochs if trainable else 0
            self.checkpoint = Checkpoint(self.method, self.epochs)
            self._val_y = graph.y[graph.val_nodes]
            self._val_groups = None if graph.sensitive is None else graph.sensitive[graph.val_nodes]
            self._flipped = graph.counterfactuals() if job.rule.needs_flipped else []

    @contextmanager
    def _active(self) -> Iterator[None]:
        with self._random:
            if self._stream is None:
                yield
            else:
                with torch.cuda.stream(self._stream):
                    yield

    def advance(self, epochs: int) -> None:
        """Run, or on a GPU only enqueue, up to so many more epochs."""
        with self._active():
            for _ in range(min(epochs, self.epochs - self.done)):
                if self.done % self.method.between_every == 0:
                    self.method.between(self.done)
                (self._replay or self._epoch)()
                self.done += 1

    def find_obstacle(self) -> Obstacle | None:
        """What keeps this run's epochs from being replayed. The lane is of no use afterwards."""
        self.advance(1)
        with self._active():
            self.checkpoint = Checkpoint(self.method, 2)
            return find_obstacle(self._epoch, self.graph.device)

    def start_replaying(self) -> None:
        self.advance(1)  # fills caches and compiles kernels, neither of which can be captured
        if self.done < self.epochs:
            with self._active():
                self._replay = capture(self._epoch)

    def raise_if_diverged(self) -> None:
        if (epoch := self.checkpoint.first_diverged_epoch()) is not None:
            raise RunError(
                f"diverged: the loss or the logits were not finite in epoch {epoch + 1}. "
                "Try a lower lr, or scaled features"
            )

    def _epoch(self) -> None:
        loss = self.method.train().step()
        self.method.eval()
        with torch.no_grad():
            score, collapsed = self._judge()
            loss = torch.zeros_like(score) if loss is None else torch.as_tensor(loss).to(score)
            self.checkpoint.offer(loss.reshape(()), score, collapsed)

    def _judge(self) -> tuple[Tensor, Tensor]:
        method, nodes = self.method, self.graph.val_nodes
        if self.job.rule.native and (own := method.native_score()) is not None:
            return own.double(), own.new_zeros((), dtype=torch.float64)
        logits = logits_of(method, self.graph).index_select(0, nodes)
        flipped = [logits_of(method, other).index_select(0, nodes) for other in self._flipped]
        predictions = Predictions(
            logits,
            self._val_y,
            self._val_groups,
            self.graph.num_groups,
            torch.stack(flipped) if flipped else None,
        )
        # Adding 0 times the logits turns the score to NaN if any of them is not finite.
        score = self.job.rule.score(predictions).add(logits.sum(), alpha=0)
        return score, predictions.collapsed.double()
