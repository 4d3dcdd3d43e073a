"""What the engine is asked to do, and what it answers."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gtbench.engine.replay import CaptureError
from gtbench.engine.selection import Rule
from gtbench.errors import RunError, Skip
from gtbench.graph.perturbation import Perturbation
from gtbench.plugin.method import Method
from gtbench.plugin.spec import Spec

Tensors = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Job:
    """Train one method with one seed, unless `weights` are given, and meet each evasion."""

    key: str
    method: Spec[Method]
    seed: int
    rule: Rule
    poisoning: Perturbation | None = None
    evasions: Mapping[str, Perturbation] = field(default_factory=dict)
    weights: Tensors | None = None

    @property
    def epochs(self) -> int:
        return self.method.params.epochs if self.weights is None else 0


# Told that a job got through some epochs, and in how many seconds.
OnEpochs = Callable[[Job, int, float], None]


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""
    out_of_memory: bool = False
    skipped: bool = False
    in_capture: bool = False

    @staticmethod
    def of(error: BaseException) -> Failure:
        text = str(error).strip().partition("\n")[0]
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate" in text:
            return Failure("out of memory", trace, out_of_memory=True)
        if isinstance(error, Skip | RunError):
            return Failure(text, trace, skipped=isinstance(error, Skip))
        return Failure(
            f"{type(error).__name__}: {text}", trace, in_capture=isinstance(error, CaptureError)
        )


@dataclass(frozen=True)
class Training:
    outputs: Tensors
    """`logits` for all nodes and, where there is a sensitive feature, `flipped_logits`."""
    weights: Tensors | None
    """None if a fresh instance with these weights does not predict the same."""
    curves: Tensors
    facts: dict[str, float | None]


@dataclass(frozen=True)
class Outcome:
    training: Training | Failure | None
    """None for a job that came with its weights."""
    evasions: dict[str, Tensors | Failure] = field(default_factory=dict)

    @property
    def out_of_memory(self) -> bool:
        parts = [self.training, *self.evasions.values()]
        return any(isinstance(part, Failure) and part.out_of_memory for part in parts)

    @property
    def may_succeed_eagerly(self) -> bool:
        """A captured graph needs memory of its own, and refuses some operations."""
        return self.out_of_memory or (
            isinstance(self.training, Failure) and self.training.in_capture
        )
